"""A pipeline's frames as the scheduler sees them: those that wait, and those in progress."""

from __future__ import annotations

import collections
import math
import threading
from operator import attrgetter, countOf
from typing import Callable, Union

from dla_perception.base.errors import InputError, describe
from dla_perception.execution import policy
from dla_perception.execution.fleet import Fleet
from dla_perception.execution.following import Follower
from dla_perception.execution.jobs import FrameDropped, FrameRun, Result, Ticket
from dla_perception.execution.settings import Settings
from dla_perception.execution.statistics import Account, Statistics
from dla_perception.tasks.task import Tuning

LOSSLESS_BYTES = 1 << 30
LOSSLESS_FRAMES = 10_000
HELD_RESULTS = 8  # The most that wait for an older frame on a slower device.
_READY, _RESULT = attrgetter("ready"), attrgetter("result")

Settle = Callable[[Ticket, Union[Result, Exception]], None]


class Lane:
    """Every frame leaves through ``settle``, once. Results leave in the order of arrival."""

    def __init__(self, settings: Settings, settle: Settle) -> None:
        self.settings, self._settle = settings, settle
        self.on_result: Callable[[Result], None] = lambda result: None
        self.on_health: Callable[[], None] = lambda: None  # A seat has failed or recovered.
        self.fleet = Fleet([])
        self.tuning = Tuning(0.0, 0.0)  # Set with the fleet.
        self.loading = False  # Engines are on their way, so frames have something to wait for.
        self.refusal = ""  # Why no frame can be accepted: closed, or not_ready after a failure.
        self.account = Account()
        self.follower = Follower()
        self.decoding = threading.Lock()  # For the workers.
        self.waiting: collections.deque[Ticket] = collections.deque()
        self.runs: list[FrameRun] = []
        self.publishing = False  # The first run is with ``on_result``.
        self.usage = policy.Usage()
        self.preparation: float | None = None  # An estimate, in seconds.
        self.hungry_since = math.inf
        self.start_alarm = math.inf  # For the frame that waits for its turn.
        self.min_beat = self.max_beat = -math.inf
        self._waiting_bytes = 0
        self._newest_stamp, self._stray_stamp = -math.inf, math.inf

    @property
    def in_flight(self) -> int:
        """The frames that wait or are in progress."""
        return len(self.waiting) + len(self.runs)

    @property
    def lead(self) -> float:
        """How long before a device is free the next frame should be started."""
        return policy.lead(self.preparation or 0.0)

    @property
    def next_start(self) -> float:
        """The earliest time that ``max_rate`` allows for the next frame."""
        rate = self.settings.max_rate
        return policy.next_beat(rate, self.max_beat) if rate else -math.inf

    def accept(self, ticket: Ticket) -> None:
        """Queue a frame. Unless the pipeline is lossless, it replaces one that waits."""
        now = ticket.arrived
        self.account.receive(now)
        if self.refusal:
            self._drop(ticket, self.refusal, now)
        elif not self._in_order(ticket.frame.stamp_ns):
            self._drop(ticket, "out_of_order", now)
        elif self.settings.lossless and (
            self._waiting_bytes > LOSSLESS_BYTES or len(self.waiting) >= LOSSLESS_FRAMES
        ):
            problem = (
                f"lossless holds at most {LOSSLESS_BYTES >> 20} MiB or {LOSSLESS_FRAMES} frames, "
                "and frames are being lost. Play the source more slowly."
            )
            self._drop(ticket, "overflow", now, problem)
        else:
            if self.waiting and not self.settings.lossless:
                self._drop(self._take(), self._reason("superseded", now), now)
            self.waiting.append(ticket)
            self._waiting_bytes += ticket.size

    def expire(self, now: float) -> float:
        """Drop the frames that have waited too long, and return when the next will have."""
        soonest = math.inf
        for run in self.runs.copy():
            if not (run.ready and self.is_waiting(run)):
                continue
            limit = policy.too_old(self.settings, run.ticket.arrived)
            if now >= limit:
                self.abandon(run, self._reason("too_old", now), now)
            else:
                soonest = min(soonest, limit)
        if self.waiting:
            limit = policy.too_old(self.settings, self.waiting[0].arrived)
            if now < limit:
                return min(soonest, limit)
            self._drop(self._take(), self._reason("too_old", now), now)
        return soonest

    def is_waiting(self, run: FrameRun) -> bool:
        """Tell whether a frame in progress has had no device yet, or has lost them all."""
        return not (run.started and run.fleet.usable)

    def has_stalled(self, run: FrameRun, now: float) -> bool:
        """Tell whether a half-done frame has waited ``max_age`` since its last inference."""
        if run.served is None or run.tier != policy.USUAL or run.unanswered > len(run.ready):
            return False
        return now >= policy.too_old(self.settings, run.served)

    def has_ready(self) -> bool:
        """Tell whether an inference is prepared and lacks only a device."""
        return any(map(_READY, self.runs))

    def has_room(self) -> bool:
        """Tell whether another frame may be in progress."""
        runs, limit = self.runs, 2 * len(self.fleet.usable) + 2
        if self.publishing and len(runs) > 1 and runs[1].result and not self.settings.lossless:
            return False  # Results already wait for a slow consumer, and more would only age.
        if len(runs) < limit:
            return True
        return len(runs) < limit + HELD_RESULTS and countOf(map(_RESULT, runs), None) < limit

    def admit(self, now: float) -> FrameRun:
        """Start the frame that has waited longest."""
        self.max_beat = policy.beat_after(self.settings.max_rate, self.max_beat, now)
        self.start_alarm = math.inf
        self.runs.append(FrameRun(self._take(), self.fleet, self.tuning, now))
        return self.runs[-1]

    def restart(self, run: FrameRun, now: float) -> FrameRun:
        """Begin a frame again with the present fleet, keeping its place."""
        fresh = FrameRun(run.ticket, self.fleet, self.tuning, now)
        self.runs[self.runs.index(run)], run.gone = fresh, True
        return fresh

    def next_result(self, now: float) -> FrameRun | None:
        """Return the run to publish, if the oldest is finished and none is being published."""
        if self.publishing or not self.runs:
            return None
        if not self.settings.lossless and len(self.runs) > HELD_RESULTS:
            while (
                not self.runs[0].result and sum(bool(r.result) for r in self.runs) >= HELD_RESULTS
            ):
                self.abandon(self.runs[0], "superseded", now)
        self.publishing = self.runs[0].result is not None
        return self.runs[0] if self.publishing else None

    def complete(self, run: FrameRun, now: float) -> None:
        """Count a published frame."""
        assert run.result
        self._remove(run)
        self.account.publish(run.ticket.arrived, now, run.seconds)
        self._settle(run.ticket, run.result)

    def fail(self, run: FrameRun, error: Exception, now: float) -> None:
        """End a frame with the error that its work raised."""
        self._remove(run)
        reason = "bad_frame" if isinstance(error, InputError) else "failed"
        self.account.drop(reason, now, describe(error))
        self._settle(run.ticket, error)

    def abandon(self, run: FrameRun, reason: str, now: float, problem: str = "") -> None:
        """Drop a frame in progress."""
        self._remove(run)
        self._drop(run.ticket, reason, now, problem)

    def clear(self, reason: str, now: float, problem: str = "") -> None:
        """Drop every frame that waits."""
        while self.waiting:
            self._drop(self._take(), reason, now, problem)

    def close(self, now: float) -> None:
        """Drop every frame but one that is being published, and accept no more."""
        self.refusal = "closed"
        for run in self.runs[self.publishing :]:
            self.abandon(run, "closed", now)
        self.clear("closed", now)

    def statistics(self, now: float) -> Statistics:
        """Return the account as it stands."""
        return self.account.snapshot(now, self.in_flight)

    def _in_order(self, stamp: int) -> bool:
        """Follow the stamps. One stray frame is out of order, but two in a row are a new start."""
        if not stamp:  # Its sender sets none.
            return True
        if stamp < self._newest_stamp:
            rewound = self._newest_stamp - stamp > policy.REWIND_NS or stamp >= self._stray_stamp
            if not (rewound or self.settings.lossless):
                self._stray_stamp = stamp
                return False
            self.account.rewinds += 1
        self._newest_stamp, self._stray_stamp = stamp, math.inf
        return True

    def _reason(self, usual: str, now: float) -> str:
        if not self.fleet.usable:
            return "no_device" if self.fleet.seats else "not_ready"
        return "rate_limited" if now <= self.next_start else usual

    def _take(self) -> Ticket:
        self._waiting_bytes -= self.waiting[0].size
        return self.waiting.popleft()

    def _remove(self, run: FrameRun) -> None:
        self.runs.remove(run)
        run.gone = True

    def _drop(self, ticket: Ticket, reason: str, now: float, problem: str = "") -> None:
        self.account.drop(reason, now, problem)
        self._settle(ticket, FrameDropped(problem or f"The frame was dropped: {reason}."))
