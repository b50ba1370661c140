"""The scheduling rules. These are pure functions of the time, so their tests need no sleeping."""

from __future__ import annotations

import math
from typing import NamedTuple

from dla_perception.execution.settings import Settings

# The tiers, which come before any priority. The lowest goes first.
STARVING, OWED, USUAL = range(3)
STARVING_SECONDS = 1.0
RELIEF_SHARE = 0.1  # The most time that starving pipelines take from higher priorities.
REWIND_NS = 500_000_000  # A stamp this far back is a new start, not a frame out of order.
_MEMORY_SECONDS = 0.5
_AHEAD_SECONDS = 0.001  # Enough for two threads to wake, and for a launch.
_RECHECK_SECONDS = 0.001
_FIRST_PROBE_SECONDS, _LAST_PROBE_SECONDS = 0.5, 30.0


class Usage(NamedTuple):
    """Seconds of device time, of which the older count for less."""

    seconds: float = 0.0
    when: float = 0.0

    def at(self, now: float) -> float:
        """Return what is left of it."""
        return self.seconds * (
            math.exp((self.when - now) / _MEMORY_SECONDS) if now > self.when else 1
        )

    def plus(self, seconds: float, now: float) -> Usage:
        """Return it with more time charged."""
        return Usage(self.at(now) + seconds, now)


class Rank(NamedTuple):
    """A pipeline's place in the queue for the devices. The smallest goes first."""

    tier: int
    minus_priority: int
    unstarted: bool  # Among equals a frame is finished first, since half of one is worth nothing.
    usage: float

    def outranks(self, other: Rank) -> bool:
        """Tell whether it goes first by right, and not merely in turn."""
        return (self.tier, self.minus_priority) < (other.tier, other.minus_priority)


def too_old(settings: Settings, arrived: float) -> float:
    """Return when a waiting frame stops being worth starting."""
    return arrived + settings.max_age if settings.max_age and not settings.lossless else math.inf


def next_beat(rate: float, beat: float) -> float:
    """Return when the frame after ``beat`` falls due at ``rate``."""
    return beat + 1 / rate if rate else math.inf


def beat_after(rate: float, beat: float, now: float) -> float:
    """Return the time that a frame starting now counts from.

    One that is a little late counts as on time, or every wait for a device would lower the rate.
    """
    due = next_beat(rate, beat)
    return max(due, now - 0.5 / rate) if due <= now < due + 1 / (rate or 1) else now


def lead(preparation: float) -> float:
    """Return how long before a device is free to start on a frame. Any sooner only ages it."""
    return 1.25 * preparation + 0.002


def start_alarm(start: float, previous: float, now: float) -> float:
    """Return when to look again at a frame that is to begin at ``start``.

    Behind an overdue job, ``start`` slides with the clock, and may stay microseconds ahead of it.
    Once the ``previous`` alarm has rung in vain, the next keeps a distance that ``lead`` absorbs.
    """
    return max(start, now + _RECHECK_SECONDS) if previous <= now else start


def following_window(started: float, expected: float) -> tuple[float, float]:
    """Return when to queue an inference behind one that runs, so that the device never idles.

    Any sooner would keep an urgent frame waiting. One that is long overdue may hang.
    """
    return started + expected - _AHEAD_SECONDS, started + 2 * expected


def worth_waiting(preparation: float | None, inference: float) -> bool:
    """Tell whether a device should idle for an urgent frame, and so spare it a whole inference."""
    return preparation is not None and preparation < inference / 3


def smoothed(old: float | None, new: float, doubtful: bool = False) -> float:
    """Return an estimate of a duration after one more sample. It drops at once, to keep up.

    A sample is ``doubtful`` if its start may have been noticed late.
    """
    if old is None or (new < old / 2 and not doubtful):
        return new
    return old + (min(new, 3 * old) - old) / 5


def probe_delay(strikes: int) -> float:
    """Return the wait before trying again what has failed so many times in a row."""
    return float(min(_FIRST_PROBE_SECONDS * 2 ** min(strikes - 1, 16), _LAST_PROBE_SECONDS))
