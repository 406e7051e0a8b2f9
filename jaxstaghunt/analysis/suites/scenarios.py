"""A suite of scenarios, read from its file or its dict, and checked."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxstaghunt._core.documents import Section, read_mapping
from jaxstaghunt._core.options import Choice, Integer, Real, complaint, mapping, refuse_unknown, subset, text
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.play import EPISODES
from jaxstaghunt.acting.scripted import TACTICS
from jaxstaghunt.analysis.matches import Match, match_results
from jaxstaghunt.analysis.players import Team, blamed, focal_side, with_own_encoder
from jaxstaghunt.analysis.statistics import Moments, Row
from jaxstaghunt.env import Env
from jaxstaghunt.game.maps import relative_to_file
from jaxstaghunt.policies import sight
from jaxstaghunt.registry import make
from jaxstaghunt.runs.folder import RunFolder
from jaxstaghunt.runs.loading import load_partner
from jaxstaghunt.runs.players import BuiltIn, Found, Player, each_player
from jaxstaghunt.runs.plugins import NO_PLUGINS, Plugins
from jaxstaghunt.training.setup import as_list

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("built_in").glob("*.yaml"))}
DEFAULT_SUITE = "dilemma-v1"
SCORE_EPISODES = 512  # In each scenario of a suite that gives no number.
PARTS = ("cooperation", "safety")
# A suite may give these for all its scenarios.
SHARED = ("env", "params", "focal", "part", "floor_player", "ceiling_players", "anchors")
ANCHORS = ("floor", "ceiling")
FROM_RANDOM = ("random_return", "best_return")  # The anchors' names where `random` is the floor.
CHOSEN = "chosen"  # Anchors that are a scale of the user's own, and no measurement.
LEAST_SCALE = 1e-6  # Of the game's largest value or cost. Returns have about seven digits.


@dataclasses.dataclass(frozen=True)
class Scenario:
    """A game, how many of its seats are focal, and a pool of partners for the others."""

    name: str
    number: int  # Its place in the suite. Each place has episodes of its own, so that errors are independent.
    env: Env
    focal: int
    partners: tuple[Policy, ...]
    partner_names: tuple[str, ...]
    part: str | None
    floor_player: tuple[str, Found]  # With its name. These are loaded only if an anchor is measured.
    ceiling_players: tuple[tuple[str, Found], ...]
    anchors: tuple[float, ...]  # The returns that score 0 and 1, or none until they are measured.
    stamp: str | None  # What its file says of the anchors: a digest of what they were measured on, or CHOSEN.
    entries: Section  # The scenario as it was written, which gives an error its line.

    @property
    def anchor_names(self) -> tuple[str, str]:
        return _anchor_names(self.entries)

    @property
    def labels(self) -> Row:
        """The columns of its row that do not depend on who is scored."""
        return {"scenario": self.name, "part": self.part} | dict(zip(ANCHORS, self.anchors, strict=True))

    def side_of(self, name: str, policy: Policy) -> Policy | Team:
        """Fit a policy to the focal seats. It takes any options of the encoder, or is refused."""
        options = _encoder_options(self.entries)
        with blamed(name):
            policy = sight.with_options(self.env, policy, options)
        with self.entries.at("params") if options else contextlib.nullcontext():
            with blamed(name):
                sight.refuse_untaken(self.env, policy, options)
            for partner in self.partners:
                with blamed(f"a partner in {self.name}"):
                    sight.refuse_untaken(self.env, partner, options, [policy, *self.partners])
        return focal_side(self.env, name, policy)

    def play(
        self, side: Policy | Team, seed: int, episodes: int, name: str = ""
    ) -> tuple[Moments, list[Row]]:
        """Play with this side in the focal seats. If it has a `name`, also give the table of episodes."""
        match, names = Match(side, self.partners, self.focal), [name, *self.partner_names] if name else []
        return match_results(self.env, match, seed, episodes, self.number * episodes, names)


class Suite(NamedTuple):
    name: str
    scenarios: list[Scenario]
    episodes: int  # That a score plays in each scenario, unless it is told otherwise.
    is_built_in: bool = False


SuiteSource = str | os.PathLike | Mapping[str, Any] | Suite


def read_suite(source: SuiteSource, plugins: Plugins = NO_PLUGINS) -> Suite:
    """Return the built-in suite of that name, the one in that file, or the one that a dict describes.

    A file's suite is named with its suffix, so that an edited copy never passes for a built-in one.
    """
    if isinstance(source, Suite):
        return source
    if isinstance(source, Mapping):
        return _suite("own", _section("the suite", source), Path("own"), plugins)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(complaint("suite", "a name, a path or a dict", source))
    if isinstance(source, str) and source in BUILT_IN:  # No plugin may stand in for its partners.
        path = BUILT_IN[source]
        return _suite(source, read_mapping(path), path, NO_PLUGINS)._replace(is_built_in=True)
    if not (path := Path(source)).exists():
        raise ValueError(f"there is no suite {source}; give a file, or one of {', '.join(BUILT_IN)}")
    return _suite(path.name, read_mapping(path), path, plugins)


def _suite(name: str, entries: Section, path: Path, plugins: Plugins) -> Suite:
    _refuse_unknown_keys(entries, (*SHARED, "episodes", "scenarios"))
    with entries.at("episodes"):
        episodes = EPISODES("episodes", entries.get("episodes", SCORE_EPISODES))
    scenarios: list[Scenario] = []
    with entries.at("scenarios"):
        if not isinstance(listed := entries.get("scenarios"), list | tuple) or not listed:
            raise TypeError(complaint("scenarios", "a list of at least one", listed))
        sections = [_section(f"scenario {number + 1}", each) for number, each in enumerate(listed)]
    for number, own in enumerate(sections):
        own.update(subset(entries, SHARED) | own)
        own.places = entries.places | own.places
        scenarios.append(_scenario(own, number, path, plugins))
        with own.at("name"):
            if scenarios[-1].name in (each.name for each in scenarios[:-1]):
                raise ValueError(f"two scenarios are named {scenarios[-1].name}")
            if (scenarios[-1].part is None) != (scenarios[0].part is None):
                raise ValueError("give every scenario a part, or none")
    return Suite(name, scenarios, episodes)


def _scenario(entries: Section, number: int, path: Path, plugins: Plugins) -> Scenario:
    _refuse_unknown_keys(entries, ("name", "partners", *SHARED, *ANCHORS, *FROM_RANDOM))
    with entries.at("name"):
        name = _name(entries.get("name"))
    with entries.at("params" if "params" in entries else "env"):
        env = _game(entries, path, plugins)
    with entries.at("focal"):
        focal = Integer(1, env.game.num_agents_to_spawn)("focal", entries.get("focal", 1))
    with entries.at("partners"):
        listed, options = as_list(entries.get("partners", [])), _encoder_options(entries)
        found = _partners(listed, path, plugins)
        partners = tuple(with_own_encoder(env, *each, options) for each in found)
        if bool(partners) != (free := env.game.num_agents_to_spawn > focal):
            raise ValueError(
                "partners must list at least one player" if free else "no seat is left for partners"
            )
    with entries.at("part"):
        part = Choice(*PARTS)("part", entries["part"]) if "part" in entries else None
    with entries.at("floor_player"):
        if len(floor := _anchor_players(entries, "floor_player", ["random"], path, plugins)) > 1:
            raise ValueError(f"floor_player must be one player, not {len(floor)}")
    with entries.at("ceiling_players"):
        ceiling = _anchor_players(entries, "ceiling_players", TACTICS, path, plugins)
    with entries.at("anchors"):
        stamp = _stamp(entries.get("anchors"))
    anchors, names = _anchors(entries, env), tuple(name for name, _ in found)
    return Scenario(
        name, number, env, focal, partners, names, part, floor[0], ceiling, anchors, stamp, entries
    )


def _anchor_players(
    entries: Section, key: str, usual: Iterable[str], path: Path, plugins: Plugins
) -> tuple[tuple[str, Found], ...]:
    if key not in entries:
        return tuple((name, BuiltIn(name)) for name in usual)
    if not (listed := as_list(entries[key])):
        raise ValueError(f"{key} must name a player")
    return tuple(each_player(listed, plugins, path.parent))


def _anchor_names(entries: Section) -> tuple[str, str]:
    return ANCHORS if entries.keys() & {"floor_player", *ANCHORS} else FROM_RANDOM


def _anchors(entries: Section, env: Env) -> tuple[float, ...]:
    floor, ceiling = names = _anchor_names(entries)
    if misnamed := [key for key in FROM_RANDOM if key in entries and key not in names]:
        with entries.at(misnamed[0]):
            raise ValueError(f"{misnamed[0]} cannot go with floor_player, floor or ceiling; use the last two")
    with entries.at(ceiling):
        anchors = tuple(Real()(key, entries[key]) for key in names if key in entries)
        if anchors and (len(anchors) < 2 or anchors[0] >= anchors[1]):
            raise ValueError(f"give a {floor} and a greater {ceiling}, or neither")
        if anchors and anchors[1] - anchors[0] < LEAST_SCALE * float(env.game.prize):
            raise ValueError(f"{ceiling} is so near {floor} that rounding alone would decide a score")
    return anchors


def _name(value: object) -> str:
    """Refuse a name such as `012` or `1.50`, whose spelling was lost when it was read as a number."""
    if isinstance(value, int | float):
        raise TypeError(f"name must be text, but {value!r} is not read as text; put the name in quotes")
    return text("name", value)


def _game(entries: Section, path: Path, plugins: Plugins) -> Env:
    id, params = text("env", entries.get("env")), dict(mapping("params", entries.get("params", {})))
    if "map" in params:
        params["map"] = relative_to_file(path, params["map"])
    return make(id, **plugins.game_params(params))


def _encoder_options(entries: Section) -> sight.Options:
    return subset(entries.get("params", {}), sight.OPTIONS)


def _partners(words: list, path: Path, plugins: Plugins) -> list[tuple[str, Player]]:
    """Return each partner with a name for messages. A folder's path starts from the suite's file."""
    return [
        (name, load_partner(found, trains=False).policy if isinstance(found, RunFolder) else found)
        for name, found in each_player(words, plugins, path.parent)
    ]


def _stamp(value: object) -> str | None:
    if value is None:
        return None
    if not re.fullmatch(rf"{CHOSEN}|for-[\da-f]{{10}}", word := str(value).lower()):
        raise ValueError(complaint("anchors", f"{CHOSEN}, or the stamp that the command anchors gave", value))
    return word


def _section(place: str, entries: object) -> Section:
    """Copy a mapping into a section, which says where it stands even if it came from no file."""
    section = Section(getattr(entries, "place", place))
    section.update(mapping(place, entries))
    section.places = getattr(entries, "places", {})
    return section


def _refuse_unknown_keys(entries: Section, known: tuple[str, ...]) -> None:
    for key in entries:
        with entries.at(key):
            refuse_unknown([key], known, "key")
