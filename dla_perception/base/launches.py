"""How a back end tells the thread that called it that a device has started on its work."""

from __future__ import annotations

import threading
from typing import Callable


class _Listener(threading.local):
    action: Callable[[bool], None] | None = None


_listener = _Listener()


def on_launch(action: Callable[[bool], None] | None) -> None:
    """Set what ``launched`` does on this thread."""
    _listener.action = action


def launched(followable: bool = False) -> None:
    """Call this with all of an inference queued, just before waiting for the device.

    Until then the scheduler keeps other threads asleep, which would take the interpreter's lock
    while the device stands idle. If it is ``followable``, another thread may queue the next
    inference behind this one, on the same runner too, shortly before it should end.
    """
    if _listener.action:
        _listener.action(followable)
