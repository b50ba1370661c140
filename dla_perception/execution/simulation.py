"""The board under a made-up clock, with cameras and devices that take fixed times."""

from __future__ import annotations

import collections
import heapq
import itertools
import math
from concurrent.futures import Future
from functools import partial
from typing import Any, Callable, Mapping, NamedTuple, Sequence

import numpy as np

from dla_perception.engines.devices import Device
from dla_perception.execution.board import Board
from dla_perception.execution.fleet import Fleet, Seat
from dla_perception.execution.jobs import DECODE, PREPARE, Inference, Job, Result, Ticket
from dla_perception.execution.lane import Lane
from dla_perception.execution.settings import Settings
from dla_perception.images.frame import Frame, Picture

_PICTURE = Picture(np.zeros((1, 1, 3), np.uint8))


class Cost(NamedTuple):
    """What one frame takes, in seconds."""

    rounds: Sequence[Sequence[str]]  # The stage of each inference, by round.
    seconds: Mapping[str, Mapping[str, float]]  # By kind of device, and then by stage.
    preparation: float = 0.0
    decoding: float = 0.0  # Of each inference.

    def on(self, device: Device) -> float:
        """Return a whole frame's time on a device."""
        return sum(self.seconds[device.kind][stage] for each in self.rounds for stage in each)


class Outcome(NamedTuple):
    """How and when a frame ended."""

    ticket: Ticket
    when: float
    error: Exception | None


class Simulation:
    """Runs the scheduler's own decisions, so what it predicts is what a process would do."""

    def __init__(self) -> None:
        self.board, self.now = Board(), 0.0
        self.outcomes: dict[Lane, list[Outcome]] = collections.defaultdict(list)
        self._costs: dict[Lane, Cost] = {}
        self._events: list[tuple[float, int, Callable[[], list[Job]]]] = []
        self._order = itertools.count()

    def add_lane(self, settings: Settings, seats: list[Seat], cost: Cost) -> Lane:
        """Add a pipeline that is already loaded."""

        def settle(ticket: Ticket, outcome: Result | Exception) -> None:
            error = outcome if isinstance(outcome, Exception) else None
            self.outcomes[lane].append(Outcome(ticket, self.now, error))

        lane = Lane(settings, settle)
        lane.fleet, self._costs[lane] = Fleet(seats), cost
        self.board.lanes.append(lane)
        return lane

    def at(self, when: float, action: Callable[[], object]) -> None:
        """Do something at a time."""

        def change() -> list[Job]:
            action()
            return self.board.advance(when)

        self._expect(when, change)

    def submit(self, lanes: Sequence[Lane], stamp_ns: int) -> None:
        """Give a frame to pipelines now."""
        for lane in lanes:
            lane.accept(Ticket(Frame(_PICTURE, stamp_ns), self.now, 0, Future()))

    def add_camera(self, lanes: Sequence[Lane], rate: float, start: float, end: float) -> None:
        """Submit frames at a steady rate."""
        for index in range(math.ceil((end - start) * rate)):
            when = start + index / rate
            self.at(when, partial(self.submit, lanes, round(when * 1e9)))

    def run_until(self, end: float, after_each: Callable[[], None] = lambda: None) -> None:
        """Let the time pass."""
        while True:
            event = self._events[0][0] if self._events else math.inf
            # Time must pass between two alarms, whatever rounding does.
            when = min(event, max(self.board.wake, self.now + 1e-9))
            if when > end:
                self.now = end
                return
            self.now = when
            jobs = heapq.heappop(self._events)[2]() if event <= when else self.board.advance(when)
            for job in jobs:
                seconds, outcome = self.perform(job)
                end_of_job = when + seconds
                self._expect(end_of_job, partial(self.board.finish, job, outcome, end_of_job))
            after_each()

    def perform(self, job: Job) -> tuple[float, Any]:
        """Return how long a job takes, and what it gives."""
        cost, run = self._costs[job.lane], job.run
        if job.seat:
            times = cost.seconds[job.seat.device.kind]
            return times[job.inference.stage] if job.inference else sum(times.values()), None
        if job.kind == PREPARE and run:
            following = run.answers[0] + 1 if run.answers else 0  # Each answer names its round.
            seconds = 0.0 if following else cost.preparation
            if following == len(cost.rounds):
                return seconds, Result(run.ticket.frame, [])
            stages = enumerate(cost.rounds[following])
            return seconds, [Inference(place, stage, following) for place, stage in stages]
        if job.kind == DECODE and job.inference:
            return cost.decoding, job.inference.request
        return 0.0, None

    def _expect(self, when: float, event: Callable[[], list[Job]]) -> None:
        heapq.heappush(self._events, (when, next(self._order), event))
