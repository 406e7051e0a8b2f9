"""Write the pages that come from the code. After changing an option, run `python -m docs.generate`."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxstaghunt as jsh
from docs.surface import surface
from jaxstaghunt._core import options
from jaxstaghunt.game.maps import read_map
from jaxstaghunt.game.parameters import Game, read_point
from jaxstaghunt.game.roster import RosterEntry, read_roster
from jaxstaghunt.iqn import config as of_iqn
from jaxstaghunt.mappo.config import PRESETS, Config
from jaxstaghunt.runs.record import Saving
from jaxstaghunt.training.networks import NetworkOptions
from jaxstaghunt.training.setup import Setup

NOTICE = "<!-- Written by docs/generate.py. Change that script, not this page. -->"


def page(title: str, *parts: str) -> str:
    return "\n\n".join([NOTICE, f"# {title}", *parts]) + "\n"


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def picture(cells: Any) -> str:
    """A two-dimensional array as aligned text."""
    rows = [[str(cell) for cell in row] for row in cells]
    width = max(len(cell) for row in rows for cell in row)
    gap = "  " if width > 1 else " "
    return "\n".join(["```text", *(gap.join(cell.rjust(width) for cell in row) for row in rows), "```"])


def literal(value: Any) -> str:
    """A value as Python code, in backticks."""
    value = options.plain(value)
    return f"`{json.dumps(value) if isinstance(value, str | list) else value}`"


# parameters.md

RANGES: dict[options.Check, str] = {
    options.text: "text",
    options.mapping: "a dict, of tasks or of partners",
    read_map: "a [map](rules.md#maps)",
    read_point: "`[row, col]`",
    read_roster: "list of [dicts](#roster-keys)",
}
"""What the checks that are plain functions accept."""


def allowed(check: options.Check) -> str:
    match check:
        case options.Integer():
            return f"integer, {_bound(check.low)} to {_bound(check.high)}"
        case options.Real():
            return f"{_bound(check.low)} to {_bound(check.high)}"
        case options.Boolean():
            return "boolean"
        case options.ChoiceOrOwn():
            return f"{allowed(options.Choice(*check.choices))}, or {check.noun}"
        case options.Choice():
            return ", ".join(f"`{word}`" for word in check.choices)
        case options.ListOf():
            return f"list of: {allowed(check.item)}"
        case options.OneOrEach():
            return f"{allowed(check.item)}, for all agents or for each"
        case options.OrNone():
            return f"{allowed(check.check)}, or `None`"
    return RANGES[check]


def _bound(number: float) -> str:
    if number and not 1e-4 < abs(number) < 1e9:
        return np.format_float_scientific(number, trim="-", exp_digits=1).replace("+", "")
    return f"{number:,.10g}"


def options_table(owner: type, **defaults: str) -> str:
    """A row for each option that `owner` adds. `defaults` words those that depend on something else."""
    rows = [
        (
            f"`{name}`",
            defaults.get(name, literal(field.default)),
            allowed(field.metadata["check"]),
            "yes" if options.is_swept(field) else "no",
            field.metadata["help"],
        )
        for name, field in options.options_of(owner).items()
        if owner is NetworkOptions or name not in options.options_of(NetworkOptions)
    ]
    return table(("name", "default", "range", "swept", "meaning"), rows)


def presets_table() -> str:
    fields = options.options_of(Setup) | options.options_of(Config)
    names = [name for name in fields if any(name in each for each in PRESETS.values())]
    rows = [
        (
            f"`{name}`",
            literal(fields[name].default),
            *(literal(each[name]) if name in each else "" for each in PRESETS.values()),
        )
        for name in names
    ]
    return table(("name", "usual", *(f"`{preset}`" for preset in PRESETS)), rows)


def encoder_tables() -> Iterable[str]:
    for name in VIEWS:
        yield f"### {name}"
        yield options_table(type(jsh.make(observation=name).encoder))


def parameters_page() -> str:
    from_id = dict.fromkeys(("num_agents", "num_agents_to_spawn", "agent_config"), "the id's")
    return page(
        "Parameters",
        "Ranges include both ends. A *swept* value can change without a new compilation, and can be traced:\n"
        "see [Swept parameters](interface.md#swept-parameters).",
        "## The game",
        "These are keywords of `make`, and [The game](rules.md) explains them. An\n"
        "[id](rules.md#environment-ids) brings its own roster, and may change other defaults.",
        options_table(Game, **from_id, resource_respawn="depends on `map`"),
        "`make` also takes `rules`, a list of [added rules](extending.md#a-rule).",
        "## Roster keys",
        "These are the keys of each dict in `agent_config`. All are optional.",
        options_table(RosterEntry, stag_reward="the game's", hare_reward="the game's"),
        "## Encoder options",
        "The keyword `observation` chooses the [encoder](observations.md). `make` takes its options too.",
        *encoder_tables(),
        "## Training",
        "These are keywords of every learner's `learn`, `train` and `sweep`, and flags of the commands.\n"
        "[Training](training.md) and [Methods for cooperation](cooperation.md) explain them.\n"
        "Runs that differ only in swept values share a compilation.",
        options_table(Setup, num_devices="all that divide `num_envs`"),
        "## Networks",
        "MAPPO and IQN both take these. IQN takes no recurrent network.",
        options_table(
            NetworkOptions,
            **dict.fromkeys(("net_shortcuts", "bootstrap_truncation"), "depends on the encoder"),
        ),
        "## MAPPO",
        options_table(Config),
        "## IQN",
        "[IQN](iqn.md) explains these.",
        options_table(of_iqn.Config),
        "## Presets",
        "A [preset](training.md#presets) changes these defaults of MAPPO. An empty cell keeps the usual one.",
        presets_table(),
        "## Saving",
        "`train`, `sweep` and the commands take these too. See [Runs](runs.md).",
        options_table(Saving),
    )


# scene.md

GAME: dict[str, Any] = {
    "height": 6,
    "width": 9,
    "num_agents_to_spawn": 3,
    "spawn_points": [[4, 1], [1, 7], [4, 7]],
}
BEFORE = {
    "turn": 9,
    "grid": ["WWWWWWWWW", "W2..1...W", "W..2...1W", "W.......W", "W.......W", "WWWWWWWWW"],
    "agents": [
        {"row": 2, "col": 2, "facing": "east"},
        {"row": 4, "col": 6, "facing": "west", "stags": 1},
        {"row": 3, "col": 4, "facing": "north"},
    ],
    "sand": [{"row": 3, "col": 1, "turns_ago": 4}],
}
ACTIONS = [jsh.Action.ATTACK, jsh.Action.PUNISH, jsh.Action.NOOP]
RADIUS, SIDE = 2, 5

SYMBOLS = ".WPSsh:*!@"  # In the order of the entity channels of `onehot`.
FACINGS = ("north", "east", "south", "west")
FEATURES = {
    0: "type", 1: "kind", 2: "health", 3: "frozen", 4: "orientation", 5: "color", 8: "progress",
    9: "last action", 10: "argument", 11: "last reward", 13: "packed rewards", 15: "stags", 16: "hares",
}  # fmt: skip


def played_state() -> jsh.State:
    """The scene. Nothing in its turn is left to chance, so the page does not depend on the key."""
    env = jsh.make(**GAME)
    return env.step(jax.random.key(0), env.from_dict(BEFORE), jnp.array(ACTIONS), jnp.arange(3))[0]


def whole_grid(state: jsh.State) -> str:
    state = jax.device_get(state)
    cells = np.array(list(".WSh"))[state.grid]
    cells[tuple(np.transpose(GAME["spawn_points"]))] = "P"
    for symbol, covered in ((":", state.sand), ("*", state.attack_beams), ("!", state.punish_beams)):
        cells[covered & (state.grid == 0)] = symbol
    cells[(state.grid == 2) & (state.damage > 0)] = "s"
    cells[tuple(np.transpose(state.position))] = range(len(state.position))
    return picture(cells)


def show_onehot(env: jsh.Env, vector: np.ndarray) -> list[str]:
    sizes = [len(SYMBOLS), env.num_agents + 1, len(set(env.game.agent_config.kind_ids)) + 1, len(FACINGS) + 1]
    field, features, code = np.split(vector, np.cumsum([sum(sizes) * SIDE**2, 4]))
    groups = np.split(field.reshape(-1, SIDE, SIDE), np.cumsum(sizes[:-1]))
    entity, ids, kinds, facings = (group.argmax(axis=0) for group in groups)
    agents = [
        (f"{row}, {col}", ids[row, col], kinds[row, col], FACINGS[facings[row, col]])
        for row, col in np.argwhere(entity == SYMBOLS.index("@"))
    ]
    return [
        f"A vector of {len(vector)} values. The entity channel that is set in each cell, with `@` for agent:",
        picture(np.array(list(SYMBOLS))[entity]),
        "The identity channels, where they apply:",
        table(("row, col in the field", "id", "kind", "facing"), agents),
        f"The state features are {literal(features)}. The position code, for the row and the column:",
        picture([[f"{value:.2f}" for value in axis] for axis in code.reshape(2, -1)]),
    ]


def show_individual(env: jsh.Env, seen: dict[str, np.ndarray]) -> list[str]:
    return [
        f"`direction` is {seen['direction']}. The agent faces east, so east is at the top of `image`.\n"
        "Each entry is `type,color,state`. The viewer is ready, so the centre looks like a hare.",
        picture([[",".join(map(str, cell)) for cell in row] for row in seen["image"]]),
    ]


def show_team(env: jsh.Env, seen: dict[str, np.ndarray]) -> list[str]:
    return [
        "`image` and `direction` are as above. The other keys describe agent 1, although it is out of sight.",
        facts({key: value for key, value in seen.items() if key.startswith("teammate")}),
    ]


def show_tokens(env: jsh.Env, tokens: np.ndarray) -> list[str]:
    used = [token for token in tokens.tolist() if token != [255, 255, 255]]
    by_location: dict[int, list[str]] = {}
    for location, feature, value in used[5:]:
        by_location.setdefault(location, []).append(f"{FEATURES[feature]} {value}")
    return [
        f"{len(used)} of the {len(tokens)} tokens are in use. The first five:",
        table(("token", "feature"), [(literal(token), FEATURES[token[1]]) for token in used[:5]]),
        "The rest in their order, a row for each location, with features by name:",
        table(
            ("location", "row, col in the square", "features and values"),
            [(spot, f"{spot // 16}, {spot % 16}", ", ".join(listed)) for spot, listed in by_location.items()],
        ),
    ]


def show_board(env: jsh.Env, seen: dict[str, np.ndarray]) -> list[str]:
    parts = []
    for key in ("board", "resource_health", "resource_value", "facing"):
        parts += [f"`{key}`:", picture([[f"{value:g}" for value in row] for row in seen[key]])]
    return [*parts, facts({key: value for key, value in seen.items() if value.ndim < 2})]


def facts(arrays: dict[str, np.ndarray]) -> str:
    return table(
        ("key", "value"), [(f"`{key}`", literal(np.asarray(value))) for key, value in arrays.items()]
    )


VIEWS: dict[str, tuple[dict[str, Any], Callable[[jsh.Env, Any], list[str]]]] = {
    "onehot": ({"vision_radius": RADIUS, "use_wounded_stag": True}, show_onehot),
    "individual": ({"view_size": SIDE}, show_individual),
    "team": ({"view_size": SIDE}, show_team),
    "tokens": ({"vision_radius": RADIUS}, show_tokens),
    "board": ({"vision_radius": RADIUS}, show_board),
}
"""For each encoder: the options with which it sees the scene, and how to print what it sees."""


def views(state: jsh.State) -> Iterable[str]:
    for name, (settings, show) in VIEWS.items():
        env = jsh.make(**GAME, observation=name, **settings)
        yield f"## {name}"
        yield "With " + " and ".join(f"`{option}={value}`" for option, value in settings.items()) + "."
        yield from show(env, jax.tree.map(lambda leaf: np.asarray(leaf)[0], env.observe(state)))


def scene_page() -> str:
    state = played_state()
    return page(
        "One scene, five ways",
        "This is `StagHunt-v0` on a 6 x 9 grid with all three agents, after turn 10. Agent 0, facing east,\n"
        "has just attacked: it defeated the hare in front of it and wounded a stag. Agent 1, its teammate,\n"
        "faces west, holds a stag from earlier, and has just punished agent 2, of kind B, which faces north.",
        whole_grid(state),
        "Digits are agents. `W` is wall, `.` floor, `P` a spawn point, `:` sand, `h` a hare, `S` a stag,\n"
        "`s` a wounded stag, `*` an attack beam and `!` a punish beam.",
        f"Below is what each [encoder](observations.md) gives agent 0, set to see {RADIUS} cells each way.",
        *views(state),
    )


# api.md


def api_page() -> str:
    names = surface()

    def rows(is_wanted: Callable[[str], bool]) -> list[tuple[str, str]]:
        return [
            (f"`{name}`", ", ".join(f"`{part}`" for part in names[name])) for name in filter(is_wanted, names)
        ]

    return page(
        "Public names",
        "What is listed here keeps working in every later release, and so do the keys of the tables\n"
        "that these functions return. Anything else that can be imported is private, and may change.\n"
        "A corrected wrong result does not count as a break. What a release has\n"
        "[stored](runs.md#the-format) opens in every later one.",
        "## Python",
        "Arguments after `*` are keywords only.",
        table(("name", "arguments, or members"), rows(lambda name: name.startswith("jaxstaghunt."))),
        "## Commands",
        "`GAME` and `TRAINING` stand for a flag for each of the names under [Vocabulary](#vocabulary).",
        table(("command", "flags"), rows(lambda name: name.startswith("jaxstaghunt "))),
        "## Vocabulary",
        "[Parameters](parameters.md) gives their defaults and ranges.",
        table(("set", "names"), rows(lambda name: not name.startswith("jaxstaghunt"))),
    )


PAGES = {"api.md": api_page, "parameters.md": parameters_page, "scene.md": scene_page}

if __name__ == "__main__":
    for file_name, render in PAGES.items():
        (Path(__file__).parent / file_name).write_text(render(), encoding="utf-8")
