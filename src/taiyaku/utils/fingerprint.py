"""Comparison of the stored fingerprint of a run or experiment with the requested one."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from taiyaku.utils.mappings import flatten_mapping


class Difference(NamedTuple):
    """The two values of a dotted key. None stands for an absent key."""

    key: str
    stored: Any
    requested: Any


def find_differences(stored: Mapping[str, Any], requested: Mapping[str, Any]) -> list[Difference]:
    """Return the keys of two nested mappings whose values differ, sorted."""
    stored_values = flatten_mapping(stored)
    requested_values = flatten_mapping(requested)
    return [
        Difference(key, stored_values.get(key), requested_values.get(key))
        for key in sorted(stored_values.keys() | requested_values.keys())
        if stored_values.get(key) != requested_values.get(key)
    ]


def format_differences(differences: Iterable[Difference]) -> str:
    """Return text such as `optimizer.lr (stored: 0.001, requested: 0.002)`."""
    return ", ".join(
        f"{key} (stored: {_format_value(stored)}, requested: {_format_value(requested)})"
        for key, stored, requested in differences
    )


def _format_value(value: object) -> str:
    return "unset" if value is None else str(value)
