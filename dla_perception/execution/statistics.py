"""The accounts of a pipeline's frames, and of a device's time."""

from __future__ import annotations

import collections
from typing import Mapping, NamedTuple

import numpy as np

DROP_REASONS = (
    *("superseded", "rate_limited", "too_old", "out_of_order", "not_ready", "no_device"),
    *("overflow", "bad_frame", "failed", "closed"),
)
STAGES = ("wait", "preprocess", "inference", "decode", "publish")
_WINDOW_SECONDS = 5.0
_WINDOW_FRAMES = 1000


class Percentiles(NamedTuple):
    """A time per frame."""

    p50_ms: float
    p99_ms: float


class Statistics(NamedTuple):
    """Received is always published, plus dropped, plus in flight."""

    received: int
    published: int
    dropped: Mapping[str, int]
    in_flight: int
    rewinds: int  # How often the stamps started again from an earlier time.
    # The rest cover the last few seconds. Latency is from arrival to result.
    input_hz: float
    rate_hz: float
    latency_p50_ms: float
    latency_p99_ms: float
    stages: Mapping[str, Percentiles]
    problem: str  # Why a frame was last lost to a fault.


def _rate(times: list[float]) -> float:
    span = times[-1] - times[0] if times else 0.0
    return (len(times) - 1) / span if span else 0.0


class Account:
    """Counts frames. The manager's lock guards it."""

    def __init__(self) -> None:
        self.received = self.published = self.rewinds = 0
        self.dropped = dict.fromkeys(DROP_REASONS, 0)
        self._arrivals: collections.deque[float] = collections.deque([], _WINDOW_FRAMES)
        # When, the latency, and the time of each stage.
        self._recent: collections.deque[tuple[float, ...]] = collections.deque([], _WINDOW_FRAMES)
        self._problem = ("", 0.0)

    def receive(self, now: float) -> None:
        """Count a frame."""
        self.received += 1
        self._arrivals.append(now)

    def publish(self, arrived: float, now: float, seconds: Mapping[str, float]) -> None:
        """Count a result. Whatever time no stage took was spent waiting."""
        self.published += 1
        work = [seconds.get(stage, 0.0) for stage in STAGES[1:]]
        self._recent.append((now, now - arrived, max(0.0, now - arrived - sum(work)), *work))

    def drop(self, reason: str, now: float, problem: str = "") -> None:
        """Count a frame that gives no result."""
        self.dropped[reason] += 1
        if problem:
            self._problem = (problem, now)

    def snapshot(self, now: float, in_flight: int) -> Statistics:
        """Return the figures as they stand."""
        recent = [entry for entry in self._recent if now - entry[0] < _WINDOW_SECONDS]
        table = np.array(recent or [(0.0,) * (2 + len(STAGES))])[:, 1:] * 1e3
        whole, *parts = (Percentiles(*p) for p in np.percentile(table, [50, 99], 0).T.tolist())
        problem, when = self._problem
        return Statistics(
            self.received,
            self.published,
            dict(self.dropped),
            in_flight,
            self.rewinds,
            _rate([each for each in self._arrivals if now - each < _WINDOW_SECONDS]),
            _rate([entry[0] for entry in recent]),
            whole.p50_ms,
            whole.p99_ms,
            dict(zip(STAGES, parts)),
            problem if now - when < _WINDOW_SECONDS else "",
        )


class Meter:
    """Adds up a device's busy time."""

    def __init__(self) -> None:
        self.jobs, self.seconds = 0, 0.0
        self._spans: collections.deque[tuple[float, float]] = collections.deque()

    def add(self, start: float, end: float) -> None:
        """Count a job."""
        self.jobs += 1
        self.seconds += end - start
        self._spans.append((start, end))
        while self._spans[0][1] < end - _WINDOW_SECONDS:
            self._spans.popleft()

    def load(self, now: float, busy_since: float | None) -> float:
        """Return the busy share of the last few seconds, or of the time since the first job."""
        spans = [*self._spans, *([] if busy_since is None else [(busy_since, now)])]
        young = spans and self.jobs == len(self._spans)
        opening = max(now - _WINDOW_SECONDS, spans[0][0]) if young else now - _WINDOW_SECONDS
        busy = sum(max(0.0, end - max(start, opening)) for start, end in spans)
        return busy / (now - opening) if now > opening else 0.0
