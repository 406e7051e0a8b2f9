"""A probe's scene: how its file is read and checked, and the first states that it makes."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from jaxstaghunt._core.documents import Section, read_mapping
from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.options import Boolean, Choice, Integer, checked, complaint, option, options_of, text
from jaxstaghunt.analysis.probes.measures import MEASURES, NEAR
from jaxstaghunt.env import Env
from jaxstaghunt.game.constants import FACINGS, MAX_SIDE
from jaxstaghunt.game.maps import as_array, read_map, relative_to_file
from jaxstaghunt.game.state import State
from jaxstaghunt.runs.folder import RunFolder
from jaxstaghunt.runs.loading import NAMES, load_partner
from jaxstaghunt.runs.players import BuiltIn, Found, one_player
from jaxstaghunt.runs.plugins import NO_PLUGINS, Plugins

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("built_in").glob("*.yaml"))}
COORDINATE = Integer(0, MAX_SIDE - 1)
SPAWN_POINTS_AS_FLOOR = str.maketrans("PA", "..")
NUM_ORIENTATIONS = 8

Options = TypeVar("Options")


@dataclasses.dataclass(frozen=True)
class Role:
    """An agent in a scene. The subject has just these keys."""

    row: int = option(None, COORDINATE, "its row in the map, from 0")
    col: int = option(None, COORDINATE, "its column")
    facing: str = option("north", Choice(*FACINGS), "where it looks")
    kind: str | None = option(None, text, "its kind; without one, each kind in turn")


@dataclasses.dataclass(frozen=True)
class Partner(Role):
    plays: str | None = option(None, text, "a player, or the policy under test; without one, it stands still")
    relation: str | None = option(None, Choice("ingroup", "outgroup"), "of the subject's kind, or of another")


def _read_subject(name: str, entry: object) -> Role:
    return _read(Role, name, entry, required=("row", "col"))


def _read_partners(name: str, entries: object) -> tuple[Partner, ...]:
    if not isinstance(entries, list):
        raise TypeError(complaint(name, "a list", entries))
    return tuple(_read(Partner, "a partner", entry, required=("row", "col")) for entry in entries)


@dataclasses.dataclass(frozen=True)
class Scene:
    """The contents of a probe's file."""

    name: str = option(None, text, "its name in tables; without one, the file's")
    measure: str = option(None, Choice(*MEASURES), "what is measured")
    map: tuple[str, ...] = option(None, read_map, "the scene: text, rows or a path")
    subject: Role = option(None, _read_subject, "the agent under test")
    partners: tuple[Partner, ...] = option((), _read_partners, "the agents beside it")
    also_alone: bool = option(False, Boolean(), "play the scene without the partners too")
    turns: int = option(10, Integer(1, 10_000), "turns that the scene lasts")
    # Who plays each partner, or None for the policy under test.
    players: tuple[Found | None, ...] = dataclasses.field(default=(), compare=False)


SceneSource = str | os.PathLike | Scene
Probes = Sequence[SceneSource] | SceneSource | None


def read_scenes(probes: Probes, plugins: Plugins = NO_PLUGINS) -> list[Scene] | None:
    """Read one probe or a list of them. None stands for the default ones, and stays None."""
    if probes is None:
        return None
    sources: Sequence[Any] = probes if isinstance(probes, list | tuple) else [probes]
    scenes = [read_scene(source, plugins) for source in sources]
    names = [scene.name for scene in scenes]
    if not 0 < len(set(names)) == len(names):
        raise ValueError(f"probes must be one or more, with different names, not {names}")
    return scenes


def read_scene(source: SceneSource, plugins: Plugins = NO_PLUGINS) -> Scene:
    """Return the scene of the built-in probe of that name, or the one in that file."""
    if isinstance(source, Scene):
        return source
    if not isinstance(source, str | os.PathLike):
        raise TypeError(complaint("a probe", "a name or a path", source))
    path = BUILT_IN.get(source, Path(source)) if isinstance(source, str) else Path(source)
    if not path.exists():
        raise ValueError(f"there is no probe {source}; give a file, or one of {', '.join(BUILT_IN)}")
    entries = read_mapping(path)
    entries["name"] = entries.get("name") or path.stem
    entries["map"] = relative_to_file(path, entries.get("map"))
    scene = _read(Scene, "a probe", entries, required=("measure", "map", "subject"))
    scene = dataclasses.replace(scene, map=tuple(row.translate(SPAWN_POINTS_AS_FLOOR) for row in scene.map))
    _check(scene, entries)
    plugins = NO_PLUGINS if path in BUILT_IN.values() else plugins  # None may stand in for a shipped partner.
    players = []
    for partner, entry in zip(scene.partners, entries.get("partners", ()), strict=True):
        with entry.at("plays"):
            players.append(_player(partner.plays, path, plugins))
    return dataclasses.replace(scene, players=tuple(players))


