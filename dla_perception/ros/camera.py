"""The subscription to a camera."""

from __future__ import annotations

import collections
import os
import time
from typing import Any, Callable, Mapping, NamedTuple

from rclpy.clock import Clock, ClockType
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

from dla_perception.ros.environment import PROFILE_VARIABLE, dds_profile
from dla_perception.ros.receiver import Receiver

_MATCH_SECONDS, _RARE_MATCH_SECONDS = 0.2, 1.0  # While no frames come, and while they do.
_SILENT_SECONDS = 3.0
_LOSS_REPORTS, _LOSS_SHARE = 5, 0.1  # Losing more than this, over so many reports, is a problem.
_NO_COUNT = 2**31 - 1  # Fast DDS 2.14 reports this too when a frame arrives in part.
_LOSSLESS_DEPTH = 1000
_DEPTH_IMAGES = 5  # A newer one does not replace an older, whose colour frame may be in progress.
_TYPE_NAMES = {"raw": "sensor_msgs/msg/Image", "compressed": "sensor_msgs/msg/CompressedImage"}


class Reception(NamedTuple):
    """How frames arrive."""

    problem: str = ""  # Why none do, or too few.
    lost: int = 0  # Sent and never delivered, by the count of DDS.


def _remedy() -> str:
    return (
        "Have the camera publish reliably, or start it with "
        f"{PROFILE_VARIABLE}={dds_profile(os.environ)}. See docs/nodes.md on large frames."
    )


class Camera:
    """Hands each message to ``receive``, on a thread of its own, and does nothing else with it."""

    def __init__(
        self,
        node: Any,
        image: str,
        options: Mapping[str, str],
        lossless: bool,
        receive: Callable[[Any], object],
        is_depth: bool = False,
    ) -> None:
        transport, reliability = options["image_transport"], options["image_reliability"]
        self._node, self._image, self._transport, self._receive = node, image, transport, receive
        self._parameter = "depth_image" if is_depth else "image"
        self._depth = _LOSSLESS_DEPTH if lossless else _DEPTH_IMAGES if is_depth else 1
        # A remapping applies to the base name, so the suffix goes on afterwards.
        self.topic: str = node.resolve_topic_name(image)
        if transport == "compressed" and not self.topic.endswith("/compressed"):
            self.topic += "/compressed"
        self._heard = time.monotonic()
        self._delivered = self._lost = self._delivered_at_match = 0
        self._counts = collections.deque([(0, 0)], _LOSS_REPORTS)  # Of both, at recent reports.
        self._receiver: Receiver | None = None
        self._timer: Any = None
        self._reliable = reliability != "best_effort"
        if reliability == "auto":
            steady = Clock(clock_type=ClockType.STEADY_TIME)
            self._timer = node.create_timer(_MATCH_SECONDS, self._match_camera, clock=steady)
            self._match_camera()
        else:
            self._subscribe()

    def _match_camera(self) -> None:
        """Be reliable if the camera is, since best effort loses many large frames.

        A reliable subscription hears nothing from a best-effort camera, so we follow that too.
        """
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        offered = {each.qos_profile.reliability for each in publishers}
        reliable = ReliabilityPolicy.BEST_EFFORT not in offered if offered else self._reliable
        if self._receiver is None or reliable != self._reliable:
            self._reliable = reliable
            self._subscribe()
        flowing, self._delivered_at_match = (
            self._delivered > self._delivered_at_match,
            self._delivered,
        )
        self._timer.timer_period_ns = int(
            1e9 * (_RARE_MATCH_SECONDS if flowing else _MATCH_SECONDS)
        )

    def _subscribe(self) -> None:
        self._unsubscribe()
        policy = ReliabilityPolicy.RELIABLE if self._reliable else ReliabilityPolicy.BEST_EFFORT
        kind, topic = (
            (Image, self._image) if self._transport == "raw" else (CompressedImage, self.topic)
        )
        qos = QoSProfile(depth=self._depth, reliability=policy)
        self._receiver = Receiver(self._node, kind, topic, qos, self._on_image, self._on_lost)

    def _unsubscribe(self) -> None:
        if self._receiver:
            self._receiver.destroy()
        self._receiver = None

    def _on_image(self, message: Any) -> None:
        self._heard = time.monotonic()
        self._delivered += 1
        self._receive(message)

    def _on_lost(self, event: Any) -> None:
        if 0 < event.total_count_change < _NO_COUNT:
            self._lost += event.total_count_change

    def reception(self) -> Reception:
        """Report on the time since the last few calls."""
        if self._receiver:
            self._receiver.check()
        delivered, lost = self._delivered - self._counts[0][0], self._lost - self._counts[0][1]
        self._counts.append((self._delivered, self._lost))
        problem = self._silence()
        if not problem and lost > max(2, _LOSS_SHARE * (delivered + lost)):
            remedy = "Let the camera keep a deeper history." if self._reliable else _remedy()
            problem = f"DDS is losing frames of {self.topic} before they arrive. {remedy}"
        return Reception(problem, self._lost)

    def _silence(self) -> str:
        if time.monotonic() - self._heard < _SILENT_SECONDS:
            return ""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        if not publishers:
            return (
                f"Nobody publishes {self.topic}. Start the camera, or set {self._parameter} to "
                "its topic."
            )
        types = {each.topic_type for each in publishers}
        if _TYPE_NAMES[self._transport] not in types:
            if self._parameter != "image":
                return f"{self.topic} is no raw image. Set {self._parameter} to one."
            return (
                f"{self.topic} carries {', '.join(sorted(types))}, but image_transport is "
                f"{self._transport}. Change the topic or the transport."
            )
        offered = {each.qos_profile.reliability for each in publishers}
        if self._reliable and offered == {ReliabilityPolicy.BEST_EFFORT}:
            return (
                f"{self.topic} is best effort, which a reliable subscription cannot hear. "
                "Set image_reliability:=auto."
            )
        return (
            f"{self.topic} has a publisher, but no frames arrive. If it is sending, DDS is losing "
            f"them. {_remedy()}"
        )

    def destroy(self) -> None:
        """Unsubscribe."""
        if self._timer:
            self._node.destroy_timer(self._timer)
        self._unsubscribe()
