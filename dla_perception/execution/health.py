"""Quarantine: noticing that a device has failed or hangs, and finding out when it is back."""

from __future__ import annotations

import math
from typing import Mapping, Sequence

from dla_perception.base.errors import DeviceError
from dla_perception.engines.devices import CPU, Device
from dla_perception.engines.runner import ContextLost
from dla_perception.execution import policy
from dla_perception.execution.agenda import Unit
from dla_perception.execution.fleet import Seat
from dla_perception.execution.jobs import PROBE, Job
from dla_perception.execution.lane import Lane

_RETRIES = 3  # Of a lossless frame: enough to pass both cores and the GPU.
_FORGIVEN_SECONDS = 60.0
_HOPELESS = 10  # Times hang_timeout.
LOSSLESS_PATIENCE = 3.0  # Seconds that lossless frames wait for their only device: two probes.


def patience(job: Job) -> float:
    """Return how long a job may take before it counts as hung, or 0 for any time."""
    return job.lane.settings.hang_timeout if job.seat and job.seat.device != CPU else 0.0


def _strike(seat: Seat, fault: str, now: float) -> None:
    if not seat.fault and now - seat.failed_at > _FORGIVEN_SECONDS:
        seat.strikes = 0
    if not seat.fault:
        seat.failed_at = now
    seat.fault, seat.strikes = fault, seat.strikes + 1
    seat.probe_at = now + policy.probe_delay(seat.strikes)


def _is_struck(seat: Seat) -> bool:
    return bool(seat.fault and seat.strikes)


def _changed(lane: Lane) -> None:
    lane.fleet.refresh()
    for run in lane.runs:
        run.fleet.refresh()
    lane.on_health()


class Health:
    """Each pipeline returns to a device on its own probe, so one's broken engine bars no other."""

    def __init__(self, lanes: Sequence[Lane], units: Mapping[Device, Unit]) -> None:
        self._lanes, self._units = lanes, units
        self.fatal = ""  # Why only a new process can recover.

    def failed(self, job: Job, error: DeviceError, now: float) -> None:
        """Take a device out of use after one of its jobs has failed, or was given up."""
        assert job.seat
        device, fault = job.seat.device, str(error)
        if isinstance(error, ContextLost):
            self.fatal = self.fatal or fault
        # A struck seat gets no inference, so this one was on the device with another that failed.
        again = bool(job.run) and _is_struck(job.seat)
        self._rescue(job, error, now, counts=not again)
        if not again:
            self._units[device].faults += 1
            _strike(job.seat, fault, now)
        for lane in self._lanes:
            seats = [seat for seat in lane.fleet.seats if seat.device == device]
            for seat in (each for each in seats if each is not job.seat):
                if job.hung and not (again and _is_struck(seat)):
                    _strike(seat, fault, now)
                elif job.run and not seat.fault:  # It may be sound, which a probe shows at once.
                    seat.fault, seat.strikes, seat.failed_at, seat.probe_at = fault, 0, now, now
            if lane is job.lane or (seats and (job.hung or job.run)):
                _changed(lane)

    def passed(self, job: Job) -> None:
        """Put a seat back in use after its probe."""
        assert job.seat
        job.seat.fault, job.seat.probe_at = "", math.inf
        _changed(job.lane)

    def watch(self, now: float) -> float:
        """Give up on jobs that hang, and return when to look again."""
        soonest = math.inf
        for device, job in [(d, job) for d, unit in self._units.items() for job in unit.jobs]:
            timeout = patience(job)
            if not timeout:
                continue
            if not job.hung and now >= job.started + timeout:
                job.hung, job.expected = True, math.inf
                fault = f"An inference on {device} took more than hang_timeout, {timeout:g} s."
                self.failed(job, DeviceError(fault), now)
            limit = job.started + timeout * (_HOPELESS if job.hung else 1)
            if now < limit:
                soonest = limit if limit < soonest else soonest
            elif any(self._depends_on(lane, device) for lane in self._lanes):
                self.fatal = self.fatal or (
                    f"{device} has hung for {now - job.started:.0f} s, a pipeline has no other "
                    "accelerator, and a call into CUDA cannot be cancelled."
                )
        return soonest

    def probe(self, now: float, jobs: list[Job]) -> float:
        """Start the probes that are due on idle devices, and return when the next is."""
        soonest = math.inf
        for lane in self._lanes:
            for seat in lane.fleet.seats:
                if not seat.fault:
                    continue
                if seat.probe_at > now:
                    soonest = min(soonest, seat.probe_at)
                elif not self._units[seat.device].jobs:
                    jobs.append(Job(PROBE, lane, now, seat=seat, expected=math.inf))
                    self._units[seat.device].begin(jobs[-1])
        return soonest

    def strand(self, lane: Lane, now: float) -> float:
        """Drop the frames of a lane that has no device and none in sight. Returns when to ask."""
        fleet = lane.fleet
        if lane.loading or not fleet.seats or not fleet.needs_refuge:
            return math.inf
        limit = max(seat.failed_at for seat in fleet.seats) + LOSSLESS_PATIENCE
        if lane.settings.lossless and now < limit:
            return limit
        problem = " ".join(fleet.faults())
        for run in [each for each in lane.runs if each.ready and not each.fleet.usable]:
            lane.abandon(run, "no_device", now, problem)
        lane.clear("no_device", now, problem)
        return math.inf

    @staticmethod
    def _depends_on(lane: Lane, device: Device) -> bool:
        seated = any(seat.device == device for seat in lane.fleet.seats)
        return seated and all(seat.device == CPU for seat in lane.fleet.usable)

    @staticmethod
    def _rescue(job: Job, error: DeviceError, now: float, counts: bool) -> None:
        run = job.run
        if not run or run.gone:
            return
        if job.lane.settings.lossless and run.retries + counts <= _RETRIES:
            assert job.inference
            run.retries += counts
            run.ready.appendleft(job.inference)
        else:
            job.lane.fail(run, error, now)
