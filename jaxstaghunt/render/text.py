"""A state as text, two characters to a cell."""

import string

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxstaghunt import channels
from jaxstaghunt._core.options import Integer
from jaxstaghunt._core.tracing import jit
from jaxstaghunt.env import Env, check_state
from jaxstaghunt.game.constants import HARE, STAG, WALL
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State
from jaxstaghunt.rule import name_of

ARROWS, FROZEN, UNKNOWN = "^>v<", "#", "?"
LEGEND = "St stag  Ha hare  S! H! wounded  ** attack  xx punishment  :: sand  ## wall"


def as_text(env: Env, state: State, *, viewer: int | None = None, fog: bool = True) -> str:
    """Write a state as text, with two characters for each cell.

    Args:
        env: The environment.
        state: One state of the game.
        viewer: The id of an agent to mark with `@`.
        fog: Hide what the `viewer` cannot know.

    Returns:
        The grid, the turn, and a line for each agent. Last comes what any rules tell the viewer, and what it
        may choose.
    """
    viewer = None if viewer is None else checked_agent(env, "viewer", viewer)
    is_fogged = viewer is not None and fog
    state = jax.device_get(check_state(env.game, state))
    grid, is_wounded = np.asarray(state.grid), np.asarray(state.damage) > 0
    things = {
        "##": grid == WALL,
        "S!": (grid == STAG) & is_wounded,
        "H!": (grid == HARE) & is_wounded,
        "St": grid == STAG,
        "Ha": grid == HARE,
        "xx": state.punish_beams,
        "**": state.attack_beams,
        "::": state.sand,
    }
    marks = np.select(list(map(np.asarray, things.values())), list(things), ". ")
    labels = agent_labels(env.game)
    for agent, (row, col) in enumerate(np.asarray(state.position)):
        if state.active[agent]:
            hidden = hidden_identity(env) if is_fogged and agent != viewer else ()
            kind = "@" if agent == viewer else UNKNOWN if "kind" in hidden else labels[agent][0]
            facing = UNKNOWN if "facing" in hidden else ARROWS[state.facing[agent]]
            marks[row, col] = kind + (FROZEN if state.frozen[agent] else facing)
    listed, length = np.flatnonzero(state.spawned).tolist(), str(state.length)
    if is_fogged:
        marks = np.where(env.encoder.field_of_view(env.game, state)[viewer], marks, "  ")
        listed = [agent for agent in listed if agent == viewer]
        length = f"at most {env.game.max_turns}" if env.game.random_max_turns or env.rules else length
    codes, told, masks = jax.device_get(_of_rules(env, state)) if env.rules else ({}, None, np.zeros(0))
    lines = [_status(state, agent, labels[agent]) + _badge_words(codes, agent) for agent in listed]
    if viewer is not None and env.channels:
        lines += channels.in_words(env, viewer, np.zeros(0) if told is None else told[viewer], masks[viewer])
    clock = f"turn {state.turn} of {length}" + (f", round {state.round + 1}" if state.current_round else "")
    return "\n".join([*map("".join, marks), clock, *lines])


def badges(env: Env, state: State) -> dict[str, Int[Array, "N"]]:
    """The ASCII code of each rule's mark on each agent, for the rules that have marks."""
    found = {name_of(rule): rule.badges(env, state) for rule in env.rules}
    return {name: jnp.clip(codes, 0, 127) for name, codes in found.items() if codes is not None}


@jit
def _of_rules(env: Env, state: State) -> tuple:
    return badges(env, state), channels.told(env, state), env.action_mask(state)


def _badge_words(codes: dict[str, np.ndarray], agent: int) -> str:
    marks = {name: chr(each[agent]) for name, each in codes.items()}
    return "".join(f", {name} {mark}" for name, mark in marks.items() if mark.isprintable())


def hidden_identity(env: Env) -> tuple[str, ...]:
    """Which of `id`, `kind` and `facing` the encoder hides of other agents."""
    return getattr(env.encoder, "hidden_identity", ())


def checked_agent(env: Env, name: str, agent: int) -> int:
    """Check that the option `name` is an agent's id."""
    return Integer(0, env.num_agents - 1)(name, agent)


def agent_labels(game: Game) -> tuple[str, ...]:
    """Label each agent with its kind's initial and its id, or A, B and so on if initials are ambiguous."""
    roster = game.agent_config
    letters = [name[0].upper() for name in roster.kind_names]
    if len(set(letters) & set(string.ascii_uppercase)) < len(letters):
        letters = [string.ascii_uppercase[kind % 26] for kind in range(len(letters))]
    return tuple(f"{letters[kind]}{agent}" for agent, kind in enumerate(roster.kind_ids))


def _status(state: State, agent: int, label: str) -> str:
    away = "waiting" if state.waiting[agent] else "removed"
    health = f"health {state.health[agent]}" if state.active[agent] else away
    health = f"frozen for {state.frozen[agent]}" if state.frozen[agent] else health
    return f"{label}: {health}, stags {state.stags[agent]}, hares {state.hares[agent]}"
