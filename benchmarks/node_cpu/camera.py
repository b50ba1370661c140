"""A reliable camera, whose stamps count its frames in seconds."""

from __future__ import annotations

import time
from typing import Callable

import numpy as np
import rclpy
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from benchmarks.node_cpu import RATE, SIZE, run
from dla_perception.ros.messages import to_image


def main(stopped: Callable[[], bool]) -> None:
    publisher = rclpy.create_node("camera").create_publisher(Image, "image", 5)
    pixels = np.random.default_rng(0).integers(0, 256, (*SIZE[::-1], 3), np.uint8)
    image, due = to_image(Header(frame_id="camera"), pixels), time.monotonic()
    while not stopped():
        image.header.stamp.sec += 1
        publisher.publish(image)
        due = max(due + 1 / RATE, time.monotonic())  # A sensor does not catch up in a burst.
        time.sleep(max(0.0, due - time.monotonic()))


if __name__ == "__main__":
    run(main)
