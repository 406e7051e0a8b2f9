"""The colour, marker and dashes of each series. Since all three differ, series can be told apart in grey."""

import hashlib
from collections.abc import Collection, Iterable

from jaxstaghunt.analysis.statistics import Row

OKABE_ITO = "#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9"
# Each further colour is the farthest from those before it, in normal vision, protanopia and deuteranopia.
COLOURS = (
    *OKABE_ITO, "#2233aa", "#773322", "#ccbb77", "#880077", "#9988ff", "#dd3355", "#881144", "#665500",
    "#eeaaaa", "#22ccdd", "#77aa44", "#1166cc", "#775577",
)  # fmt: skip
# The three counts share no factor, so a colour comes round again with another marker and other dashes.
MARKERS = "os^DvPX<p>d"
DASHES = "-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (7, 1.5)), (0, (2, 1))

_places: dict[str, int] = {}  # Of the names that this process has drawn, in the sequence of `look_at`.


def looks(names: Iterable[str]) -> dict[str, Row]:
    """Return the look that every figure gives each of these conditions or players.

    A name keeps its look for as long as Python runs, and no other name gets it. The first 20 names also
    differ in colour. Looks follow from the names and not from their order, so separate scripts and
    commands agree on the same set of names. To make scripts agree that draw different sets, start each with a
    call that lists all the names.

    Args:
        names: The names of conditions or players, in any order.

    Returns:
        For each name, its `color`, `marker` and `linestyle`, which matplotlib's `plot` takes as keywords.
    """
    if isinstance(names, str):
        raise TypeError(f"names must be a list, such as [{names!r}]")
    names = list(names)
    wishes: dict[str, int] = {}
    for name in sorted(set(names) - _places.keys()):
        wishes[name] = _free_place(name, wishes.values(), wishes.values())
    # Those whose wish is free settle first, so that a name that must move does not displace another.
    for name in sorted(wishes, key=lambda name: wishes[name] in _places.values()):
        beside = [_places[each] for each in names if each in _places]
        is_free = wishes[name] not in _places.values() and _colour(wishes[name]) not in map(_colour, beside)
        _places[name] = wishes[name] if is_free else _free_place(name, _places.values(), beside)
    return {name: look_at(_places[name]) for name in names}


def look_at(place: int) -> Row:
    """Return a look by its number, for series that are the same in every figure of a kind."""
    choices = {"color": COLOURS, "marker": MARKERS, "linestyle": DASHES}
    return {name: values[place % len(values)] for name, values in choices.items()}


def _colour(place: int) -> int:
    return place % len(COLOURS)


def _free_place(name: str, taken: Collection[int], beside: Iterable[int]) -> int:
    """Prefer a colour that the figure lacks, then the clearest, and then what the name hashes to."""
    shown = set(map(_colour, beside))

    def rank(place: int) -> tuple[bool, int, int, bytes]:
        lot = hashlib.sha256(f"{place} {name!a}".encode()).digest()
        return _colour(place) in shown, place // len(COLOURS), max(_colour(place) + 1, len(OKABE_ITO)), lot

    return min(set(range(max(taken, default=0) + 1 + len(COLOURS))) - set(taken), key=rank)
