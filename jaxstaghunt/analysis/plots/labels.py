"""The words in a figure: users' names, which stay text, and the names of conditions and metrics."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from jaxstaghunt.analysis.conditions import described, numbered
from jaxstaghunt.analysis.statistics import EVALUATION_SEED, Table
from jaxstaghunt.runs.folder import DIVERGED, FINISHED, UNFINISHED

OF_RUN = "run", "seed", EVALUATION_SEED
LOSSES = DIVERGED, UNFINISHED
WORDS = {
    "mean_return": "return",
    "learner_return": "learners' return",
    "stags": "stags an episode",
    "hares": "hares an episode",
}


def literal(value: object, width: int = 40, lines: int = 3) -> str:
    """Keep users' text as text: matplotlib would read dollars as mathematics, and drop a label like `_x`.

    Lines break after a space, `_`, `-`, `+` or `/`. A text that is too long loses its middle, since names
    tend to differ at their ends.
    """
    words = "".join(character if character.isprintable() else "?" for character in str(value))
    words, wrapped = f"'{words}'" if words.startswith("_") else words, [""]
    for piece in (pieces := re.findall(rf"[^ _+/-]{{1,{width - 1}}}[ _+/-]?|.", words)):
        if len(wrapped[-1] + piece.rstrip()) > width:
            wrapped.append("")
        wrapped[-1] += piece
    if len(wrapped) > lines:
        room = width - 1 if lines > 1 else width // 2
        ends = ("".join(pieces[at:]) for at in range(len(pieces)))
        tail = "…" + next((end for end in ends if len(end) <= room), words[-room:])
        wrapped = [*wrapped[: lines - 1], tail] if lines > 1 else [words[: width - len(tail)] + tail]
    return "\n".join(line.rstrip() for line in wrapped).replace("$", r"\$")


def literals(names: Iterable[object], width: int = 40, lines: int = 3) -> list[str]:
    """Return labels that differ. Names that would lose what tells them apart lose their common end too."""
    whole = list(map(str, names))
    labels, distinct = [literal(name, width, lines) for name in whole], []
    for name, label in zip(whole, labels, strict=True):
        alike = {other for other, each in zip(whole, labels, strict=True) if each == label}
        ends = (name[at + 1 :] for at, letter in enumerate(name) if letter in " _" and len(alike) > 1)
        end = next((end for end in ends if all(other.endswith(end) for other in alike)), "")
        distinct.append(literal(name.removesuffix(end) + "…", width, lines) if end else label)
    return numbered(distinct)


def names_of(conditions: Table) -> list[str]:
    """Name conditions as `compare` and `score` do, so that each has one look whichever table is drawn."""
    names = [condition.get("name") for condition in conditions]
    if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
        return list(map(str, names))
    # A setting that has the name of a result, as `partners` does in probes, was given this suffix.
    plain = [{name.removesuffix("_setting"): value for name, value in each.items()} for each in conditions]
    return numbered([described(condition, plain) for condition in plain])


def losses(condition: Mapping[str, Any]) -> str:
    """Return a further line of a condition's label if its figures lack seeds, or its one run is not done."""
    lost = [f"{int(condition[status])} {status}" for status in LOSSES if condition.get(status)]
    lost += [literal(status)] if (status := condition.get("status", FINISHED)) != FINISHED else []
    return f"\n({', '.join(lost)})" if lost else ""


def counted_seeds(counts: Iterable[int]) -> str:
    fewest, *others = sorted(set(counts))
    return f"{fewest} to {others[-1]} seeds" if others else f"{fewest} seeds"


def axis_label(metric: str, width: int = 30) -> str:
    return WORDS.get(metric, literal(metric.replace("_", " "), width))


def other_columns(rows: Table, *known: str) -> list[str]:
    """Return the columns that are not `known`, and so name a condition."""
    refuse_empty(rows)
    return [name for name in rows[0] if name.removesuffix("_interval") not in known]


def refuse_empty(rows: Table) -> None:
    if not rows:
        raise ValueError("the table is empty, so there is nothing to plot")
