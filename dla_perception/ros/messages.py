"""Between ROS messages and frames, results and overlays."""

from __future__ import annotations

import array
from functools import partial
from typing import Any

import numpy as np
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import ObjectHypothesisWithPose

from dla_perception.base.errors import InputError
from dla_perception.images.encodings import (
    UnknownEncoding,
    compressed_picture,
    raw_picture,
    stamp_ns,
)
from dla_perception.images.frame import Frame, Picture
from dla_perception.ros.native_image import ImageView


def _picture(message: Image | ImageView) -> Picture:
    try:
        return raw_picture(message)
    except UnknownEncoding as unknown:
        try:
            from cv_bridge import CvBridge

            return Picture(np.ascontiguousarray(CvBridge().imgmsg_to_cv2(message, "bgr8")))
        except Exception as error:  # Built for another NumPy, it fails in many ways.
            raise InputError(f"{unknown} cv_bridge could not help: {error}") from error


def to_frame(message: Image | ImageView | CompressedImage) -> Frame:
    """Wrap a message. Its pixels are not touched until a worker wants them."""
    read = compressed_picture if isinstance(message, CompressedImage) else _picture
    return Frame(partial(read, message), stamp_ns(message.header), message.header)


def hypothesis(name: str, score: float) -> ObjectHypothesisWithPose:
    """Make the result that names an object or a joint."""
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = name, float(score)
    return result


def to_image(header: Any, pixels: np.ndarray) -> Image:
    """Make a bgr8 message, or a mono8 one of pixels that have no channel axis."""
    height, width = pixels.shape[:2]
    encoding, step = ("bgr8", 3 * width) if pixels.ndim == 3 else ("mono8", width)
    message = Image(header=header, height=height, width=width, encoding=encoding, step=step)
    data = array.array("B")  # Given any other type, the message checks each byte in Python.
    data.frombytes(np.ascontiguousarray(pixels).data.cast("B"))
    message.data = data
    return message
