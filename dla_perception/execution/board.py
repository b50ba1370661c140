"""Every scheduling decision, as a state machine that is told the time and never waits.

Threads drive it in a process, and a made-up clock does in ``plan`` and in tests.
"""

from __future__ import annotations

import collections
import math
from operator import itemgetter
from typing import Any

from dla_perception.base.errors import DeviceError
from dla_perception.engines.devices import Device
from dla_perception.execution import policy
from dla_perception.execution.agenda import Agenda, Unit
from dla_perception.execution.fleet import OVERFLOW, Seat
from dla_perception.execution.health import Health, patience
from dla_perception.execution.jobs import DECODE, INFER, PREPARE, PUBLISH, FrameRun, Job, Result
from dla_perception.execution.lane import Lane


class Board:
    """Call ``advance`` after every change and at ``wake``, do its jobs, and ``finish`` each."""

    def __init__(self) -> None:
        self.lanes: list[Lane] = []
        self.units: dict[Device, Unit] = collections.defaultdict(Unit)
        self.health = Health(self.lanes, self.units)
        self.wake = math.inf
        self._host_jobs: list[Job] = []
        self._on_host: set[Job] = set()  # Handed out. They may hold buffers of their fleet.
        self._relief_at = -math.inf
        self._queueing = False  # Turns are booked, and the forecast shifts as time passes.

    def advance(self, now: float) -> list[Job]:
        """Return the jobs to start now, those for devices first."""
        jobs: list[Job] = []
        self.wake = min(self.health.watch(now), self.health.probe(now, jobs))
        contenders, self._queueing = [], False
        for lane in self.lanes:
            if (lane.waiting or lane.runs) and self._tend(lane, now):
                contenders.append(lane)
        if contenders:
            agenda = Agenda(self.units, now, rivals=len(contenders) > 1)
            for rank, lane in self._ranked(contenders, now):
                self._continue_frames(lane, rank, agenda, now, jobs)
                self._start_frames(lane, rank, agenda, now)
            self._queueing = agenda.has_bookings
        for job in jobs:
            self._wake_at(job.started + (patience(job) or math.inf))
        self._on_host.update(self._host_jobs)
        jobs, self._host_jobs = jobs + self._host_jobs, []
        return jobs

    def finish(self, job: Job, outcome: Any, now: float) -> list[Job]:
        """Take what a job returned or raised, and return the jobs to start now."""
        lane, run, seconds = job.lane, job.run, now - job.started
        self._on_host.discard(job)
        if job.seat:
            self._free_device(job, job.seat, outcome, now)
        elif job.kind == PUBLISH:
            lane.publishing = False
        if not run or run.gone or job.hung or (job.seat and isinstance(outcome, DeviceError)):
            return self.advance(now)
        if isinstance(outcome, Exception):
            lane.fail(run, outcome, now)
        elif job.kind == PREPARE:
            self._prepared(lane, run, outcome, seconds)
        elif job.kind == INFER:
            run.seconds["inference"] += seconds
            run.served = now
            self._host_jobs.append(Job(DECODE, lane, now, run, job.inference, outputs=outcome))
        elif job.kind == DECODE:
            assert job.inference
            run.seconds["decode"] += seconds
            run.answers[job.inference.place] = outcome
            run.unanswered -= 1
            if not run.unanswered:
                following = Job(PREPARE, lane, now, run)
                if now < self.wake and not self._queueing:  # There is nothing to decide.
                    self._on_host.add(following)
                    return [following]
                self._host_jobs.append(following)
        else:
            run.seconds["publish"] = seconds
            lane.complete(run, now)
        return self.advance(now)

    def launched(self, job: Job, now: float) -> list[Job]:
        """Note that another inference may be queued behind a job, and return the jobs to start."""
        job.followable = True
        return self.advance(now) if any(lane.has_ready() for lane in self.lanes) else []

    def in_use(self, lane: Lane, seat: Seat) -> bool:
        """Tell whether a job or a frame still needs a seat that its lane has given up."""
        runs = [*lane.runs, *(job.run for job in self._on_host if job.run)]  # Dropped ones too.
        needed = any(seat in run.fleet.seats and not run.result for run in runs)
        return needed or any(job.seat is seat for job in self.units[seat.device].jobs)

    def _wake_at(self, when: float) -> None:
        if when < self.wake:
            self.wake = when

    def _tend(self, lane: Lane, now: float) -> bool:
        """Do what needs no device, and tell whether the lane wants one."""
        if not lane.settings.lossless:
            self._wake_at(lane.expire(now))
        for run in lane.runs:
            if run.fleet is not lane.fleet and run.ready and not run.fleet.usable:
                self._host_jobs.append(Job(PREPARE, lane, now, lane.restart(run, now)))
        if not lane.fleet.usable:
            self._wake_at(self.health.strand(lane, now))
        finished = lane.next_result(now)
        if finished:
            self._host_jobs.append(Job(PUBLISH, lane, now, finished))
        for run in lane.runs:
            if (run.ready or not run.prepared) and run.fleet.usable:
                return True
        return self._may_start(lane, now)

    def _may_start(self, lane: Lane, now: float) -> bool:
        """Tell whether the lane's own limits let a waiting frame start."""
        if not (lane.waiting and lane.fleet.usable and lane.has_room()):
            return False
        allowed = lane.next_start
        if now < allowed:
            self._wake_at(allowed)
        return now >= allowed

    def _ranked(self, lanes: list[Lane], now: float) -> list[tuple[policy.Rank, Lane]]:
        neediest = lanes[0]
        for lane in lanes:
            # One that is stuck in its own preprocessing is not short of a device.
            hungry = lane.has_ready() or lane.has_room()
            lane.hungry_since = min(lane.hungry_since, now) if hungry else math.inf
            if lane.hungry_since < neediest.hungry_since:
                neediest = lane
        if len(lanes) == 1:
            return [(self._rank(neediest, True, now), neediest)]
        ranked = [(self._rank(lane, lane is neediest, now), lane) for lane in lanes]
        return sorted(ranked, key=itemgetter(0))

    def _rank(self, lane: Lane, neediest: bool, now: float) -> policy.Rank:
        settings, tier, unstarted = lane.settings, policy.USUAL, True
        if (
            neediest
            and now >= lane.hungry_since + policy.STARVING_SECONDS
            and now >= self._relief_at
        ):
            tier = policy.STARVING
        elif settings.min_rate and now >= policy.next_beat(settings.min_rate, lane.min_beat):
            tier = policy.OWED
        for run in lane.runs:
            if run.ready and run.served is not None:
                tier, unstarted = min(tier, run.tier), False
        return policy.Rank(tier, -settings.priority, unstarted, lane.usage.at(now))

    def _continue_frames(
        self, lane: Lane, rank: policy.Rank, agenda: Agenda, now: float, jobs: list[Job]
    ) -> None:
        """Give prepared inferences to idle devices, and book a turn for the rest."""
        share, books = lane.settings.gpu_overflow, agenda.matters(lane)
        busy = None  # A fleet that has been found to have no idle seat.
        for run in lane.runs.copy():
            fleet = run.fleet
            if not fleet.usable:
                continue
            if books and not run.prepared:
                self._keep_turn(lane, run, rank, agenda, now)
            while run.ready and fleet is not busy:
                seat = agenda.idle_seat(fleet, share, rank)
                if seat:
                    jobs.append(self._dispatch(lane, run, seat, rank.tier, now))
                    agenda.hold(seat, rank)
                else:
                    busy = fleet
            if books and run.ready:
                self._queue_up(lane, run, rank, agenda, now)
            for seat in fleet.usable if run.ready and not run.gone else ():
                unit = self.units[seat.device]
                opens = unit.rested(share) if seat.role == OVERFLOW else unit.opening(now)
                if opens > now:
                    self._wake_at(opens)

    def _queue_up(
        self, lane: Lane, run: FrameRun, rank: policy.Rank, agenda: Agenda, now: float
    ) -> None:
        """Book for the inferences that found no device, unless the frame is better given up."""
        if lane.has_stalled(run, now) and agenda.passed_over(run.fleet, rank):
            lane.abandon(run, "too_old", now)
            # Its next frame goes through as a whole, or it might never finish one.
            lane.hungry_since = min(lane.hungry_since, now - policy.STARVING_SECONDS)
        elif self._is_stale(lane, run, agenda, now):
            lane.abandon(run, "superseded", now)
        else:
            for inference in run.ready:
                agenda.book(*agenda.soonest(run.fleet, lane.settings.gpu_overflow), inference.stage)

    def _keep_turn(
        self, lane: Lane, run: FrameRun, rank: policy.Rank, agenda: Agenda, now: float
    ) -> None:
        """Book for a frame that is being prepared, but not for so long that a device goes idle."""
        overdue = run.admitted + 2 * lane.lead
        if now >= overdue:
            return
        when, seat = agenda.soonest(run.fleet, lane.settings.gpu_overflow)
        agenda.book(when, seat)
        if policy.worth_waiting(lane.preparation, seat.expected()):
            agenda.hold(seat, rank)
        if len(self.lanes) > 1:
            self._wake_at(overdue)

    @staticmethod
    def _is_stale(lane: Lane, run: FrameRun, agenda: Agenda, now: float) -> bool:
        """Tell whether a prepared frame has lost its turn for long enough to prepare a newer."""
        if run.started or lane.settings.lossless or not lane.waiting or now < lane.next_start:
            return False
        return agenda.soonest(run.fleet, lane.settings.gpu_overflow)[0] - lane.lead > now

    def _start_frames(self, lane: Lane, rank: policy.Rank, agenda: Agenda, now: float) -> None:
        """Start each waiting frame just in time for its turn, so that it is still the newest."""
        while self._may_start(lane, now):
            if not lane.settings.lossless:
                when, seat = agenda.soonest(lane.fleet, lane.settings.gpu_overflow)
                if when - lane.lead > now:
                    agenda.book(when, seat)
                    lane.start_alarm = policy.start_alarm(when - lane.lead, lane.start_alarm, now)
                    self._wake_at(lane.start_alarm)
                    return
            self._host_jobs.append(Job(PREPARE, lane, now, lane.admit(now)))
            if agenda.matters(lane):
                self._keep_turn(lane, lane.runs[-1], rank, agenda, now)

    def _dispatch(self, lane: Lane, run: FrameRun, seat: Seat, tier: int, now: float) -> Job:
        inference = run.ready.popleft()
        job = Job(INFER, lane, now, run, inference, seat, expected=seat.expected(inference.stage))
        self.units[seat.device].begin(job)
        if not run.started:
            lane.min_beat = policy.beat_after(lane.settings.min_rate, lane.min_beat, now)
        if tier == policy.STARVING:
            self._relief_at = max(self._relief_at, now)
        run.served, run.tier, lane.hungry_since = now, min(run.tier, tier), math.inf
        self._charge(job, job.expected if math.isfinite(job.expected) else 0.0, now)
        return job

    def _charge(self, job: Job, seconds: float, now: float) -> None:
        job.lane.usage = job.lane.usage.plus(seconds, now)
        if job.run and job.run.tier == policy.STARVING:
            self._relief_at += seconds / policy.RELIEF_SHARE

    def _free_device(self, job: Job, seat: Seat, outcome: Any, now: float) -> None:
        self.units[seat.device].end(job, now)
        if job.hung:
            return  # It has been dealt with, and a probe will say whether the device is back.
        if isinstance(outcome, DeviceError):
            self.health.failed(job, outcome, now)
        elif not job.inference:
            self.health.passed(job)
        elif not isinstance(outcome, Exception):
            seconds, stage = now - job.started, job.inference.stage
            seat.seconds[stage] = policy.smoothed(seat.seconds.get(stage), seconds, job.queued)
            self._charge(job, seconds - (job.expected if math.isfinite(job.expected) else 0.0), now)

    @staticmethod
    def _prepared(lane: Lane, run: FrameRun, outcome: Any, seconds: float) -> None:
        if not run.prepared:
            lane.preparation = policy.smoothed(lane.preparation, seconds)
        if isinstance(outcome, Result):
            run.result = outcome
        else:
            run.ready.extend(outcome)
            run.answers, run.unanswered = [None] * len(outcome), len(outcome)
        run.seconds["decode" if run.result else "preprocess"] += seconds
        run.prepared = True
