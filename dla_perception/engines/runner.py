"""What every back end offers: a network, loaded on a device, that takes pictures."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple, Union

import numpy as np

from dla_perception.base.errors import DeviceError
from dla_perception.engines.devices import Device
from dla_perception.engines.engine import Trial
from dla_perception.engines.placement import Placement
from dla_perception.engines.staging import TensorMaker
from dla_perception.engines.uploads import Upload
from dla_perception.images.frame import Picture
from dla_perception.images.geometry import Warp
from dla_perception.images.tensors import InputSpec
from dla_perception.tasks.reductions import Reduction
from dla_perception.tasks.task import Outputs

Staged = Union[np.ndarray, Upload]  # A tensor from the CPU, or pixels for the kernel.


class ContextLost(DeviceError):
    """CUDA has failed in a way that lasts as long as the process."""


class BuildOptions(NamedTuple):
    """Everything besides the network and the platform that shapes an engine."""

    dla: bool
    precision: str
    gpu_fallback: bool = True
    scales: tuple[tuple[str, float], ...] = ()  # For INT8, by tensor name.
    prepare: bool = True  # Rewrite and cut the graph, if it is for the DLA.
    level: int | None = None  # How hard TensorRT searches for kernels, if not as it would itself.


class RunnerInfo(NamedTuple):
    """How a network really runs."""

    device: Device
    precision: str
    preprocess: str  # gpu or cpu
    placement: Placement = Placement()
    cuda_graph: bool = False
    engine: Path | None = None
    cached: bool = False  # The engine was found, not built.
    warnings: tuple[str, ...] = ()
    trials: tuple[Trial, ...] = ()  # Of the build, whenever that was.
    output_error: float | None = None


class Runner(ABC):
    """One thread at a time may use the runners of a device, unless ``launched`` lets one follow."""

    info: RunnerInfo
    tail = b""  # Of a cut engine, whose outputs are then what ``Tail.later`` gives.
    _tensors: TensorMaker | None = None

    def stage(self, spec: InputSpec, picture: Picture, warp: Warp) -> Staged | None:
        """Do the host's part of an inference ahead of it. Any thread may, at any time.

        ``spec`` is the model's own input. Any of the model's runners takes what is returned.
        """
        self._tensors = self._tensors or TensorMaker(spec)
        return self._tensors.make(picture, warp)

    @abstractmethod
    def infer(
        self,
        picture: Picture,
        warp: Warp,
        staged: Staged | None = None,
        reduction: Reduction | None = None,
    ) -> Outputs:
        """Run on one view of a picture. The outputs are valid while their mapping is held.

        With a ``reduction``, its output may only be read through that.
        """

    @abstractmethod
    def run_alone(self) -> None:
        """Run the network once on whatever its input holds, with no copies, to time it."""

    @abstractmethod
    def close(self) -> None:
        """Give the device's memory back."""
