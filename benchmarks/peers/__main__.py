"""Our pipeline against its peers, from a 1080p frame to results. Needs a GPU and Polygraphy.

All sides of a case get the same engine, frames and thresholds, and take turns. Each case has its
own process, and prints a line of JSON as it ends. A table of the targets follows. Ours runs with
the preprocessing on the GPU and on the CPU. The case trtutils needs trtutils 0.7 and cuda-python.

    python -m benchmarks.peers PHOTOS --yolov5 yolov5n.onnx
    python -m benchmarks.peers --write FOLDER --yolov5 yolov5n.onnx
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.peers import networks, targets
from benchmarks.peers.cases import CASES
from benchmarks.peers.children import ChildFailed, in_child


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.peers",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, task = parser.add_argument, parser.add_mutually_exclusive_group(required=True)
    task.add_argument("source", nargs="?", help="Photos or a video, to be resized to 1080p.")
    task.add_argument(
        "--write",
        type=Path,
        metavar="FOLDER",
        help="Only write the made networks and their cards, to build their engines ahead.",
    )
    add("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    add("--yolov5", type=Path, metavar="FILE", help="YOLOv5n as ONNX, for yolov5n and trtutils.")
    add("--seconds", type=float, default=15.0, help="Of timing, for each case.")
    add("--limit", type=float, default=900.0, help="The most seconds for a case, with its build.")
    add("--layers", type=int, help="Of the slow engine. By default, as many as take 4 to 5 ms.")
    add(
        "--preprocessors",
        nargs="+",
        choices=("cuda", "trt"),
        default=("cuda", "trt"),
        help="Those of trtutils to try.",
    )
    options = parser.parse_args()
    if options.yolov5 and not options.yolov5.is_file():
        parser.error(f"--yolov5 is {options.yolov5}, which is not a file.")
    return options


def _run(case: str, options: argparse.Namespace) -> dict[str, Any]:
    started = time.monotonic()
    try:
        with closing(in_child(options.limit, CASES[case], options)) as reports:
            report = next(reports)
    except ChildFailed as error:
        report = {"error": str(error)}
    return {"case": case, "seconds": round(time.monotonic() - started), **report}


def main() -> int:
    options = _options()
    if options.write:
        print(networks.write_pose(options.write))
        print(networks.write_slow(options.write, options.layers or networks.FIRST_LAYERS))
        if options.yolov5:
            print(networks.write_end_to_end(options.write, options.yolov5))
        return 0
    table, failed = [targets.HEADER], False
    with tempfile.TemporaryDirectory() as folder:
        options.folder = Path(folder)
        for case in options.cases:
            report = _run(case, options)
            print(json.dumps(report), flush=True)
            table += [(case, *row) for row in targets.rows(report)]
            failed |= "error" in report
    widths = [max(map(len, column)) for column in zip(*table)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
