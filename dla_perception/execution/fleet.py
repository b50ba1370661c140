"""The devices that one pipeline may use, and the health of its engines on each."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from dla_perception.engines.devices import Device
from dla_perception.execution.deployment import Deployment

MAIN = "main"
OVERFLOW = "overflow"  # Takes a capped share of work, while the others are busy.
REFUGE = "refuge"  # Serves while no main seat can.


@dataclass(eq=False)
class Seat:
    """A pipeline's model on one device."""

    device: Device
    role: str = MAIN
    loaded: Deployment | None = None  # None only in a simulation.
    seconds: dict[str, float] = field(default_factory=dict)  # Estimates, by stage.
    fault: str = ""  # Why it is out of use, until a probe passes.
    strikes: int = 0  # Its own failures in a row. With a fault and none, the fault was another's.
    failed_at: float = -math.inf
    probe_at: float = math.inf
    reports_launch: bool = False  # Its back end has been seen to call ``launched``.

    @property
    def deployment(self) -> Deployment:
        """The engines."""
        assert self.loaded
        return self.loaded

    def expected(self, stage: str = "") -> float:
        """Return how long a stage takes here, by default the first. Infinite until it has run."""
        if stage:
            return self.seconds.get(stage, math.inf)
        return next(iter(self.seconds.values()), math.inf)


class Fleet:
    """The seats of one load. A frame ends with the fleet that it began with."""

    def __init__(self, seats: list[Seat], warnings: tuple[str, ...] = ()) -> None:
        self.seats, self.warnings = seats, warnings
        self.refresh()

    def refresh(self) -> None:
        """Call this after any change to the seats or their health."""
        healthy = [seat for seat in self.seats if not seat.fault]
        self.at_home = any(seat.role == MAIN for seat in healthy)
        # Refuges were added best first, and the later ones serve only while the earlier cannot.
        refuge = [] if self.at_home else [seat for seat in healthy if seat.role == REFUGE][:1]
        taken = [seat.device for seat in refuge]
        self.usable = refuge + [s for s in healthy if s.role != REFUGE and s.device not in taken]

    @property
    def needs_refuge(self) -> bool:
        """Whether every seat that takes unlimited work has itself failed."""
        return all(seat.fault and seat.strikes for seat in self.seats if seat.role != OVERFLOW)

    @property
    def serving(self) -> Deployment:
        """The deployment that stands for the fleet: the first in use."""
        return min(self.usable or self.seats, key=lambda seat: seat.role == OVERFLOW).deployment

    def faults(self) -> list[str]:
        """Say what is out of use, and why."""
        return [f"{seat.device} is quarantined: {seat.fault}" for seat in self.seats if seat.fault]

    def summary(self) -> str:
        """Say in one line where and how the model runs."""
        others = (seat for seat in self.usable if seat.loaded is not self.serving)
        return self.serving.summary() + "".join(
            f"; {'overflow' if seat.role == OVERFLOW else 'also'} on {seat.device} in "
            f"{seat.deployment.precision}"
            for seat in others
        )
