"""The error type for invalid input, and helpers that build its messages."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_MAX_VALUE_CHARACTERS = 60


class UserError(Exception):
    """Invalid input or configuration. The command line prints the message without a traceback."""


def format_suggestion(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence that suggests the known name closest to the misspelled `name`."""
    [closest_name] = get_close_matches(name, list(known_names), n=1, cutoff=0)
    return f"Did you mean {closest_name!r}?"


def make_missing_extra_error(feature: str, extra: str) -> UserError:
    return UserError(f"{feature} needs the '{extra}' extra. In taiyaku's directory, run: pip install '.[{extra}]'")


def convert_validation_error(error: "ValidationError", prefix: str = "", known_keys: Collection[str] = ()) -> UserError:
    """Return a UserError for one of pydantic's errors, as `{prefix}{key}={value}: {reason}.`

    List indices in the key count from 1. An unknown key gets a suggestion from `known_keys`.
    """
    # A misspelled key is also reported as a missing key, which is the less useful of the two errors.
    details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
    key = ".".join(str(part + 1) if isinstance(part, int) else part for part in details["loc"])
    reason = details["msg"].removeprefix("Value error, ")
    if not key:
        return UserError(f"{prefix}{reason}.")
    if details["type"] == "extra_forbidden":
        suggestion = f" {format_suggestion(str(details['loc'][-1]), known_keys)}" if known_keys else ""
        return UserError(f"{prefix}{key}: unknown key.{suggestion}")
    if details["type"] == "missing":
        return UserError(f"{prefix}{key}: {reason}.")
    value = str(details["input"])
    if len(value) > _MAX_VALUE_CHARACTERS:
        value = value[:_MAX_VALUE_CHARACTERS] + "…"
    return UserError(f"{prefix}{key}={value}: {reason}.")
