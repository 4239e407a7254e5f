"""Nested mappings as flat ones with dotted keys."""

from collections.abc import Mapping
from typing import Any


def flatten_mapping(mapping: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return `{"a.b": 1}` for `{"a": {"b": 1}}`."""
    flat_mapping: dict[str, Any] = {}
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            flat_mapping |= flatten_mapping(value, f"{prefix}{key}.")
        else:
            flat_mapping[prefix + key] = value
    return flat_mapping
