"""A user's own encoder, as the manual teaches it."""

import dataclasses

import jax.numpy as jnp
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, mappo
from tests.manual import ROOT, execute, python_blocks
from tests.scenes import Scene

PAGE = ROOT / "docs" / "observations.md"
Compass = execute(PAGE, [block for block in python_blocks(PAGE) if "class Compass" in block])["Compass"]

PICTURE = """
    .1.....2
    ...>..1.
    ....2...
    ^......v
"""


def test_the_compass_points_ahead_and_right_to_the_nearest_of_each_species():
    scene = Scene(PICTURE, observation=Compass(reach=5))
    assert scene.env.observe(scene.state).tolist() == [
        [[-2, -1], [1, 1]],  # Two stags are 3 away: the first in reading order counts.
        [[3, 1], [1, 4]],
        [[-2, 1], [-3, 0]],
    ]


def test_the_compass_shows_nothing_beyond_its_reach_or_off_the_grid():
    scene = Scene(PICTURE, agents=[{"row": None, "col": None}], observation=Compass(reach=4))
    assert scene.env.flatten(scene.env.observe(scene.state)).tolist() == [
        [0, 0, 0, 0],
        [3, 1, 0, 0],
        [-2, 1, -3, 0],
    ]


def test_a_policy_trained_on_the_compass_beats_random_play(training_seed):
    # Attacks cost something, so flailing does not pay: the gain has to come from what the compass shows.
    game = {"map": ["2.....", "......", "....2."], "num_agents": 1, "resource_respawn": "elsewhere"}
    game |= {"max_turns": 20, "site_cooldown": 0, "stag_reward": 0, "attack_cost": 1}
    env = jsh.make(**game, observation=Compass(reach=8))
    run = mappo.train(
        env, seed=training_seed, total_steps=60_000, num_envs=64, rollout_length=16, net_hidden_sizes=[32]
    )
    assert analysis.evaluate(env, run.policy)["hares"] > 3 * analysis.evaluate(env)["hares"] > 0


@dataclasses.dataclass(frozen=True)
class Declaring(Compass):
    declared: jsh.Spec | None = None

    def spec(self, game):
        return self.declared


@pytest.mark.parametrize(
    ("declared", "says"),
    [
        (jsh.Spec((4,), jnp.int32, -4, 4), r"int32\[3, 4\]"),
        (jsh.Spec((3, 2, 2), jnp.int32, -4, 4), r"int32\[3, 3, 2, 2\]"),
        (jsh.Spec((2, 2), jnp.float32, -4, 4), r"float32\[3, 2, 2\]"),
    ],
    ids=["shape", "agent axis", "dtype"],
)
def test_a_spec_that_differs_from_the_observation_is_refused(declared, says):
    with pytest.raises(ValueError, match=rf"Declaring gives int32\[3, 2, 2\], but its spec.* says {says}"):
        jsh.make(observation=Declaring(declared=declared))


def test_an_unhashable_encoder_is_refused():
    with pytest.raises(TypeError, match="Compass must be hashable"):
        jsh.make(observation=Compass(reach=[4]))


def test_options_beside_an_encoder_object_are_refused():
    with pytest.raises(TypeError, match="vision_radius cannot be set on an encoder object"):
        jsh.make(observation=Compass(), vision_radius=2)


def test_a_spec_that_is_no_spec_is_refused():
    with pytest.raises(TypeError, match="must be declared by a Spec"):
        jsh.make(observation=Declaring(declared=(2, 2)))


@dataclasses.dataclass(frozen=True)
class Overhead(Compass):
    rows: int = 7

    def global_state(self, game, state):
        return state.grid

    def global_spec(self, game):
        return jsh.Spec((self.rows, 9), jnp.int32, 0, 3)


def test_a_global_state_of_ones_own_is_checked_and_reaches_the_critic_flattened():
    scene = Scene("^12", observation=Overhead())
    features = scene.env.encoder.global_features(scene.env.game, scene.env.global_state(scene.state))
    assert (features.shape, features[:4].tolist()) == ((63,), [0, 2, 3, 1])
    with pytest.raises(ValueError, match=r"gives int32\[7, 9\], but its global_spec says int32\[6, 9\]"):
        Scene("^12", observation=Overhead(rows=6))
