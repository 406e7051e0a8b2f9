"""Train the networks of a suite's background: its partners' skills, and the responses to them."""

import dataclasses
from pathlib import Path

import numpy as np
import yaml

import jaxstaghunt as jsh
from jaxstaghunt._core.options import subset
from jaxstaghunt.policies import Policy
from jaxstaghunt.runs import weights
from jaxstaghunt.runs.backgrounds import BACKGROUNDS, SKILL_OPTIONS, Background
from jaxstaghunt.runs.folder import FINAL
from jaxstaghunt.training.setup import as_list
from studies.common import HERE, Row
from studies.methods import Options, final_return, trained

CONFIG = yaml.safe_load((HERE / "suites.yaml").read_text())
FLOORS = {"cooperation": "hare_hunter", "safety": "stag_hunter"}
NEVER = -1e4  # A bias that no input outweighs, and that fits 16 bits.


def game_of(background: Background) -> str:
    return next(game for game, id in CONFIG["games"].items() if id == background.env)


def skill(out: Path, game: str, way: str, seed: int) -> Path:
    """Train a network with no memory, and return its folder."""
    options = {"preset": "quick"} | SKILL_OPTIONS | CONFIG["ways"][way] | {"seed": seed}
    if game == "village":
        options["total_steps"] = CONFIG["village_steps"][way]
    trained(folder := out / "skills" / f"{game}-{way}-{seed}", jsh.make(CONFIG["games"][game]), options)
    return folder


def with_skills(out: Path, suite: str, draw: str | None = None) -> Background:
    """Return the suite's background with the skills of a draw of seeds, by default its own."""
    background = dataclasses.replace(BACKGROUNDS[suite], folder=out / (draw or suite))
    for pair, (seed, ways) in enumerate(CONFIG["skills"][draw or suite].items()):
        of_skills = dict(zip(("stags", "hares"), ways, strict=True))
        if "free_rider" in background.partners:
            of_skills["rides"] = "riding"
        for name, way in of_skills.items():
            actor = actor_in(skill(out, game_of(background), way, seed))
            if name == "rides":
                actor["actor/output/bias"][:, [jsh.Action.ATTACK, jsh.Action.PUNISH]] = NEVER
            weights.write(background.folder / f"{name}-{pair}.npz", actor)
    return background


def actor_in(run: Path) -> weights.Arrays:
    actor = weights.of_part("actor", weights.read(run / FINAL))
    return {name: array.astype(np.float16) for name, array in actor.items()}


def start(out: Path, background: Background, prey: str) -> Path:
    """Train a hunter of this prey that has a response's form, and return its folder."""
    way, seed, steps = CONFIG["starts"][game := game_of(background)][prey]
    options = {"preset": "quick"} | background.response_options | CONFIG["ways"][way]
    folder = out / "starts" / f"{game}-{prey}"
    trained(folder, jsh.make(background.env), options | {"seed": seed, "total_steps": steps})
    return folder


def response(folder: Path, background: Background, scenario: Options, parent: Path, options: Options) -> Path:
    """Train on from a parent, in the focal seats of a scenario as its suite's file has it."""
    env, names = jsh.make(background.env), [name.partition("/")[2] for name in scenario.get("partners", ())]
    partners = {seat: background.pool(names) for seat in range(scenario.get("focal", 1), env.num_agents)}
    trained(folder, env, {**background.response_options, **options}, init_from=parent, partners=partners)
    return folder


def responses(out: Path, suite: str, background: Background, scenario: Options) -> list[Path]:
    """In each variant, train a response from each start, and then go on with the one that has done best."""
    config, runs = CONFIG["responses"], list[Path]()
    starts = {prey: start(out, background, prey) for prey in CONFIG["starts"][game_of(background)]}
    for number, variant in enumerate(config["variants"][suite].get(scenario["name"], [{}])):
        stem = out / "responses" / suite / f"{scenario['name']}{number or ''}"
        first, second = (
            config["options"] | variant | {"total_steps": steps}
            for steps in config["steps"][suite][scenario["part"]]
        )
        own = [
            response(Path(f"{stem}-{prey}"), background, scenario, at, first) for prey, at in starts.items()
        ]
        runs += [*own, response(Path(f"{stem}-on"), background, scenario, max(own, key=final_return), second)]
    return runs


def as_written(suite: str) -> Row:
    """Return what a suite's file holds before its anchors are measured."""
    scenarios = []
    for part, of_part in CONFIG["scenarios"][suite].items():
        for name, entries in of_part.items():
            scenario = {"name": name, "part": part} | entries
            if "partners" in entries:
                scenario["partners"] = [f"{suite}/{each}" for each in entries["partners"]]
            scenarios.append(scenario | {"floor_player": f"{suite}/{FLOORS[part]}"})
    return {"env": BACKGROUNDS[suite].env, "episodes": CONFIG["episodes"][suite], "scenarios": scenarios}


def with_partners(source: Row, background: Background) -> Row:
    """Put this background's players in the place of the shipped ones that a suite names."""

    def player(word: str) -> Policy | str:
        return background.player(word.partition("/")[2]) if "/" in word else word

    def with_players(scenario: Row) -> Row:
        named = subset(scenario, ("partners", "floor_player", "ceiling_players"))
        return scenario | {key: list(map(player, as_list(words))) for key, words in named.items()}

    return source | {"scenarios": list(map(with_players, source["scenarios"]))}
