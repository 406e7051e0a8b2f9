"""A probe file, read and checked."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from jaxstaghunt._core.documents import Section, read_mapping
from jaxstaghunt._core.options import Boolean, Choice, Integer, checked, complaint, option, options_of, text
from jaxstaghunt.analysis.probes.measures import MEASURES, NEAR
from jaxstaghunt.game.constants import FACINGS, MAX_SIDE
from jaxstaghunt.game.maps import read_map, relative_to_file
from jaxstaghunt.runs.folder import RunFolder
from jaxstaghunt.runs.loading import NAMES, load_partner
from jaxstaghunt.runs.players import BuiltIn, Found, one_player
from jaxstaghunt.runs.plugins import NO_PLUGINS, Plugins

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("built_in").glob("*.yaml"))}
COORDINATE = Integer(0, MAX_SIDE - 1)
SPAWN_POINTS_AS_FLOOR = str.maketrans("PA", "..")


@dataclasses.dataclass(frozen=True)
class Subject:
    row: int = option(None, COORDINATE, "its row in the map, from 0")
    col: int = option(None, COORDINATE, "its column")
    facing: str = option("north", Choice(*FACINGS), "where it looks")
    kind: str | None = option(None, text, "its kind; without one, each kind in turn")


@dataclasses.dataclass(frozen=True)
class Partner(Subject):
    plays: str | None = option(None, text, "a player, or the policy under test; without one, it stands still")
    relation: str | None = option(None, Choice("ingroup", "outgroup"), "of the subject's kind, or of another")


def _read_subject(name: str, entry: Any) -> Subject:
    return _read(Subject, name, entry, required=("row", "col"))


def _read_partners(name: str, entries: Any) -> tuple[Partner, ...]:
    if not isinstance(entries, list):
        raise TypeError(complaint(name, "a list", entries))
    return tuple(_read(Partner, "a partner", entry, required=("row", "col")) for entry in entries)


@dataclasses.dataclass(frozen=True)
class Script:
    name: str = option(None, text, "its name in tables; without one, the file's")
    measure: str = option(None, Choice(*MEASURES), "what is measured")
    map: tuple[str, ...] = option(None, read_map, "the scene: text, rows or a path")
    subject: Subject = option(None, _read_subject, "the agent under test")
    partners: tuple[Partner, ...] = option((), _read_partners, "the agents beside it")
    also_alone: bool = option(False, Boolean(), "play the scene without the partners too")
    turns: int = option(10, Integer(1, 10_000), "turns that the scene lasts")
    # Who plays each partner, or None for the policy under test.
    players: tuple[Found | None, ...] = dataclasses.field(default=(), compare=False)


def read_script(source: str | os.PathLike, plugins: Plugins = NO_PLUGINS) -> Script:
    """The built-in probe of that name, or the one in that file."""
    if not isinstance(source, str | os.PathLike):
        raise TypeError(complaint("a probe", "a name or a path", source))
    path = BUILT_IN.get(source, Path(source)) if isinstance(source, str) else Path(source)
    if not path.exists():
        raise ValueError(f"there is no probe {source}; give a file, or one of {', '.join(BUILT_IN)}")
    entries = read_mapping(path)
    entries["name"], entries["map"] = (
        entries.get("name") or path.stem,
        relative_to_file(path, entries.get("map")),
    )
    script = _read(Script, "a probe", entries, required=("measure", "map", "subject"))
    script = dataclasses.replace(
        script, map=tuple(row.translate(SPAWN_POINTS_AS_FLOOR) for row in script.map)
    )
    _check_scene(script, entries)
    plugins = NO_PLUGINS if path in BUILT_IN.values() else plugins  # None may stand in for a shipped partner.
    players = []
    for partner, entry in zip(script.partners, entries.get("partners", ()), strict=True):
        with entry.at("plays"):
            players.append(_player(partner.plays, path, plugins))
    return dataclasses.replace(script, players=tuple(players))


def _player(word: str | None, path: Path, plugins: Plugins) -> Found | None:
    """A folder's path starts from the probe's file. Our own names may be in any letter case."""
    if word is None:
        return BuiltIn("still")
    if word.lower() == "policy":
        return None
    found = one_player(
        word.lower() if word.lower() in NAMES and not plugins.defines(word) else word, plugins, path.parent
    )
    return load_partner(found, trains=False).policy if isinstance(found, RunFolder) else found


def _read(owner: Any, what: str, entries: Any, required: tuple[str, ...]) -> Any:
    if not isinstance(entries, Section):
        raise TypeError(complaint(what, f"a mapping with the keys {', '.join(options_of(owner))}", entries))
    values: dict[str, Any] = {}
    for key, value in entries.items():
        with entries.at(key):
            values |= checked(owner, {key: value})
    with entries.at():
        if missing := [key for key in required if values.get(key) is None]:
            raise ValueError(f"{what} needs {' and '.join(missing)}")
    return owner(**values)


def _check_scene(script: Script, entries: Section) -> None:
    spots = {(row, col): mark for row, line in enumerate(script.map) for col, mark in enumerate(line)}
    with entries.at("map"):
        if "a" in spots.values():
            raise ValueError("the map of a probe leaves nothing to chance, so it cannot hold a")
    for actor, entry in zip(
        (script.subject, *script.partners), (entries["subject"], *entries.get("partners", ())), strict=True
    ):
        with entry.at():
            if spots.pop((actor.row, actor.col), "W") not in ". ":
                raise ValueError(
                    f"row {actor.row}, col {actor.col} must be a floor cell of the map, and unoccupied"
                )
    row, col = script.subject.row, script.subject.col
    near = {mark for (r, c), mark in spots.items() if max(abs(r - row), abs(c - col)) <= NEAR}
    with entries.at("measure"):
        if script.measure == "approach" and near & {"1", "2"}:
            raise ValueError(f"approach needs all prey more than {NEAR} cells from the subject at the start")
