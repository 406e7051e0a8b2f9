"""The soak's checks hold in play, and each of them can fail."""

import jax
import jax.numpy as jnp
import pytest

from benchmarks.invariants import invariants
from jaxstaghunt.game import cells
from jaxstaghunt.game.constants import FLOOR, STAG, WALL
from tests.scenes import ATTACK, NOOP, PUNISH, Scene, among_rules, freezing

check = jax.jit(invariants)


def turn():
    scene = Scene(">21. ^..2", traits=[{}, {"can_hunt": False}], num_agents_to_spawn=2)
    before = scene.state
    scene.play(ATTACK, NOOP)
    return scene.env, before, scene.state, scene.timestep.events


def turn_with_freezing():
    scene = freezing(">^^", agents=[{}, {}, {"frozen": 3}], num_agents_to_spawn=3)
    before = scene.state
    scene.play(PUNISH)
    return scene.env, before, scene.state, scene.timestep.events


def turn_with_rules():
    """Agent 0 takes a hare and pays agent 1, while agent 2 waits."""
    scene = among_rules(">2. ^..", waiting=[2], num_agents_to_spawn=3)
    before = scene.state
    scene.play(scene.env.action(ATTACK, Gifts=1))
    return scene.env, before, scene.state, scene.timestep.events


def changed(tree, name, index, value):
    if name in ("choices", "current_round"):
        parts = getattr(tree, name)
        return tree.replace(
            **{name: parts | {index: value} if name == "choices" else parts._replace(**{index: value})}
        )
    return tree.replace(**{name: getattr(tree, name).at[index].set(value)})


FAULTS = {
    "walls stay": ("after", "words", 3, WALL),
    "stags are conserved": ("after", "words", 3, STAG),
    "hares are conserved": ("after", "words", 12, FLOOR),
    "only living prey is wounded": ("after", "words", 2, cells.pack(STAG, 2)),
    "the clock runs to the end": ("after", "turn", (), 2),
    "the roster stays": ("after", "spawned", 2, True),
    "no two share a cell": ("after", "cell", 1, 0),
    "agents stand on floor": ("after", "cell", 0, 2),
    "a step is one cell": ("after", "cell", 1, 11),
    "only punishment takes health": ("after", "health", 1, 4),
    "only allowed actions are performed": ("before", "attack_cooldown", 0, 1),
    "only hunters harm stags": ("events", "stag_hits", 1, 1),
    "nobody returns early": ("before", "health", 1, 0),
    "a prize is shared out whole": ("events", "hares", 0, 2),
    "every share and gift is paid, and nothing more": ("after", "pending_reward", 1, 0),
    "the absent get nothing": ("after", "last_reward", 2, 1),
}
OF_FREEZING = {
    "a hit to 0 health freezes for its time": ("after", "frozen_for", 1, 2),
    "nobody leaves where punishment freezes": ("after", "frozen_for", 2, 0),
    "the frozen get no share": ("events", "shares", (0, 2), 1),
    "a beam has no more victims than it may": ("events", "punished", (0, 2), True),
}
OF_RULES = {
    "only allowed choices are made": ("after", "choices", "Gifts", jnp.array([2, 0, 0])),
    "one who waits is off the grid, and not removed": ("after", "turns_away", 2, 1),
    "one who waits has no part in a hunt": ("events", "shares", (0, 2), 1),
    "who waits changes only with the round": ("after", "current_round", "waiting", jnp.zeros(3, bool)),
    "a round starts afresh": ("after", "current_round", "number", jnp.int32(1)),
}
FAULTS |= OF_FREEZING | OF_RULES


@pytest.mark.parametrize("play", [turn, turn_with_freezing, turn_with_rules])
def test_all_hold_in_a_true_turn(play):
    holds = check(*play())
    assert (holds.keys(), jnp.stack(list(holds.values())).all()) == (FAULTS.keys(), True)


@pytest.mark.parametrize("name", FAULTS)
def test_each_catches_its_fault(name):
    play = turn_with_freezing if name in OF_FREEZING else turn_with_rules if name in OF_RULES else turn
    (env, *parts), (part, *fault) = play(), FAULTS[name]
    parts = dict(zip(("before", "after", "events"), parts, strict=True))
    assert not check(env, **parts | {part: changed(parts[part], *fault)})[name]
