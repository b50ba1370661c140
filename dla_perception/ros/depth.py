"""The subscriptions to a camera's depth image and calibration."""

from __future__ import annotations

import time
from typing import Any, Callable, Mapping

from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from dla_perception.images.encodings import stamp_ns
from dla_perception.ros.camera import Camera
from dla_perception.ros.pairing import Pairing

_PATIENCE_SECONDS = 2.5
_CATCH_UP_SECONDS = 0.5
_RECENT, _LOSSLESS_RECENT = 10, 100  # The depth images that may be ahead of their colour frames.


class DepthCamera:
    """Shared by the pipelines of a camera. It calls ``on_news`` after each message."""

    def __init__(
        self,
        node: Any,
        colour_topic: str,
        options: Mapping[str, str],
        lossless: bool,
        on_news: Callable[[], None],
    ) -> None:
        self._node, self._on_news = node, on_news
        self.pairing = (
            Pairing(_LOSSLESS_RECENT, _CATCH_UP_SECONDS) if lossless else Pairing(_RECENT)
        )
        self.info: CameraInfo | None = None
        # No message says whether a picture is rectified, but by convention its topic does.
        self.rectified = any("rect" in part.split("_") for part in colour_topic.split("/"))
        raw = {**options, "image_transport": "raw"}
        self._images = Camera(node, options["depth_image"], raw, lossless, self._on_depth, True)
        beside = f"{self._images.topic.rpartition('/')[0]}/camera_info"
        self._info_topic = options["camera_info"] or beside
        try:
            self._infos = self._subscribe(qos_profile_sensor_data)
        except Exception:
            self._images.destroy()  # Nobody else could end its thread.
            raise
        self._latched, self._due = False, time.monotonic() + _PATIENCE_SECONDS

    def _subscribe(self, qos: QoSProfile) -> Any:
        return self._node.create_subscription(CameraInfo, self._info_topic, self._on_info, qos)

    def _on_depth(self, message: Any) -> None:
        self.pairing.add_depth(stamp_ns(message.header), message)
        self._on_news()

    def _on_info(self, message: CameraInfo) -> None:
        self.info = message
        self._on_news()

    def problem(self) -> str:
        """Say which input is missing. Call it regularly."""
        problem = self._images.reception().problem
        if self.info is not None:
            return problem
        topic, kept = self._infos.topic_name, DurabilityPolicy.TRANSIENT_LOCAL
        offers = [each.qos_profile for each in self._node.get_publishers_info_by_topic(topic)]
        if offers and not self._latched and all(each.durability == kept for each in offers):
            self._node.destroy_subscription(self._infos)  # It was sent once, before we listened.
            qos = QoSProfile(depth=1, durability=kept, reliability=offers[0].reliability)
            self._infos, self._latched = self._subscribe(qos), True
            self._due = time.monotonic() + _PATIENCE_SECONDS
        if problem or time.monotonic() < self._due:
            return problem
        return f"No CameraInfo has come on {topic}. Set camera_info to its topic."

    def destroy(self) -> None:
        """Unsubscribe."""
        self._images.destroy()
        self._node.destroy_subscription(self._infos)
