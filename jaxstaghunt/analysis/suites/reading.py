"""A suite, read from its file or its dict, and checked."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxstaghunt._core import progress
from jaxstaghunt._core.documents import Section, read_mapping
from jaxstaghunt._core.options import Integer, Real, complaint, mapping, refuse_unknown, subset, text
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.analysis.players import blamed, with_own_encoder
from jaxstaghunt.analysis.suites.anchor_checks import read_origin, refuse_stale
from jaxstaghunt.analysis.suites.scenarios import Scenario
from jaxstaghunt.env import Env
from jaxstaghunt.game.maps import relative_to_file
from jaxstaghunt.policies import sight
from jaxstaghunt.registry import make
from jaxstaghunt.runs.folder import RunFolder
from jaxstaghunt.runs.loading import load_partner
from jaxstaghunt.runs.players import Player, as_one_policy, each_player
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.training.setup import as_list

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("built_in").glob("*.yaml"))}
DEFAULT_SUITE = "dilemma-v0"
SHARED = ("env", "params", "focal", "anchors")  # A suite may give these for all its scenarios.
ANCHORS = ("random_return", "best_return")
LEAST_SCALE = 1e-6  # Of the game's largest value or cost. Returns have about seven digits.

Source = str | os.PathLike | Mapping[str, Any]


class Suite(NamedTuple):
    name: str
    scenarios: list[Scenario]
    entries: list[Section]  # Each scenario as it was written.
    is_built_in: bool = False

    def policies_for(self, name: str, policy: Player) -> list[Policy]:
        """The policy as it sees in each scenario, where it takes any options of the encoder or is refused."""
        policies = []
        for scenario, entries in zip(self.scenarios, self.entries, strict=True):
            env, options = scenario.env, _encoder_options(entries)
            with blamed(name):
                policies.append(focal := sight.with_options(env, as_one_policy(policy), options))
            with entries.at("params") if options else contextlib.nullcontext():
                with blamed(name):
                    sight.refuse_untaken(env, focal, options)
                for partner in scenario.partners:
                    with blamed(f"a partner in {scenario.name}"):
                        sight.refuse_untaken(env, partner, options, [focal, *scenario.partners])
        return policies

    def refuse_stale_anchors(self) -> None:
        """A user's suite may have been edited since its anchors were measured, and so may a file it names."""
        pairs = [] if self.is_built_in else list(zip(self.scenarios, self.entries, strict=True))
        for scenario, entries in progress.counted("checking the anchors", pairs):
            with entries.at("random_return"):
                refuse_stale(scenario, entries["anchors"])


def read_suite(source: Source, plugins: Plugins) -> Suite:
    """The built-in suite of that name, the one in that file, or the one that a dict describes."""
    if isinstance(source, Mapping):
        return _suite(_section("the suite", source), Path("own"), plugins)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(complaint("suite", "a name, a path or a dict", source))
    if isinstance(source, str) and source in BUILT_IN:  # No plugin may stand in for its partners.
        return _suite(read_mapping(BUILT_IN[source]), BUILT_IN[source], Plugins())._replace(
            name=source, is_built_in=True
        )
    if not Path(source).exists():
        raise ValueError(f"there is no suite {source}; give a file, or one of {', '.join(BUILT_IN)}")
    return _suite(read_mapping(Path(source)), Path(source), plugins)


def _suite(entries: Section, path: Path, plugins: Plugins) -> Suite:
    """A file's suite is named with its suffix, so that an edited copy never passes for a built-in one."""
    _refuse_unknown_keys(entries, (*SHARED, "scenarios"))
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
    return Suite(path.name, scenarios, sections)


def _scenario(entries: Section, number: int, path: Path, plugins: Plugins) -> Scenario:
    _refuse_unknown_keys(entries, ("name", "partners", *SHARED, *ANCHORS))
    with entries.at("name"):
        name = _name(entries.get("name"))
    with entries.at("params" if "params" in entries else "env"):
        env = _game(
            text("env", entries.get("env")), mapping("params", entries.get("params", {})), path, plugins
        )
    with entries.at("focal"):
        focal = Integer(1, env.game.num_agents_to_spawn)("focal", entries.get("focal", 1))
    with entries.at("partners"):
        listed, options = as_list(entries.get("partners", [])), _encoder_options(entries)
        partners = tuple(with_own_encoder(env, *each, options) for each in _partners(listed, path, plugins))
        if bool(partners) != (free := env.game.num_agents_to_spawn > focal):
            raise ValueError(
                "partners must list at least one player" if free else "no seat is left for partners"
            )
    with entries.at("best_return"):
        anchors = tuple(Real()(key, entries[key]) for key in ANCHORS if key in entries)
        if anchors and (len(anchors) < 2 or anchors[0] >= anchors[1]):
            raise ValueError("give a random_return and a greater best_return, or neither")
        if anchors and anchors[1] - anchors[0] < LEAST_SCALE * float(env.game.prize):
            raise ValueError("best_return is so near random_return that rounding alone would decide a score")
    with entries.at("anchors"):
        entries["anchors"] = read_origin(entries.get("anchors"))
    return Scenario(name, number, env, focal, partners, anchors)


def _name(value: Any) -> str:
    """A file's `012` and `1.50` are read as numbers, so the spelling of such a name is already lost."""
    if isinstance(value, int | float):
        raise TypeError(f"name must be text, but {value!r} is not read as text; put the name in quotes")
    return text("name", value)


def _encoder_options(entries: Section) -> sight.Options:
    return subset(entries.get("params", {}), sight.OPTIONS)


def _game(id: str, params: Mapping[str, Any], path: Path, plugins: Plugins) -> Env:
    params = dict(params)
    if "map" in params:
        params["map"] = relative_to_file(path, params["map"])
    return make(id, **plugins.game_params(params))


def _partners(entries: list, path: Path, plugins: Plugins) -> list[tuple[str, Player]]:
    """Each with a name for messages. A folder's path starts from the suite's file."""
    return [
        (name, load_partner(found, trains=False).policy if isinstance(found, RunFolder) else found)
        for name, found in each_player(entries, plugins, path.parent)
    ]


def _section(place: str, entries: Any) -> Section:
    """A copy, which says where it stands even if it came from no file."""
    section = Section(getattr(entries, "place", place))
    section.update(mapping(place, entries))
    section.places = getattr(entries, "places", {})
    return section


def _refuse_unknown_keys(entries: Section, known: tuple[str, ...]) -> None:
    for key in entries:
        with entries.at(key):
            refuse_unknown([key], known, "key")
