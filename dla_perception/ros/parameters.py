"""Declaring a node's parameters, and turning changes to them into settings."""

from __future__ import annotations

import threading
from typing import Any, Callable, Collection, Mapping

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.parameter import Parameter

from dla_perception.base.errors import InputError, PerceptionError
from dla_perception.base.values import suggest
from dla_perception.execution.precision import check_scales
from dla_perception.execution.settings import FIXED, OPTIONS, Option, Settings
from dla_perception.models.card import Card
from dla_perception.models.catalogue import find_card
from dla_perception.ros.options import DEFAULT_MODELS

_FROM_CARD = ("score_threshold", "nms_threshold")
_APPLY_SECONDS = 0.25  # The executor may itself be waiting for the camera's thread to end.
_OF_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides.")


def _descriptor(option: Option) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=option.help(), read_only=option.change == FIXED)
    if option.bounds and option.kind is int:
        low, high = map(int, option.bounds)
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
    elif option.bounds:
        # No step: rclpy refuses values off the grid, and rqt's slider has a grid of its own.
        start, end = map(float, option.bounds)
        descriptor.floating_point_range = [FloatingPointRange(from_value=start, to_value=end)]
    return descriptor


def take_overrides(node: Any, known: Collection[str]) -> dict[str, Any]:
    """Undeclare and return the ``known`` overrides of a node that declared them automatically.

    Declaring them anew lets ``1`` stand for ``1.0``, and shows which names were misspelt.
    """
    given = {}
    for name, parameter in node.get_parameters_by_prefix("").items():
        if name in known:
            given[name] = parameter.value
            node.undeclare_parameter(name)
        elif not name.startswith(_OF_ROS):
            # Only a warning, since a file keyed /** may be meant for other nodes as well.
            node.get_logger().warning(
                f"The parameter {name!r} is unknown, and ignored. {suggest(name, known)}"
            )
    return given


def declare_fixed(
    node: Any, options: Mapping[str, Option], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Declare parameters that never change, and return their values."""
    values = {
        name: each.parse(name, given.get(name, each.default)) for name, each in options.items()
    }
    for name, option in options.items():
        node.declare_parameter(name, values[name], _descriptor(option), ignore_override=True)
    return values


class NodeParameters:
    """A pipeline's settings as the parameters of a node."""

    def __init__(
        self,
        node: Any,
        kind: str,
        settings: Settings,
        check: Callable[[Settings], None],
        apply: Callable[[Settings], None],
    ) -> None:
        self._node, self._kind, self._check, self._apply = node, kind, check, apply
        self.settings = settings
        # What the node's values mean now.
        self._shown = {**vars(settings), **self._card_values(settings)}
        for name, option in OPTIONS.items():
            node.declare_parameter(
                name, self._shown[name], _descriptor(option), ignore_override=True
            )
        # Humble has no callback for after a change, and another one may yet refuse it.
        self._changing, self._applied = threading.RLock(), threading.Event()
        self._applied.set()
        self._setter = 0  # The thread that accepted the latest change.
        self._stored = node.create_guard_condition(self._on_stored)
        node.add_on_set_parameters_callback(self._on_set)

    def _card(self, settings: Settings) -> Card:
        card = find_card(settings.model, settings.family)
        kind = card.task_type.kind
        if kind != self._kind:
            own = f"{kind}.launch.py, or " if kind in DEFAULT_MODELS else ""
            raise InputError(
                f"model is {settings.model}, a {kind} model, but this is a {self._kind} node. "
                f"Use {own}a pipeline of its own in perception.launch.py."
            )
        return card

    def _card_values(self, settings: Settings) -> dict[str, float]:
        """Return the card's thresholds, for those that the user has not set."""
        tuning = self._card(settings).tuning
        return {
            name: getattr(tuning, name) for name in _FROM_CARD if getattr(settings, name) is None
        }

    def _changes(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: values[name]
            for name in OPTIONS
            if name in values and values[name] != self._shown[name]
        }

    def _current(self) -> dict[str, Any]:
        return {name: self._node.get_parameter(name).value for name in OPTIONS}

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        proposed = {parameter.name: parameter.value for parameter in parameters}
        try:
            settings = self.settings.changed(self._changes({**self._current(), **proposed}))
            if proposed.keys() & {"model", "family"}:
                self._card(settings)
            if proposed.keys() & {"model", "precision", "calibration"}:
                check_scales(self._card(settings), settings)
            self._check(settings)
        except PerceptionError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._setter = threading.get_ident()
        self._applied.clear()
        self._stored.trigger()
        return SetParametersResult(successful=True)

    def catch_up(self) -> None:
        """See an accepted change applied. A new frame may be ahead of the executor."""
        if self._applied.is_set():
            return
        if self._setter == threading.get_ident():
            self._on_stored()
        else:  # The node may have stored only a part of it so far.
            self._applied.wait(_APPLY_SECONDS)

    def _on_stored(self) -> None:
        with self._changing:
            self._apply_changes()
            self._applied.set()

    def _apply_changes(self) -> None:
        changes = self._changes(self._current())
        if not changes:
            return
        self.settings = self.settings.changed(changes)
        self._shown.update(changes)
        self._apply(self.settings)
        if "model" in changes:
            try:
                usual = self._card_values(self.settings)
            except PerceptionError:
                return  # The card has just changed on disk, which the load will report.
            self._shown.update(usual)
            self._node.set_parameters([Parameter(name, value=usual[name]) for name in usual])
