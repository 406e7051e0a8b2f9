"""What every encoder promises, checked through crowded random play with removals."""

import chex
import jax
import numpy as np
import pytest

import jaxstaghunt as jsh
from tests.scenes import ATTACK, KEY, Scene, random_play

CROWDED = {
    "height": 6,
    "width": 8,
    "agent_config": [{"kind": kind} for kind in "ABACB"],
    "num_agents_to_spawn": 4,
    "agent_health": 2,
    "resource_density": 0.3,
}
VARIANTS = [
    {"vision_radius": 1},
    {"vision_radius": 1, "rotate_view": True, "use_wounded_stag": True, "embedding_size": 1},
    {"vision_radius": 1, "hidden_identity": ["id", "kind", "facing"]},
]


@pytest.fixture(scope="module", params=VARIANTS, ids=str)
def played(request):
    env = jsh.make(**CROWDED, **request.param)
    episodes = jax.vmap(random_play, (None, 0, None))(env, jax.random.split(KEY, 40), 50)
    states, timesteps = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), episodes)
    assert timesteps.events.removed.any()
    return env, states, timesteps


def assert_within(spec, values):
    assert (values.shape[values.ndim - len(spec.shape) :], values.dtype) == (spec.shape, spec.dtype)
    assert ((spec.low <= values) & (values <= spec.high)).all()


def test_values_keep_to_their_specs(played):
    env, states, timesteps = played
    jax.tree.map(assert_within, env.observation_spec, timesteps.observation)
    jax.tree.map(assert_within, env.global_state_spec, jax.vmap(env.global_state)(states))
    assert env.flatten(timesteps.observation).shape == (2000, 5, env.observation_spec.size)


def classes(rows):
    """For each row, the index of the first that equals it."""
    first = {}
    return [
        first.setdefault(row.tobytes(), index) for index, row in enumerate(np.concatenate(np.asarray(rows)))
    ]


@pytest.mark.parametrize("turn_view", [False, True])
def test_the_networks_input_tells_apart_just_what_the_observation_does(played, turn_view):
    env, states, timesteps = played
    percepts = jax.jit(jax.vmap(lambda state: env.encoder.perceive(env.game, state, turn_view)))(states)
    expected = classes(env.flatten(timesteps.observation))
    assert classes(env.encoder.features(env.game, percepts)) == expected
    assert 1000 < len(set(expected)) < timesteps.active.sum()


def test_the_global_state_holds_the_grid_and_the_agents_but_not_the_turn():
    scene = Scene("W12 .>v", agents=[{}, {"health": 2}]).play(ATTACK)
    seen = scene.env.global_state(scene.state)
    assert (seen["grid"].shape, seen["grid"][0, :3].tolist(), seen["damage"][0, :3].tolist()) == (
        (7, 9),
        [1, 2, 0],
        [0, 1, 0],
    )
    assert {name: seen[name].tolist() for name in seen.keys() - {"grid", "damage"}} == {
        "position": [[1, 1], [1, 2], [-1, -1]],
        "facing": [1, 2, 0],
        "health": [5, 2, 0],
        "attack_cooldown": [1, 0, 0],
        "beam_cooldown": [0, 0, 0],
        "turns_away": [0, 0, 0],
        "pending_reward": [0, 1.5, 0],
        "spawned": [True, True, False],
    }
    chex.assert_trees_all_equal(
        seen, scene.env.global_state(scene.env.from_dict(scene.snapshot | {"turn": 30}))
    )
