"""The CPU back end: ONNX Runtime."""

from __future__ import annotations

import numpy as np

from dla_perception.calibration.scales import Entries
from dla_perception.calibration.store import plain_stage
from dla_perception.engines.devices import CPU
from dla_perception.engines.runner import Runner, RunnerInfo, Staged
from dla_perception.images.frame import Picture
from dla_perception.images.geometry import Warp
from dla_perception.models.model import Stage
from dla_perception.models.onnx_files import load_onnx
from dla_perception.models.sessions import open_session
from dla_perception.tasks.reductions import Reduction
from dla_perception.tasks.task import Outputs


class OrtRunner(Runner):
    """A network on the CPU. With ``scales``, it simulates INT8 as a DLA would run it."""

    def __init__(self, stage: Stage, scales: Entries = ()) -> None:
        spec = stage.network.input
        self.info = RunnerInfo(CPU, "fp32", preprocess="cpu")
        if scales:
            from dla_perception.calibration.simulation import preview

            model = load_onnx(plain_stage(stage).path)
            self._session, plan = preview(model, list(stage.network.outputs), scales)
            note = (
                f"INT8 is simulated on the CPU, with {plan.fp16_share:.1%} of the {stage.name} "
                "network's arithmetic left in FP16. That previews a DLA's results, not its speed."
            )
            self.info = self.info._replace(precision="int8", warnings=(note, *plan.warnings))
        else:
            self._session = open_session(str(stage.path), str(stage.path))
        self._spec, self._blank = spec, np.zeros(spec.shape, spec.dtype)
        self._names = list(stage.network.outputs)

    def infer(
        self,
        picture: Picture,
        warp: Warp,
        staged: Staged | None = None,
        reduction: Reduction | None = None,
    ) -> Outputs:
        tensor = staged if isinstance(staged, np.ndarray) else self.stage(self._spec, picture, warp)
        return dict(zip(self._names, self._session.run(self._names, {self._spec.name: tensor})))

    def run_alone(self) -> None:
        self._session.run(self._names, {self._spec.name: self._blank})

    def close(self) -> None:
        self._session = None
