"""A subscription with a thread of its own.

For each message, rclpy's executor lists all of a node's services and timers up to three times.
That costs as much as preprocessing a frame, and the frame also waits behind their callbacks.
The thread uses rclpy's internals. Where those differ, the executor gets the subscription back.
"""

from __future__ import annotations

import threading
from typing import Any, Callable

from rclpy.callback_groups import ReentrantCallbackGroup
from sensor_msgs.msg import Image

from dla_perception.base.errors import describe
from dla_perception.ros.native_image import NativeImages

try:
    from rclpy.event_handler import SubscriptionEventCallbacks, UnsupportedEventTypeError
except ImportError:  # Humble.
    from rclpy.qos_event import SubscriptionEventCallbacks, UnsupportedEventTypeError


class _Unspun(ReentrantCallbackGroup):
    """Executors pass over what is in this group, until it is ``spun``."""

    spun = False

    def can_execute(self, entity: Any) -> bool:
        return self.spun


def _take_through_rclpy(subscription: Any) -> Any:
    taken = subscription.handle.take_message(subscription.msg_type, False)
    return taken[0] if taken else None


def _taker(node: Any, kind: Any) -> Callable[[Any], Any]:
    try:
        return NativeImages().take if kind is Image else _take_through_rclpy
    except OSError as error:
        node.get_logger().warning(f"With this ROS, each frame costs one more copy: {error}.")
        return _take_through_rclpy


class Receiver:
    """Calls ``on_message`` with each message, and ``on_lost`` with DDS's reports of losses."""

    def __init__(
        self,
        node: Any,
        kind: Any,
        topic: str,
        qos: Any,
        on_message: Callable[[Any], None],
        on_lost: Callable[[Any], None],
    ) -> None:
        def subscribe(lost: Callable[[Any], None] | None) -> Any:
            # rclpy's own warning of a mismatch would be untrue a moment later.
            events = SubscriptionEventCallbacks(message_lost=lost, use_default_callbacks=False)
            return node.create_subscription(
                kind, topic, on_message, qos, callback_group=self._group, event_callbacks=events
            )

        self._node, self._group = node, _Unspun()
        try:
            self._subscription = subscribe(on_lost)
        except UnsupportedEventTypeError:  # Not every middleware counts what it loses.
            self._subscription = subscribe(None)
        self._on_message, self._on_lost = on_message, on_lost
        self._stopping, self._alarm = False, node.create_guard_condition(lambda: None, _Unspun())
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="camera", daemon=True)
        self._thread.start()

    def check(self) -> None:
        """Raise what a callback has raised on the thread, as an executor would have."""
        if self._error:
            raise self._error

    def destroy(self) -> None:
        """Unsubscribe. No callback runs after this."""
        self._stopping = True
        self._alarm.trigger()
        self._thread.join()
        self._node.destroy_guard_condition(self._alarm)
        self._node.destroy_subscription(self._subscription)

    def _run(self) -> None:
        try:
            self._listen()
        except Exception as error:
            self._group.spun = True
            self._node.get_logger().warning(
                "With this ROS, frames come through the executor, which is slower: "
                f"{describe(error)}"
            )
            executor = self._node.executor
            if executor:
                executor.wake()

    def _listen(self) -> None:
        from rclpy.impl.implementation_singleton import rclpy_implementation

        context, events = self._node.context.handle, self._subscription.event_handlers
        with context, self._subscription.handle, self._alarm.handle:
            waits = rclpy_implementation.WaitSet(1, 1, 0, 0, 0, len(events), context)
            take = _taker(self._node, self._subscription.msg_type)
            while not self._stopping:
                self._serve(waits, events, take)

    def _serve(self, waits: Any, events: list[Any], take: Callable[[Any], Any]) -> None:
        waits.clear_entities()
        place = waits.add_subscription(self._subscription.handle)
        waits.add_guard_condition(self._alarm.handle)
        for event in events:
            event.add_to_wait_set(waits)
        waits.wait(-1)
        message = take(self._subscription) if waits.is_ready("subscription", place) else None
        if message is not None:
            self._call(self._on_message, message)
        for event in events:
            report = event.take_data() if event.is_ready(waits) else None
            if report:
                self._call(self._on_lost, report)

    def _call(self, callback: Callable[[Any], None], value: Any) -> None:
        try:
            callback(value)
        except Exception as error:
            self._error, self._stopping = error, True
