"""Taking a ``sensor_msgs/Image`` from the middleware with one copy of its pixels.

rclpy has DDS fill a C message, and copies that into a Python one while it holds the interpreter's
lock. A raw subscription copies as often. So we make rclpy's call ourselves and keep the C message.
"""

from __future__ import annotations

import array
import ctypes
from ctypes import c_char_p, c_int, c_int32, c_size_t, c_uint8, c_uint32, c_void_p, py_object
from typing import Any, NamedTuple

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

_OK, _NOTHING_TO_TAKE = 0, 401  # Of rcl_ret_t.


class _Sequence(ctypes.Structure):
    _fields_ = (("address", c_void_p), ("size", c_size_t), ("capacity", c_size_t))

    def text(self) -> str:
        return ctypes.string_at(self.address, self.size).decode(errors="replace")


class _Fields(ctypes.Structure):
    _fields_ = (
        *(("sec", c_int32), ("nanosec", c_uint32), ("frame_id", _Sequence)),
        *(("height", c_uint32), ("width", c_uint32), ("encoding", _Sequence)),
        *(("is_bigendian", c_uint8), ("step", c_uint32), ("data", _Sequence)),
    )


class ImageView(NamedTuple):
    """Reads as an ``Image`` does. The C message lives as long as any view of ``data``."""

    header: Header
    height: int
    width: int
    encoding: str
    is_bigendian: int
    step: int
    data: np.ndarray


def _function(name: str, prototype: Any) -> Any:
    """Return one of the functions that a message type hands to rclpy."""
    unwrap = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)
    capsule = getattr(type(Image), name)
    return prototype(unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None))


class _Message:
    def __init__(self, create: Any, destroy: Any) -> None:
        self.address, self._destroy = create(), destroy
        if not self.address:
            raise MemoryError
        self.fields = _Fields.from_address(self.address)

    def __del__(self) -> None:
        self._destroy(self.address)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        data = self.fields.data
        return {"shape": (data.size,), "typestr": "|u1", "data": (data.address, True), "version": 3}

    def view(self) -> ImageView:
        its = self.fields
        header = Header(frame_id=its.frame_id.text())
        header.stamp.sec, header.stamp.nanosec = its.sec, its.nanosec
        data = np.asarray(self) if its.data.size else np.empty(0, np.uint8)
        encoding = its.encoding.text()
        return ImageView(header, its.height, its.width, encoding, its.is_bigendian, its.step, data)


class NativeImages:
    """Raises ``OSError`` where ROS is not laid out as expected. rclpy's own way still works."""

    def __init__(self) -> None:
        try:
            from rclpy.impl.implementation_singleton import rclpy_implementation

            Image.__class__.__import_type_support__()
            self._rcl = ctypes.CDLL(rclpy_implementation.__file__)  # It finds what that links to.
            self._take = ctypes.CFUNCTYPE(c_int, *[c_void_p] * 4)(("rcl_take", self._rcl))
            self._create = _function("_CREATE_ROS_MESSAGE", ctypes.PYFUNCTYPE(c_void_p))
            self._destroy = _function("_DESTROY_ROS_MESSAGE", ctypes.PYFUNCTYPE(None, c_void_p))
            self._check_layout()
        except Exception as error:  # None of this is public, so it may differ in any way.
            raise OSError(str(error)) from error

    def take(self, subscription: Any) -> ImageView | None:
        """Return the next image, if one has come. The caller holds the subscription's handle."""
        message = _Message(self._create, self._destroy)
        status = self._take(subscription.handle.pointer, message.address, None, None)
        if status == _OK:
            return message.view()
        if status != _NOTHING_TO_TAKE:
            raise RuntimeError(f"rcl cannot take from {subscription.topic_name}: error {status}.")
        return None

    def _check_layout(self) -> None:
        """Have ROS fill a message, and follow no pointer until all numbers are where we look."""
        header = Header(frame_id="frame")
        header.stamp.sec, header.stamp.nanosec = -11, 12
        known = Image(header=header, height=13, width=14, encoding="encoding", step=15)
        known.is_bigendian, known.data = 1, array.array("B", b"the pixels")
        message = _Message(self._create, self._destroy)
        fill = _function("_CONVERT_FROM_PY", ctypes.PYFUNCTYPE(ctypes.c_bool, py_object, c_void_p))
        fill(known, message.address)
        its = message.fields
        numbers = its.sec, its.nanosec, its.height, its.width, its.is_bigendian, its.step
        sizes = its.frame_id.size, its.encoding.size, its.data.size
        if (numbers, sizes) != ((-11, 12, 13, 14, 1, 15), (5, 8, 10)):
            raise ValueError("sensor_msgs/Image has another layout in C")
