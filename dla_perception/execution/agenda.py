"""What each device is doing, and when it will be free for the next in line."""

from __future__ import annotations

import math
from typing import Mapping

from dla_perception.engines.devices import Device
from dla_perception.execution import policy
from dla_perception.execution.fleet import OVERFLOW, Fleet, Seat
from dla_perception.execution.jobs import Job
from dla_perception.execution.lane import Lane
from dla_perception.execution.statistics import Meter


class Unit:
    """One device. It does one job at a time."""

    def __init__(self) -> None:
        self.job: Job | None = None
        self.meter = Meter()
        self.usage = policy.Usage()
        self.faults = 0
        self._overflow = (-math.inf, 0.0)  # The start and the length of the latest such job.

    def begin(self, job: Job) -> None:
        """Take a job."""
        self.job = job
        self._note_overflow(job, job.expected)

    def end(self, now: float) -> None:
        """Become free."""
        assert self.job
        self._note_overflow(self.job, 0.0 if self.job.hung else now - self.job.started)
        self.meter.add(self.job.started, now)
        self.usage = self.usage.plus(now - self.job.started, now)
        self.job = None

    def rested(self, share: float) -> float:
        """Return when overflow, that of all pipelines together, is back within ``share``."""
        start, length = self._overflow
        return start + length / share if share else math.inf

    def _note_overflow(self, job: Job, length: float) -> None:
        if job.run and job.seat and job.seat.role == OVERFLOW:
            self._overflow = (job.started, length)


class Agenda:
    """A forecast for one round of decisions, which pipelines book in the order of their rank."""

    def __init__(self, units: Mapping[Device, Unit], now: float, rivals: bool) -> None:
        self._units, self._now, self._rivals = units, now, rivals
        self._booked: dict[Device, float] = {}
        self._overflow_booked = False
        self._held: dict[Device, policy.Rank] = {}

    @property
    def has_bookings(self) -> bool:
        """Whether any turn has been reserved."""
        return bool(self._booked)

    def matters(self, lane: Lane) -> bool:
        """Tell whether a lane's bookings can delay anything: a rival, or its own next frame."""
        return self._rivals or bool(lane.waiting and not lane.settings.lossless)

    def idle_seat(self, fleet: Fleet, share: float, rank: policy.Rank) -> Seat | None:
        """Return a seat that can start at once: overflow last, and else the less used first."""
        idle = []
        for seat in fleet.usable:
            unit, holder = self._units[seat.device], self._held.get(seat.device)
            if unit.job or (holder and holder.outranks(rank)):
                continue
            if seat.role != OVERFLOW or unit.rested(share) <= self._now:
                idle.append(seat)
        if len(idle) < 2:
            return idle[0] if idle else None
        return min(
            idle, key=lambda s: (s.role == OVERFLOW, self._units[s.device].usage.at(self._now))
        )

    def soonest(self, fleet: Fleet, share: float) -> tuple[float, Seat]:
        """Return the seat that will be free first, after what is booked, and when."""
        best = (math.inf, fleet.usable[0])
        for seat in fleet.usable:
            unit = self._units[seat.device]
            running = unit.job.started + unit.job.expected if unit.job else self._now
            when = max(self._now, running, self._booked.get(seat.device, self._now))
            if seat.role == OVERFLOW:
                when = math.inf if self._overflow_booked else max(when, unit.rested(share))
            if when < best[0]:
                best = (when, seat)
        return best

    def book(self, when: float, seat: Seat, stage: str = "") -> None:
        """Reserve what ``soonest`` returned for one inference."""
        self._booked[seat.device] = when + seat.expected(stage)
        self._overflow_booked |= seat.role == OVERFLOW

    def hold(self, seat: Seat, rank: policy.Rank) -> None:
        """Keep a device from lesser pipelines, for a frame that has it or is about to."""
        self._held.setdefault(seat.device, rank)

    def passed_over(self, fleet: Fleet, rank: policy.Rank) -> bool:
        """Tell whether one of a fleet's devices has just gone to a pipeline that outranks it."""
        return any(self._held.get(seat.device, rank).outranks(rank) for seat in fleet.usable)
