"""Parameters that change while a camera's thread delivers frames."""

import os
import threading

from test.support.ros import need_ros
from test.support.waiting import wait_for

rclpy = need_ros()

from rclpy.parameter import Parameter

from dla_perception.execution.settings import parse_settings
from dla_perception.ros.parameters import NodeParameters


def test_a_frame_never_applies_half_of_a_change(ros):
    node, applied = rclpy.create_node("halves", namespace=f"/test_{os.getpid()}"), []
    settings = parse_settings({"model": "yolox-nano"})
    parameters = NodeParameters(node, "detection", settings, lambda _: None, applied.append)

    class Interrupted(dict):
        def __setitem__(self, name, value):
            super().__setitem__(name, value)
            camera = threading.Thread(target=parameters.catch_up)
            camera.start()
            camera.join()

    node._parameters = Interrupted(node._parameters)
    change = [Parameter("device", value="gpu"), Parameter("precision", value="fp32")]
    assert node.set_parameters_atomically(change).successful
    wait_for(lambda: applied, "the change", pause=lambda: rclpy.spin_once(node, timeout_sec=0.02))
    node.destroy_node()
    assert [(each.device, each.precision) for each in applied] == [("gpu", "fp32")]
