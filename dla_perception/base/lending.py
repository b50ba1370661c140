"""Buffers that are made once and then lent again and again."""

from __future__ import annotations

import weakref
from typing import Callable, Generic, TypeVar

Item = TypeVar("Item")
Holder = TypeVar("Holder")


class Lender(Generic[Item]):
    """Has an item back when whatever held it is dropped. Any thread may borrow."""

    def __init__(self, make: Callable[[], Item]) -> None:
        self._make = make
        self._free: list[Item] = []

    def lend(self, hold: Callable[[Item], Holder]) -> Holder:
        """Return ``hold(item)`` for an item that nobody is using, or else for a new one."""
        try:
            item = self._free.pop()
        except IndexError:
            item = self._make()
        try:
            holder = hold(item)
        except Exception:
            self._free.append(item)  # Pinned memory could not be freed here, without its context.
            raise
        weakref.finalize(holder, self._free.append, item).atexit = False
        return holder

    def clear(self) -> None:
        """Drop the items that are not on loan."""
        self._free.clear()
