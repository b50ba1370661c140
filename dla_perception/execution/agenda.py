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
    """One device. It does one job at a time, and near that one's end may hold the next."""

    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.meter = Meter()
        self.usage = policy.Usage()
        self.faults = 0
        self.busy_since: float | None = None  # Where the time that is not yet counted begins.
        self._overflow = (-math.inf, 0.0)  # The start and the length of the latest such job.

    @property
    def hung(self) -> bool:
        """Whether a job that was given up still holds it."""
        return any(job.hung for job in self.jobs)

    def opening(self, now: float) -> float:
        """Return from when it takes another job, as far as that is known."""
        if not self.jobs:
            return now
        job = self.jobs[0]
        if len(self.jobs) > 1 or not job.followable:
            return math.inf
        opens, closes = policy.following_window(job.started, job.expected)
        return opens if now <= closes else math.inf

    def begin(self, job: Job) -> None:
        """Take a job."""
        job.queued = bool(self.jobs)
        self.jobs.append(job)
        if not job.queued:
            self.busy_since = job.started
        self._note_overflow(job, job.expected)

    def end(self, job: Job, now: float) -> None:
        """Let go of a job. One that waited behind it starts now."""
        self._note_overflow(job, 0.0 if job.hung else now - job.started)
        assert self.busy_since is not None
        self.meter.add(self.busy_since, now)  # Its threads may wake in either order.
        self.usage = self.usage.plus(now - self.busy_since, now)
        if job is not self.jobs[-1] and not self.jobs[-1].hung:
            self.jobs[-1].started = now
        self.jobs.remove(job)
        self.busy_since = now if self.jobs else None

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
        """Return a seat that takes a job now: overflow last, and else the sooner or less used."""
        idle = []
        for seat in fleet.usable:
            unit, holder = self._units[seat.device], self._held.get(seat.device)
            if unit.opening(self._now) > self._now or (holder and holder.outranks(rank)):
                continue
            if seat.role != OVERFLOW or unit.rested(share) <= self._now:
                idle.append(seat)
        if len(idle) < 2:
            return idle[0] if idle else None
        return min(idle, key=self._preference)

    def _preference(self, seat: Seat) -> tuple[bool, int, float]:
        unit = self._units[seat.device]
        return seat.role == OVERFLOW, len(unit.jobs), unit.usage.at(self._now)

    def soonest(self, fleet: Fleet, share: float) -> tuple[float, Seat]:
        """Return the seat that will be free first, after what is booked, and when."""
        best = (math.inf, fleet.usable[0])
        for seat in fleet.usable:
            unit = self._units[seat.device]
            running = unit.jobs[0].started if unit.jobs else self._now
            for job in unit.jobs:
                running += job.expected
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
