"""What `objects.describe` makes of a user's own object: how to show that, and how to compare two."""

import enum
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Description = dict[str, Any]

PYTHON = "{}.{}".format(*sys.version_info)  # Each compiles the same source to other code.


def is_own(value: Any) -> bool:
    return isinstance(value, dict) and "custom" in value


def is_run(value: Any) -> bool:
    """Whether it stands for a partner from a run folder."""
    return isinstance(value, dict) and value.keys() == {"run", "digest"}


def without_paths(value: Any) -> Any:
    """Partners from run folders are the same if their digests are, wherever the folders lie."""
    if is_run(value):
        return value | {"run": ""}
    if isinstance(value, dict):
        return {name: without_paths(each) for name, each in value.items()}
    return list(map(without_paths, value)) if isinstance(value, list) else value


def short_name(description: Description) -> str:
    return str(description["custom"]).rpartition(".")[2]


def brief(value: Any) -> str:
    """Any recorded value, for a label or a message."""
    if is_own(value):
        settings = ", ".join(f"{name}={brief(each)}" for name, each in value.get("settings", {}).items())
        return short_name(value) + (f"({settings})" if settings else "")
    if is_run(value):
        return f"{Path(value['run']).name}@{value['digest'][:6]}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {brief(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(brief, value)) + "]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value)


class Match(enum.IntEnum):
    """How an object compares with a description."""

    SAME = 0
    UNKNOWN = 1  # The description has no settings, or its code is another Python's.
    EDITED = 2  # Only the code has changed.
    OTHER = 3


def match(stored: Description, given: Description) -> Match:
    """The module does not count where the code is the same: a script's `__main__` may return as a plugin."""
    if "settings" not in stored or "settings" not in given:
        is_named_alike = short_name(stored) in (short_name(given), "partial", "Partial")
        return Match.UNKNOWN if is_named_alike else Match.OTHER
    theirs, ours, has_same_code = stored["settings"], given["settings"], stored.get("code") == given["code"]
    names = theirs.keys() | ours.keys() if has_same_code else theirs.keys() & ours.keys()
    if short_name(stored) != short_name(given) or any(
        theirs.get(at, ...) != ours.get(at, ...) for at in names
    ):
        return Match.OTHER
    if has_same_code:
        return Match.SAME
    return Match.EDITED if str(stored.get("code")).startswith(f"{PYTHON}:") else Match.UNKNOWN


def match_computed(stored: Mapping[str, Any] | None, given: Mapping[str, Any] | None) -> tuple[Match, str]:
    """How the `computes` of two records compare in the objects that `given` has, and the first that differs.

    Equal digests prove that the objects behave alike, unless they end in "?". Unequal ones prove an edit
    only if the same versions of the libraries traced both.
    """
    if not stored or not given:
        return Match.UNKNOWN, ""
    for name, digests in given["digests"].items():
        if stored["digests"].get(name) != digests:
            return Match.EDITED if stored["tracer"] == given["tracer"] else Match.UNKNOWN, name
    return Match.UNKNOWN if "?" in str(given["digests"]) else Match.SAME, ""