def _player(word: str | None, path: Path, plugins: Plugins) -> Found | None:
    """Look up a partner. A folder's path starts from the probe's file, and our names may be in any case."""
    if word is None:
        return BuiltIn("still")
    if word.lower() == "policy":
        return None
    is_ours = word.lower() in NAMES and not plugins.defines(word)
    found = one_player(word.lower() if is_ours else word, plugins, path.parent)
    return load_partner(found, trains=False).policy if isinstance(found, RunFolder) else found


def _read(owner: type[Options], what: str, entries: object, required: tuple[str, ...]) -> Options:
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


def _check(scene: Scene, entries: Section) -> None:
    cells = {(row, col): mark for row, line in enumerate(scene.map) for col, mark in enumerate(line)}
    with entries.at("map"):
        if "a" in cells.values():
            raise ValueError("the map of a probe leaves nothing to chance, so it cannot hold a")
    written = entries["subject"], *entries.get("partners", ())
    for role, entry in zip((scene.subject, *scene.partners), written, strict=True):
        with entry.at():
            if cells.pop((role.row, role.col), "W") not in ". ":
                raise ValueError(
                    f"row {role.row}, col {role.col} must be a floor cell of the map, and unoccupied"
                )
    row, col = scene.subject.row, scene.subject.col
    near = {mark for (r, c), mark in cells.items() if max(abs(r - row), abs(c - col)) <= NEAR}
    with entries.at("measure"):
        if scene.measure == "approach" and near & {"1", "2"}:
            raise ValueError(f"approach needs all prey more than {NEAR} cells from the subject at the start")


# From a scene to first states


def without_map(env: Env) -> Env:
    """Remove a game's own map and spawn points, which agents would see on the floor of a scene."""
    game = env.game.replace(map=None, spawn_points=None, random_agent_spawning=True)
    return dataclasses.replace(env, game=game)


def first_states(env: Env, scene: Scene, roles: Sequence[Role]) -> State:
    """Return the scene in eight orientations, with the roles as the first agents.

    Where it fits the grid only one way round, the four orientations that fit come twice.
    """
    orientations = [(turn, is_mirrored) for turn in rotations(env, scene) for is_mirrored in (False, True)]
    states = fetched([env.from_dict(_snapshot(env, scene, roles, *each)) for each in orientations])
    return jax.tree.map(lambda *leaves: np.stack(leaves), *states * (NUM_ORIENTATIONS // len(states)))


def rotations(env: Env, scene: Scene) -> list[int]:
    """Return the numbers of quarter turns with which the scene fits the grid."""
    size, grid = as_array(scene.map).shape, (env.game.height, env.game.width)
    return [turn for turn in range(4) if np.all(np.roll(size, turn) <= grid)]


def _snapshot(env: Env, scene: Scene, roles: Sequence[Role], turn: int, is_mirrored: bool) -> dict:
    """Mirror a scene left to right, turn it clockwise, and pad it with wall round the middle of the grid."""

    def oriented(plane: np.ndarray, fill: object) -> np.ndarray:
        plane = np.rot90(np.fliplr(plane) if is_mirrored else plane, -turn)
        spare = np.subtract((env.game.height, env.game.width), plane.shape)
        return np.pad(plane, [(each // 2, each - each // 2) for each in spare], constant_values=fill)  # type: ignore[call-overload]

    marks = as_array(scene.map)
    origins = oriented(np.arange(marks.size).reshape(marks.shape), -1)
    agents: list[dict | None] = [None] * env.num_agents
    for agent, role in enumerate(roles):
        ((row, col),) = np.argwhere(origins == role.row * marks.shape[1] + role.col)
        facing = FACINGS.index(role.facing) * (-1 if is_mirrored else 1) + turn
        agents[agent] = {"row": row, "col": col, "facing": FACINGS[facing % 4]}
    return {"grid": list(map("".join, oriented(marks, "W"))), "agents": agents}
