"""Finding each colour frame's depth image, whichever of the two comes first. Needs no ROS."""

from __future__ import annotations

import collections
import threading
import weakref
from dataclasses import dataclass
from typing import Any

from dla_perception.images.frame import Frame

TOLERANCE_NS = 50_000_000
_SHARE_OF_A_PERIOD = 0.55  # Beyond this, a nearer depth image is on its way or was lost.


@dataclass(eq=False)
class Slot:
    """The place of one frame's depth."""

    stamp_ns: int
    depth: Any = None
    gap_ns: int = TOLERANCE_NS

    def offer(self, stamp_ns: int, depth: Any, tolerance_ns: float) -> None:
        """Take a depth image unless it is too far in time, or a nearer one is here."""
        gap = abs(stamp_ns - self.stamp_ns)
        if gap <= min(tolerance_ns, self.gap_ns):
            self.depth, self.gap_ns = depth, gap


class Pairing:
    """Keeps a few depth images, and one for each frame that is still in use."""

    def __init__(self, recent: int) -> None:
        self._lock = threading.Lock()  # Colour and depth come on a thread each.
        self._depths: collections.deque[tuple[int, Any]] = collections.deque([], recent)
        self._periods: collections.deque[int] = collections.deque([], 8)
        self._open: weakref.WeakSet[Slot] = weakref.WeakSet()
        self._slots: weakref.WeakKeyDictionary[Frame, Slot] = weakref.WeakKeyDictionary()

    def add_frame(self, frame: Frame) -> None:
        """Make the slot of a frame that has just arrived."""
        with self._lock:
            slot = self._slots[frame] = Slot(frame.stamp_ns)
            tolerance = self._tolerance()
            for stamp_ns, depth in self._depths:
                slot.offer(stamp_ns, depth, tolerance)
            self._open.add(slot)

    def add_depth(self, stamp_ns: int, depth: Any) -> None:
        """Offer a depth image to the frames that may still want one."""
        with self._lock:
            if self._depths and stamp_ns > self._depths[-1][0]:
                self._periods.append(stamp_ns - self._depths[-1][0])
            self._depths.append((stamp_ns, depth))
            tolerance = self._tolerance()
            for slot in list(self._open):
                slot.offer(stamp_ns, depth, tolerance)
                if slot.depth is not None and stamp_ns >= slot.stamp_ns:
                    self._open.discard(slot)

    def slot_of(self, frame: Frame) -> Slot | None:
        """Return the slot of a frame that was added. Any thread may ask."""
        return self._slots.get(frame)

    def _tolerance(self) -> float:
        period = min(self._periods, default=None)
        return min(TOLERANCE_NS, _SHARE_OF_A_PERIOD * period) if period else TOLERANCE_NS
