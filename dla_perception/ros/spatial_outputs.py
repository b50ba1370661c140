"""A pipeline's topics in 3D, which exist only for a camera with ``depth_image``."""

from __future__ import annotations

import collections
import threading
import time
from typing import Any, NamedTuple

from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from dla_perception.base.errors import describe
from dla_perception.execution.jobs import Result
from dla_perception.images.depth import Depth, read_lens
from dla_perception.images.geometry import Size
from dla_perception.ros.depth import DepthCamera
from dla_perception.ros.pairing import TOLERANCE_NS, Slot
from dla_perception.ros.spatial_messages import to_detections_3d, to_markers
from dla_perception.tasks.locating import locate
from dla_perception.tasks.results import Detection

_PROBLEM_SECONDS = 5.0
_UNPAIRED_IN_A_ROW = 5
_BEFORE_CALIBRATION = 30  # The most that wait for CameraInfo, since each holds a depth image.
_UNPAIRED = (
    f"No depth image is stamped within {TOLERANCE_NS / 1e6:g} ms of the colour frames, so there "
    "are no 3D results. Have the driver synchronise the two."
)


class _Waiting(NamedTuple):
    """What is needed of a result, which is not its pixels."""

    header: Any
    picture: Size
    detections: list[Detection]
    slot: Slot


class SpatialOutputs:
    """A result whose depth is late waits here, and holds up neither 2D results nor a worker."""

    def __init__(self, node: Any, topic: str, queue: int) -> None:
        self.camera: DepthCamera | None = None  # Set while the node is active.
        self.missed = 0  # Results that gave none in 3D.
        self._node, self._queue = node, queue
        self._results = node.create_lifecycle_publisher(Detection3DArray, f"{topic}_3d", queue)
        self._markers = node.create_lifecycle_publisher(MarkerArray, f"{topic}/markers", queue)
        self._lock = threading.Lock()  # Results come from workers, and depth from its own thread.
        self._waiting: collections.deque[_Waiting] = collections.deque()
        self._unpaired = 0
        self._problem = ("", 0.0)

    @property
    def problem(self) -> str:
        """Why results have lately given none in 3D, or may be wrong."""
        problem, when = self._problem
        if problem and time.monotonic() - when < _PROBLEM_SECONDS:
            return problem
        return _UNPAIRED if self._unpaired > _UNPAIRED_IN_A_ROW else ""

    def publish(self, result: Result) -> None:
        """Publish in 3D as soon as the frame's depth is here, if anyone listens."""
        (frame, detections), camera = result, self.camera
        slot = camera.pairing.slot_of(frame) if camera else None
        if not (slot and any(e.get_subscription_count() for e in (self._results, self._markers))):
            self._unpaired = 0
            return
        with self._lock:
            self._waiting.append(_Waiting(frame.header, frame.picture().size, detections, slot))
            calibrated = bool(camera and camera.info)
            self._unpaired += calibrated
            if len(self._waiting) > (self._queue if calibrated else _BEFORE_CALIBRATION):
                self._waiting.popleft()
                self.missed += 1
        self.flush()

    def flush(self) -> None:
        """Publish what has its depth by now. Older results that have none never will."""
        with self._lock:
            camera = self.camera
            while camera and camera.info and any(each.slot.depth for each in self._waiting):
                entry = self._waiting.popleft()
                if not entry.slot.depth:
                    self.missed += 1
                    continue
                self._unpaired = 0
                try:
                    self._send(entry, camera)
                except Exception as error:  # It must cost neither the 2D result nor the executor.
                    self.missed += 1
                    self._problem = (describe(error), time.monotonic())

    def _send(self, entry: _Waiting, camera: DepthCamera) -> None:
        depth = Depth(entry.slot.depth, entry.picture)
        located = locate(
            entry.detections, depth, read_lens(camera.info, entry.picture, camera.rectified)
        )
        self._results.publish(to_detections_3d(entry.header, located))
        if self._markers.get_subscription_count():
            self._markers.publish(to_markers(entry.header, located))
        ours, its = entry.header.frame_id, entry.slot.depth.header.frame_id
        if ours and its and ours.strip("/") != its.strip("/"):
            doubt = f"The depth is in the frame {its} and the colour in {ours}. Is it aligned?"
            self._problem = (doubt, time.monotonic())

    def destroy(self) -> None:
        """Remove the topics."""
        for publisher in (self._results, self._markers):
            self._node.destroy_lifecycle_publisher(publisher)
