"""Write the pages that come from options and docstrings. Run it as `python -m docs.generate`."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxstaghunt as jsh
from docs.markup import literal, page, table
from docs.reference import api_page
from jaxstaghunt._core.descriptions import Fields, allowed
from jaxstaghunt._core.options import is_swept, options_of
from jaxstaghunt.custom.learner import CUSTOM
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.roster import RosterEntry
from jaxstaghunt.iqn.learner import IQN
from jaxstaghunt.mappo.config import PRESETS
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.observations import ENCODERS
from jaxstaghunt.runs.help import own_options
from jaxstaghunt.runs.record import Saving
from jaxstaghunt.training.networks import NetworkOptions
from jaxstaghunt.training.setup import Setup


def picture(cells: Any) -> str:
    """A two-dimensional array as aligned text."""
    rows = [[str(cell) for cell in row] for row in cells]
    width = max(len(cell) for row in rows for cell in row)
    gap = "  " if width > 1 else " "
    return "\n".join(["```text", *(gap.join(cell.rjust(width) for cell in row) for row in rows), "```"])


# parameters.md


def options_table(fields: Fields) -> str:
    rows = [
        (
            f"`{name}`",
            with_code(field.metadata["unset"]) or literal(field.default),
            with_code(allowed(field.metadata["check"], literal)),
            "yes" if is_swept(field) else "no",
            with_code(as_sentence(field.metadata["help"])),
        )
        for name, field in fields.items()
    ]
    return table(("name", "default", "range", "swept", "meaning"), rows)


def as_sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def with_code(words: str) -> str:
    """Put backticks round the names of options and classes, and round a number that stands alone."""
    return re.sub(r"`.*?`|\b[a-z]+(?:[_.]\w+)+|^[\d.]+$", lambda found: f"`{found[0].strip('`')}`", words)


def presets_table() -> str:
    fields = MAPPO.options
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
    for name, encoder in ENCODERS.items():
        yield f"### {name}"
        yield options_table(options_of(encoder))


def parameters_page() -> str:
    return page(
        "Parameters",
        "This page lists every option of the game and of training. `help(jsh.make)` and `help(mappo.train)`\n"
        "show the same lists. On the command line each option is a flag, with hyphens for underscores.",
        "Ranges include both ends. Changing a *swept* value causes no new compilation, and the value may be\n"
        "traced under `jit` or `vmap`.",
        "## The game",
        "These are keywords of [`jsh.make`](api.md#jshmake), and [The game](rules.md) explains them. A\n"
        "*resource* is a stag or a hare. An environment's id sets the roster, and may change other defaults.",
        options_table(options_of(Game)),
        "`jsh.make` also takes `rules`, a list of [added rules](api.md#jaxstaghuntrules).",
        "## Roster keys",
        "These are the keys of each dict in `agent_config`. All are optional.",
        options_table(options_of(RosterEntry)),
        "## Encoder options",
        "The keyword `observation` of `jsh.make` chooses an encoder. Its options are keywords too.",
        *encoder_tables(),
        "## Training",
        "These are keywords of every learner's [`train`](api.md#mappotrain), `learn` and `sweep`.",
        options_table(options_of(Setup)),
        "## Networks",
        "MAPPO and IQN both take these.",
        options_table(options_of(NetworkOptions)),
        "## MAPPO",
        options_table(own_options(MAPPO)),
        "## IQN",
        options_table(own_options(IQN)),
        "## Your own learner",
        "[`custom.train`](api.md#customtrain) takes these. The last three need a learner with\n"
        "`prepared_inputs`.",
        options_table(own_options(CUSTOM)),
        "## Presets",
        "The option `preset` changes these defaults of MAPPO. An empty cell keeps the usual default, and an\n"
        "option that you give overrides the preset.",
        presets_table(),
        "## Saving",
        "`train` and `sweep` take these too. They need a folder, `out`.",
        options_table(options_of(Saving)),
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


PAGES = {"api.md": api_page, "parameters.md": parameters_page, "scene.md": scene_page}

if __name__ == "__main__":
    for file_name, render in PAGES.items():
        (Path(__file__).parent / file_name).write_text(render(), encoding="utf-8")
