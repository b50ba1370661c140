"""Tensors that the CPU makes ahead of an inference, while the device is busy with another."""

from __future__ import annotations

from functools import partial
from typing import Callable, Tuple

import numpy as np

from dla_perception.base.lending import Lender
from dla_perception.images.frame import Picture
from dla_perception.images.geometry import Warp
from dla_perception.images.tensors import CpuPreprocessor, InputSpec

Allocate = Callable[[Tuple[int, ...], str], np.ndarray]
_Bench = Tuple[CpuPreprocessor, np.ndarray]


def _bench(spec: InputSpec, allocate: Allocate) -> _Bench:
    return CpuPreprocessor(spec), allocate(spec.shape, spec.dtype)


def _filled(picture: Picture, warp: Warp, bench: _Bench) -> np.ndarray:
    preprocessor, tensor = bench
    preprocessor.fill(tensor, picture, warp)
    return tensor.view()


class TensorMaker:
    """Makes tensors of one spec on any thread, in memory that it reuses."""

    def __init__(self, spec: InputSpec, allocate: Allocate = np.empty) -> None:
        self._benches = Lender(partial(_bench, spec, allocate))

    def make(self, picture: Picture, warp: Warp) -> np.ndarray:
        """Return a tensor that is valid while that very array is held."""
        return self._benches.lend(partial(_filled, picture, warp))
