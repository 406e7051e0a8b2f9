"""The soak's checks hold in play, and each of them can fail."""

import jax
import jax.numpy as jnp
import pytest

from benchmarks.invariants import invariants
from jaxstaghunt.game import cells
from jaxstaghunt.game.constants import FLOOR, STAG, WALL
from tests.scenes import ATTACK, NOOP, PUNISH, Scene, freezing

check = jax.jit(invariants)


def turn():
    scene = Scene(">21. ^..2", traits=[{}, {"can_hunt": False}], num_agents_to_spawn=2)
    before = scene.state
    scene.play(ATTACK, NOOP)
    return scene.env.game, before, scene.state, scene.timestep.events


def turn_with_freezing():
    scene = freezing(">^^", agents=[{}, {}, {"frozen": 3}], num_agents_to_spawn=3)
    before = scene.state
    scene.play(PUNISH)
    return scene.env.game, before, scene.state, scene.timestep.events


def changed(tree, name, index, value):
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
    "every share is paid": ("after", "pending_reward", 1, 0),
    "the absent get nothing": ("after", "last_reward", 2, 1),
}
OF_FREEZING = {
    "a hit to 0 health freezes for its time": ("after", "frozen_for", 1, 2),
    "nobody leaves where punishment freezes": ("after", "frozen_for", 2, 0),
    "the frozen get no share": ("events", "shares", (0, 2), 1),
    "a beam has no more victims than it may": ("events", "punished", (0, 2), True),
}
FAULTS |= OF_FREEZING


@pytest.mark.parametrize("play", [turn, turn_with_freezing])
def test_all_hold_in_a_true_turn(play):
    holds = check(*play())
    assert (holds.keys(), jnp.stack(list(holds.values())).all()) == (FAULTS.keys(), True)


@pytest.mark.parametrize("name", FAULTS)
def test_each_catches_its_fault(name):
    (game, *parts), (part, *fault) = turn_with_freezing() if name in OF_FREEZING else turn(), FAULTS[name]
    parts = dict(zip(("before", "after", "events"), parts, strict=True))
    assert not check(game, **parts | {part: changed(parts[part], *fault)})[name]
