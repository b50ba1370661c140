"""The first step of decoding, which reads a whole output and keeps very little of it.

A runner that has the GPU may take that step there, so that only what is kept comes back. It then
gives rows in any order, each led by its place in the output, under the name ``REDUCED``.
"""

from __future__ import annotations

from typing import Mapping, NamedTuple, Union

import numpy as np

from dla_perception.tasks.peaks import maxima

REDUCED = "\0reduced"  # No output has this name.


def _in_order(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = rows[rows[:, 0].argsort()]
    return rows[:, 0].astype(np.intp), rows[:, 1:]


class Sieve(NamedTuple):
    """Keeps the candidates that have a score above a threshold."""

    output: str
    # The output as candidates, fields and 1 if each is a row, or as 1, fields and candidates.
    shape: tuple[int, int, int]
    scores: tuple[int, int]  # The first field that is one, and the field after the last.
    threshold: float
    keep_last: int = 0  # So many stay whatever their scores.

    def read(self, outputs: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return their places in order, and a row of float32 fields for each."""
        if REDUCED in outputs:
            return _in_order(outputs[REDUCED])
        values, (first, end) = outputs[self.output].reshape(self.shape), self.scores
        table = values[:, :, 0] if self.shape[2] == 1 else values[0].T
        best = table[:, first] if end == first + 1 else np.fmax.reduce(table[:, first:end], axis=1)
        passed = best.astype(np.float32, copy=False) > np.float32(self.threshold)
        passed[len(passed) - self.keep_last :] = True
        (places,) = passed.nonzero()
        return places, table[places].astype(np.float32, copy=False)


class PeakSearch(NamedTuple):
    """Keeps the maxima of the heat maps that are an output's first channels."""

    output: str
    shape: tuple[int, int, int]  # The output's channels, rows and columns.
    channels_last: bool
    joints: int
    shared: bool  # The decoder also reads other channels of that output.

    def read(self, outputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return what ``maxima`` does."""
        if REDUCED in outputs:
            return _in_order(outputs[REDUCED])[1]
        values = outputs[self.output]
        if self.channels_last:
            values = values.reshape(*self.shape[1:], -1).transpose(2, 0, 1)
        return maxima(values.reshape(self.shape)[: self.joints])


Reduction = Union[Sieve, PeakSearch]
