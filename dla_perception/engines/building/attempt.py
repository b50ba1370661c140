"""One try: build an engine, run it, and compare its outputs. This runs in a child process only."""

from __future__ import annotations

from pathlib import Path
from typing import Collection

import onnx

from dla_perception.base.errors import InputError
from dla_perception.dla.arithmetic import multiply_accumulates
from dla_perception.dla.graph.reading import name_nodes, read_graph
from dla_perception.dla.proof import steady_outputs
from dla_perception.dla.targets import local_target
from dla_perception.engines import cuda, trt_api
from dla_perception.engines.building import verification
from dla_perception.engines.building.int8 import planned
from dla_perception.engines.building.jobs import Blueprint, BuildJob
from dla_perception.engines.building.trt_builder import build_engine
from dla_perception.engines.devices import GPU, Device
from dla_perception.engines.engine import Engine
from dla_perception.engines.placement import read_placement
from dla_perception.engines.runner import RunnerInfo
from dla_perception.engines.trt_runner import TrtRunner
from dla_perception.engines.uploads import PictureUploader
from dla_perception.models.onnx_files import dimensions, load_onnx, with_batch_of_one
from dla_perception.tasks.task import Network


def _survey(model: onnx.ModelProto) -> tuple[dict[str, int], list[str]]:
    """Return each node's arithmetic, and the outputs that rounding cannot change outright."""
    try:
        graph = read_graph(model).graph
    except InputError:  # TensorRT may read what we cannot.
        return {node.name: 1 for node in model.graph.node}, []
    return {node.name: multiply_accumulates(node) for node in graph.nodes}, steady_outputs(graph)


def open_bare(engine: Engine, job: BuildJob, network: Network, preprocess: str) -> TrtRunner:
    """Load an engine without its tail."""
    device = Device("dla", job.core) if job.options.dla else GPU
    bare = engine._replace(interface=engine.interface._replace(tail=b""))
    return TrtRunner(
        bare, network, RunnerInfo(device, job.options.precision, preprocess), PictureUploader()
    )


def verified(engine: Engine, job: BuildJob, graph: Path, network: Network) -> Engine:
    """Compare the engine's own outputs: a tail's grids and sigmoids would hide their errors."""
    runner = open_bare(engine, job, network, "cpu")
    try:
        found = [
            {name: values.copy() for name, values in runner.infer(*probe).items()}
            for probe in verification.probes(network.input)
        ]
    finally:
        runner.close()
    try:
        expected = verification.reference(str(graph), network.input) if network.outputs else []
    except InputError:
        expected = []
    if not expected:
        note = "The engine's results are unchecked, as ONNX Runtime gives none to compare with."
        return engine._replace(warnings=(*engine.warnings, note))
    error = verification.compare(
        expected, found, list(network.outputs), job.options.precision, "the engine"
    )
    return engine._replace(output_error=error)


def build(job: BuildJob, blueprint: Blueprint, pinned: Collection[str]) -> tuple[Engine, Network]:
    """Return an engine with ``pinned`` nodes on the GPU, and its ends that can be checked."""
    trt_api.logger().echo = True
    model = load_onnx(blueprint.path)
    name_nodes(model.graph.node)
    # A static shape needs no optimization profile, which the DLA's compiler handles badly.
    model = with_batch_of_one(model)
    macs, steady = _survey(model)
    spec = blueprint.interface.input_spec(job.stage.network.input)
    used = (
        steady
        if blueprint.interface.tail
        else [each for each in steady if each in job.stage.network.outputs]
    )
    outputs = {port.name: dimensions(port) for port in model.graph.output if port.name in used}
    target = local_target(job.tensorrt).name if blueprint.name == "prepared" else ""
    int8 = planned(model, job.options.scales, target) if job.options.precision == "int8" else None
    warnings = (*blueprint.warnings, *(int8.plan.warnings if int8 else ()))
    with cuda.context():
        plan, input_scale = build_engine(model, spec, job, {*pinned, *blueprint.islands}, int8)
        del model, int8
        _runtime, loaded = trt_api.load_engine(plan, job.core)
        information = trt_api.layer_information(loaded)
        del loaded, _runtime
    print(f"Engine inspector:\n{information}", flush=True)
    interface = blueprint.interface._replace(input_scale=input_scale)
    engine = Engine(
        Path(),
        plan,
        read_placement(information, macs),
        interface=interface,
        warnings=warnings,
    )
    return engine, Network(spec, outputs)


def attempt(job: BuildJob, blueprint: Blueprint, pinned: Collection[str]) -> Engine:
    """Return a checked engine. Its path is not set."""
    engine, network = build(job, blueprint, pinned)
    return verified(engine, job, blueprint.path, network)
