"""Images on their way from DDS, in this process."""

import gc
import os
import queue
import struct
import threading
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from test.support.ros import need_ros
from test.support.waiting import wait_for

rclpy = need_ros()

from rclpy.impl.rcutils_logger import RcutilsLogger
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from dla_perception.ros import native_image
from dla_perception.ros.camera import Camera
from dla_perception.ros.inputs import Feed, Inputs
from dla_perception.ros.messages import to_frame, to_image
from dla_perception.ros.options import CAMERA_OPTIONS
from dla_perception.ros.receiver import Receiver

PIXELS = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)


@pytest.fixture
def connect(ros):
    node, receivers = rclpy.create_node("receiver", namespace=f"/test_{os.getpid()}"), []

    def opened(on_message):
        receivers.append(Receiver(node, Image, "image", 10, on_message, lambda report: None))
        publisher = node.create_publisher(Image, "image", 10)
        wait_for(publisher.get_subscription_count, "the match")
        return publisher, receivers[-1]

    yield opened
    for each in receivers:
        each.destroy()
    node.destroy_node()


@pytest.mark.parametrize("native", [True, False])
def test_every_field_arrives_whatever_the_layout_in_c(connect, monkeypatch, native):
    if not native:
        fields = native_image._Fields._fields_
        other = type("Other", (native_image.ctypes.Structure,), {"_fields_": fields[::-1]})
        monkeypatch.setattr(native_image, "_Fields", other)
    inbox = queue.Queue()
    publisher, _ = connect(inbox.put)
    sent = [to_image(Header(frame_id=name), PIXELS) for name in ("", "a", "ab", "été", "x" * 999)]
    sent += [Image(), Image(is_bigendian=1, step=2**32 - 1)]
    for image in sent:
        image.header.stamp.sec, image.header.stamp.nanosec = -5, 999_999_999
        publisher.publish(image)
        got = inbox.get(timeout=30)
        assert isinstance(got, native_image.ImageView) == native
        assert bytes(got.data) == bytes(image.data)
        for name in Image.get_fields_and_field_types().keys() - {"data"}:
            assert getattr(got, name) == getattr(image, name)


def test_pixels_outlive_their_message_and_are_then_freed(connect):
    inbox = queue.Queue()
    publisher, _ = connect(inbox.put)
    publisher.publish(to_image(Header(), PIXELS))
    pixels = to_frame(inbox.get(timeout=30)).picture().pixels
    for _ in range(5):
        publisher.publish(to_image(Header(), 255 - PIXELS))
        inbox.get(timeout=30)
    assert np.array_equal(pixels, PIXELS) and not pixels.flags.writeable
    del pixels
    kind = native_image._Message
    wait_for(lambda: not any(type(each) is kind for each in gc.get_objects()), "their release")


def test_a_cut_message_is_skipped_and_a_big_endian_one_is_read(connect):
    inbox = queue.Queue()
    publisher, receiver = connect(inbox.put)
    publisher.publish(serialize_message(to_image(Header(), PIXELS))[:-20])
    fields = 7, 8, 2, b"c", 4, 5, 5, b"bgr8", 0, 15, 60
    publisher.publish(struct.pack(">4xiII4sIII5sB2xII", *fields) + PIXELS.tobytes())
    frame = to_frame(inbox.get(timeout=30))
    assert (frame.stamp_ns, frame.header.frame_id) == (7_000_000_008, "c")
    assert np.array_equal(frame.picture().pixels, PIXELS)
    receiver.check()


def test_only_real_counts_of_lost_frames_are_added_up(ros):
    node = rclpy.create_node("losses", namespace=f"/test_{os.getpid()}")
    options = {"image_transport": "raw", "image_reliability": "best_effort"}
    camera = Camera(node, "image", options, False, print)
    for change in (1, 2**31 - 1, 2, 2**64 - 2**31):
        camera._on_lost(SimpleNamespace(total_count_change=change))
    lost = camera.reception().lost
    camera.destroy()
    node.destroy_node()
    assert lost == 3


def test_a_fault_of_the_thread_reaches_its_owner(connect):
    publisher, receiver = connect(lambda message: 1 / 0)
    publisher.publish(Image())
    with pytest.raises(ZeroDivisionError):
        wait_for(receiver.check, "the fault")


def mismatch(*arguments):
    raise TypeError("incompatible function arguments")


@pytest.mark.parametrize(
    "target",
    [
        "rclpy.impl.implementation_singleton.rclpy_implementation",
        "dla_perception.ros.native_image.NativeImages.take",
        "dla_perception.ros.native_image.NativeImages._check_layout",
    ],
)
def test_an_rclpy_that_differs_inside_leaves_an_ordinary_subscription(connect, monkeypatch, target):
    monkeypatch.setattr(target, mismatch)
    inbox, warnings = queue.Queue(), []
    monkeypatch.setattr(RcutilsLogger, "warning", lambda _, text: warnings.append(text))
    publisher, receiver = connect(inbox.put)
    publisher.publish(to_image(Header(), PIXELS))
    spin = partial(rclpy.spin_once, receiver._node, timeout_sec=0.02)
    wait_for(inbox.qsize, "the image", 10, spin)
    receiver.check()
    assert np.array_equal(to_frame(inbox.get()).picture().pixels, PIXELS)
    assert len(warnings) == 1 and warnings[0].startswith("With this ROS")


@pytest.mark.parametrize("wrong", ["depth_image", "camera_info"])
def test_a_failed_activation_leaves_no_camera_running(ros, wrong):
    node = rclpy.create_node("failing", namespace=f"/test_{os.getpid()}")
    options = {name: option.default for name, option in CAMERA_OPTIONS.items()}
    options.update({"depth_image": "depth", wrong: "x" * 300})
    endpoint = SimpleNamespace(spatial=SimpleNamespace(), lossless=False)
    with pytest.raises(Exception, match="length"):
        Inputs(node, Feed("image", options, [endpoint]))
    assert "camera" not in [thread.name for thread in threading.enumerate()]
    assert not [*node.subscriptions, *node.timers]
    node.destroy_node()
