"""A reliable camera, whose stamps count its frames in seconds."""

from __future__ import annotations

import itertools
import time

import numpy as np
import rclpy
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from benchmarks.node_cpu import RATE, SIZE
from dla_perception.ros.messages import to_image


def main() -> None:
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    publisher = rclpy.create_node("camera").create_publisher(Image, "image", 5)
    pixels = np.random.default_rng(0).integers(0, 256, (*SIZE[::-1], 3), np.uint8)
    image, due = to_image(Header(frame_id="camera"), pixels), time.monotonic()
    for image.header.stamp.sec in itertools.count(1):
        publisher.publish(image)
        due = max(due + 1 / RATE, time.monotonic())  # A sensor does not catch up in a burst.
        time.sleep(max(0.0, due - time.monotonic()))


if __name__ == "__main__":
    main()
