"""Write the networks of the comparison with our peers, and their cards."""

from __future__ import annotations

import argparse
from pathlib import Path

from benchmarks.peers import networks


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--write", type=Path, metavar="FOLDER", required=True)
    parser.add_argument("--yolov5", type=Path, metavar="FILE", help="YOLOv5n as ONNX.")
    parser.add_argument("--layers", type=int, default=120, help="Of the slow engine.")
    arguments = parser.parse_args()
    print(networks.write_pose(arguments.write))
    print(networks.write_slow(arguments.write, arguments.layers))
    if arguments.yolov5:
        print(networks.write_end_to_end(arguments.write, arguments.yolov5))


if __name__ == "__main__":
    main()
