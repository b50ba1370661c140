"""A pipeline's output topics."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from sensor_msgs.msg import Image
from vision_msgs import msg as vision

from dla_perception.execution.jobs import Result
from dla_perception.ros.messages import to_image
from dla_perception.ros.serialized import serialize_detections
from dla_perception.tasks.drawing import draw
from dla_perception.tasks.results import label_image

if TYPE_CHECKING:
    from dla_perception.ros.spatial_outputs import SpatialOutputs

_DEPTH, _LOSSLESS_DEPTH = 10, 1000


def _detections(result: Result) -> Any:
    return serialize_detections(result.frame.header, result.detections, with_joints=True)


def _classification(result: Result) -> Any:
    best = [vision.ObjectHypothesis(class_id=e.label, score=e.score) for e in result.detections]
    return vision.Classification(header=result.frame.header, results=best)


def _labels(result: Result) -> Any:
    frame, regions = result
    return to_image(frame.header, label_image(regions, frame.picture().size))


def _main_topic(kind: str) -> tuple[str, Any, Callable[[Result], Any]]:
    """Return the name and the type of the topic for a kind of task, and what makes its messages."""
    if kind == "classification":
        return "classification", vision.Classification, _classification
    if kind == "segmentation":
        return "labels", Image, _labels
    return "poses" if kind == "pose" else "detections", vision.Detection2DArray, _detections


class Outputs:
    """Lifecycle publishers, reliable so that any subscriber matches. Used from a worker thread."""

    def __init__(self, node: Any, kind: str, lossless: bool, prefix: str, with_depth: bool) -> None:
        name, message_type, self._message = _main_topic(kind)
        topic, depth = prefix + name, _LOSSLESS_DEPTH if lossless else _DEPTH
        self._node, create = node, node.create_lifecycle_publisher
        self._results = create(message_type, topic, depth)
        self._people = (
            create(vision.Detection2DArray, f"{prefix}people", depth) if kind == "pose" else None
        )
        self._overlay = create(Image, f"{topic}/overlay", _DEPTH if lossless else 1)
        self.spatial: SpatialOutputs | None = None
        if with_depth and message_type is vision.Detection2DArray:
            from dla_perception.ros import spatial_outputs

            self.spatial = spatial_outputs.SpatialOutputs(node, topic, depth)

    def publish(self, result: Result) -> None:
        """Publish one frame's results, even if there are none."""
        frame, detections = result
        self._results.publish(self._message(result))
        if self._people:
            self._people.publish(serialize_detections(frame.header, detections, with_joints=False))
        if self.spatial:
            self.spatial.publish(result)
        if self._overlay.get_subscription_count():
            self._overlay.publish(to_image(frame.header, draw(frame.picture(), detections)))

    def destroy(self) -> None:
        """Remove the topics."""
        for publisher in filter(None, (self._results, self._people, self._overlay)):
            self._node.destroy_lifecycle_publisher(publisher)
        if self.spatial:
            self.spatial.destroy()
