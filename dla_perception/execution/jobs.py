"""A frame's way through its task, as jobs that any thread can do. These are records only."""

from __future__ import annotations

import collections
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from dla_perception.base.errors import PerceptionError
from dla_perception.execution.fleet import Fleet, Seat
from dla_perception.execution.policy import USUAL
from dla_perception.images.frame import Frame
from dla_perception.tasks.results import Detection
from dla_perception.tasks.task import Steps, Tuning

if TYPE_CHECKING:
    from dla_perception.execution.lane import Lane

PREPARE = "prepare"  # Run the task up to its next round of inferences, or to its result.
INFER, DECODE, PUBLISH, PROBE = "infer", "decode", "publish", "probe"


class Result(NamedTuple):
    """What was found in a frame."""

    frame: Frame
    detections: list[Detection]


class FrameDropped(PerceptionError):
    """The frame was passed over, for one of the reasons that the statistics count."""


class Ticket(NamedTuple):
    """A frame that a pipeline has accepted."""

    frame: Frame
    arrived: float
    size: int  # The bytes that it holds while it waits.
    future: Future[Result]


class Inference(NamedTuple):
    """One request of a round. Only the workers look at the last two."""

    place: int
    stage: str
    request: Any = None
    staged: Any = None  # What ``Runner.stage`` made for it.


@dataclass(eq=False)
class FrameRun:
    """A frame in progress."""

    ticket: Ticket
    fleet: Fleet
    tuning: Tuning
    admitted: float
    prepared: bool = False  # Its first round is known.
    served: float | None = None  # When it last had a device.
    tier: int = USUAL  # The best that it has had, which it keeps until its last crop.
    ready: collections.deque[Inference] = field(default_factory=collections.deque)
    answers: list[Any] = field(default_factory=list)
    unanswered: int = 0
    retries: int = 0
    steps: Steps | None = None
    result: Result | None = None
    gone: bool = False  # It has left its lane, so what its jobs return is of no use.
    seconds: dict[str, float] = field(default_factory=lambda: collections.defaultdict(float))

    @property
    def started(self) -> bool:
        """Whether it has had a device."""
        return self.served is not None


@dataclass(eq=False)
class Job:
    """One piece of work. Only a probe has no run, and only a device's job has a seat."""

    kind: str
    lane: Lane
    started: float
    run: FrameRun | None = None
    inference: Inference | None = None
    seat: Seat | None = None
    outputs: Any = None  # For decoding.
    expected: float = 0.0  # How long it should hold its device.
    hung: bool = False
    followable: bool = False  # It is launched, and its device can queue another behind it.
    queued: bool = False  # It was launched behind another.
