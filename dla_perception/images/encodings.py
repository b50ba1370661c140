"""From the fields of ROS image messages to pictures, without importing ROS."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

import cv2
import numpy as np

from dla_perception.base.errors import InputError
from dla_perception.images import yuv
from dla_perception.images.frame import CHANNELS, Picture
from dla_perception.images.headers import check_compressed, corrupt
from dla_perception.images.layout import check_size, packed

# OpenCV names Bayer patterns by their second row.
_BAYER = {
    "bayer_rggb": cv2.COLOR_BayerBG2BGR,
    "bayer_bggr": cv2.COLOR_BayerRG2BGR,
    "bayer_gbrg": cv2.COLOR_BayerGR2BGR,
    "bayer_grbg": cv2.COLOR_BayerGB2BGR,
}
# Encoding: layout, bytes per value. The generic types are read as OpenCV would.
_PACKED = {
    **{f"{name}{8 * size}": (name, size) for size in (1, 2) for name in (*CHANNELS, *_BAYER)},
    "8uc1": ("mono", 1),
    "8uc3": ("bgr", 1),
    "8uc4": ("bgra", 1),
}
_YUV: dict[str, Callable[[Any], Picture]] = {
    **dict.fromkeys(("yuv422", "uyvy"), partial(yuv.from_422, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), partial(yuv.from_422, cv2.COLOR_YUV2BGR_YUY2)),
    "nv12": partial(yuv.from_420, cv2.COLOR_YUV2BGR_NV12),
    "nv21": partial(yuv.from_420, cv2.COLOR_YUV2BGR_NV21),
    "nv24": yuv.from_444,
}
_SENSOR_BITS = (10, 12, 16)
_DEPTH = ("16uc1", "32fc1")
_DEPTH_REMEDY = "is a depth image. Use the camera's colour topic."


class UnknownEncoding(InputError):
    """An encoding that only cv_bridge might convert."""


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Keep the top bits in use. A sensor's 10 or 12 would be black on a scale of 16."""
    if pixels.itemsize == 1:
        return pixels
    brightest = int(pixels[:, :, :3].max())
    bits = next(each for each in _SENSOR_BITS if brightest < 1 << each)
    return np.asarray(pixels >> (bits - 8)).astype(np.uint8)


def _picture(pixels: np.ndarray, layout: str) -> Picture:
    if layout in _BAYER:
        return Picture(cv2.cvtColor(_eight_bits(pixels), _BAYER[layout]))
    return Picture(_eight_bits(pixels), layout)


def raw_picture(message: Any) -> Picture:
    """Read a ``sensor_msgs/Image``. Packed 8-bit encodings are viewed without a copy."""
    check_size("The image", int(message.width), int(message.height))
    encoding = message.encoding.strip().lower()
    if encoding in _PACKED:
        layout, size = _PACKED[encoding]
        return _picture(packed(message, CHANNELS.get(layout, 1), f"u{size}"), layout)
    if encoding in _YUV:
        return _YUV[encoding](message)
    if encoding in _DEPTH:
        raise InputError(f"The {message.encoding} image {_DEPTH_REMEDY}")
    raise UnknownEncoding(
        f"The encoding {message.encoding!r:.60} is not supported. Have the camera publish one of: "
        f"{', '.join([*_PACKED, *_YUV])}."
    )


def _decoded(data: bytes, name: str, flags: int) -> np.ndarray:
    """Return (height, width, channels) of 8 or 16 bits."""
    check_compressed(data, name)
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        raise corrupt(name) from error
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise corrupt(name)
    return np.atleast_3d(pixels)


def decode_picture(data: bytes, name: str, upright: bool = True) -> Picture:
    """Decode a JPEG, PNG or similar file, called ``name`` in errors. EXIF turns it ``upright``."""
    # Only a four-channel network reads alpha. An 8-bit RGBA PNG is how its pictures are stored.
    if data.startswith(b"\x89PNG") and data[24:26] == b"\x08\x06":
        return Picture(_decoded(data, name, cv2.IMREAD_UNCHANGED), "bgra")
    turning = 0 if upright else cv2.IMREAD_IGNORE_ORIENTATION
    return _picture(_decoded(data, name, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | turning), "bgr")


def compressed_picture(message: Any) -> Picture:
    """Read a ``sensor_msgs/CompressedImage``, of a format like 'rgb8; jpeg compressed bgr8'."""
    name, data = f"The compressed image of format {message.format!r:.60}", bytes(message.data)
    original, _, stored = (part.strip() for part in message.format.lower().partition(";"))
    if original in _DEPTH or "compresseddepth" in original + stored:
        raise InputError(f"{name} {_DEPTH_REMEDY}")
    layout, _ = _PACKED.get(original, ("", 0))
    if layout in _BAYER:  # Unless its sender made colour of it, this is still the mosaic.
        pixels = _decoded(data, name, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
        return _picture(pixels, layout if pixels.shape[2] == 1 else "bgr")
    picture = decode_picture(data, name, upright=False)  # CameraInfo knows nothing of EXIF.
    if "compressed rgb" in stored:
        return Picture(picture.pixels, picture.order.replace("bgr", "rgb"))
    return picture


def stamp_ns(header: Any) -> int:
    """Return a ``std_msgs/Header``'s stamp in nanoseconds."""
    return int(header.stamp.sec) * 1_000_000_000 + int(header.stamp.nanosec)
