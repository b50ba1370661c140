"""The execution manager: any number of pipelines over one set of devices."""

from __future__ import annotations

import time
from typing import Callable, NamedTuple

from dla_perception.base.errors import Cancelled
from dla_perception.engines.backends import Backends
from dla_perception.engines.devices import Device
from dla_perception.execution.claims import Claims
from dla_perception.execution.deployment import Deployer
from dla_perception.execution.jobs import Result
from dla_perception.execution.loader import Log
from dla_perception.execution.pipeline import Pipeline
from dla_perception.execution.runner_pool import RunnerPool
from dla_perception.execution.scheduler import Scheduler
from dla_perception.execution.settings import Settings

_REMOVE_SECONDS = 5.0
_CLOSE_SECONDS = 1.0


class DeviceStatus(NamedTuple):
    """A device that this manager's pipelines use."""

    device: Device
    state: str  # ok, quarantined or hung
    fault: str
    load: float  # The share of the last few seconds in which it did our jobs.
    pipelines: int
    loadables: int
    jobs: int
    faults: int


class Manager:
    """Owns the devices, the loaded engines and the worker threads of a process."""

    def __init__(self, backends: Backends | None = None, claims: Claims | None = None) -> None:
        self._pool = RunnerPool(backends or Backends())
        self._scheduler = Scheduler(self._pool.backends)
        self._deployer = Deployer(self._pool, claims)
        self._pipelines: list[Pipeline] = []
        self._closed = False

    @property
    def fatal(self) -> str:
        """Why only a new process can have its devices back; empty as long as this one can."""
        return self._scheduler.board.health.fatal

    def add_pipeline(
        self,
        settings: Settings,
        on_result: Callable[[Result], None] = lambda result: None,
        log: Log | None = None,
    ) -> Pipeline:
        """Start loading a model in the background.

        ``on_result`` is called on worker threads, for one frame at a time and in their order.
        """
        if self._closed:
            raise Cancelled("The manager is closed. Make a new one.")
        pipeline = Pipeline(settings, on_result, log, self._scheduler, self._deployer)
        self._pipelines.append(pipeline)
        return pipeline

    def remove_pipeline(self, pipeline: Pipeline) -> None:
        """Close a pipeline, and unload whatever it alone was using."""
        self._remove((pipeline,), time.monotonic() + _REMOVE_SECONDS)

    def devices(self) -> list[DeviceStatus]:
        """Describe the devices in use."""
        found = []
        with self._scheduler.changed:
            board, now = self._scheduler.board, time.monotonic()
            seats = [seat for lane in board.lanes for seat in lane.fleet.seats]
            for device in sorted({seat.device for seat in seats}):
                unit, faults = board.units[device], [s.fault for s in seats if s.device == device]
                state = "quarantined" if all(faults) else "ok"
                status = DeviceStatus(
                    device,
                    "hung" if unit.hung else state,
                    faults[0] if all(faults) else "",
                    unit.meter.load(now, unit.busy_since),
                    len(faults),
                    self._pool.loadables[device],
                    unit.meter.jobs,
                    unit.faults,
                )
                found.append(status)
        return found

    def close(self) -> bool:
        """Close every pipeline. Returns false if a thread is still in a call after a second."""
        self._closed, deadline = True, time.monotonic() + _CLOSE_SECONDS
        unloaded = self._remove(tuple(self._pipelines), deadline)
        return self._scheduler.stop(deadline) and unloaded

    def _remove(self, pipelines: tuple[Pipeline, ...], deadline: float) -> bool:
        for pipeline in pipelines:
            self._pipelines.remove(pipeline)
            pipeline.close()
        return all(pipeline.wait_closed(deadline) for pipeline in pipelines)

    def __enter__(self) -> Manager:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
