"""Where the records of two runs differ."""

import warnings
from collections.abc import Iterator
from typing import Any

from jaxstaghunt._core.options import subset
from jaxstaghunt.runs import descriptions
from jaxstaghunt.runs.descriptions import Match, brief, is_own, is_run, short_name, without_paths
from jaxstaghunt.runs.formats import Record
from jaxstaghunt.runs.records import UNVERIFIED, settings_of


def difference(stored: Record, given: Record) -> str | None:
    """The first setting in which two runs differ, in words. What cannot be compared gets a warning."""
    theirs, ours = (
        settings_of(each) | each["saving"] | subset(each, ("env", "seed", "name", "init_from"))
        for each in (stored, given)
    )
    computed, edited = descriptions.match_computed(stored.get("computes"), given.get("computes"))
    for name, before, now in _pairs(theirs, ours):
        found = descriptions.match(before, now) if is_own(before) and is_own(now) and before != now else None
        if is_own(before) and short_name(before) == "TrainedPolicy" and is_run(now):
            found = Match.UNKNOWN  # Older records describe a run that was given in Python, and keep no copy.
        elif computed is Match.SAME and found in (Match.UNKNOWN, Match.EDITED):
            continue
        if found is Match.UNKNOWN:
            warnings.warn(
                f"the {name} {brief(now)} is taken to be the same, though {UNVERIFIED}", stacklevel=2
            )
        elif found is Match.EDITED:
            return f"the code of its {name} {brief(before)} has changed"
        elif found is Match.OTHER or (found is None and without_paths(before) != without_paths(now)):
            return f"its {name} is {brief(before)}, not {brief(now)}"
    return f"the code of its {edited} has changed" if computed is Match.EDITED else None


def _pairs(theirs: Record, ours: Record) -> Iterator[tuple[str, Any, Any]]:
    for name in dict.fromkeys([*theirs, *ours]):
        before, now = theirs.get(name), ours.get(name)
        if name == "partners" and isinstance(before, dict) and isinstance(now, dict):
            for seat in sorted({*before, *now}):
                yield from _item_by_item(f"partners[{seat}]", before.get(seat), now.get(seat))
        elif name == "rules":
            yield from _item_by_item(name, before, now)
        else:
            yield name, before, now


def _item_by_item(name: str, before: Any, now: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        yield from ((f"{name}[{at}]", *pair) for at, pair in enumerate(zip(before, now, strict=True)))
    else:
        yield name, before, now
