"""Networks see what a subclass of a built-in encoder gives."""

import dataclasses
import json

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt._core.options import options_of
from jaxstaghunt.custom.learner import CUSTOM
from jaxstaghunt.env import with_encoder
from jaxstaghunt.iqn.learner import IQN
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.mappo.networks import critic_inputs, look
from jaxstaghunt.observations import ENCODERS, Individual, OneHot, Team
from jaxstaghunt.runs.user_code import describe
from jaxstaghunt.training.learner import make_experiment
from jaxstaghunt.training.networks import actor_inputs, view_of
from jaxstaghunt.training.updates import weight_shapes
from tests.runs.test_warm_start import Linear
from tests.scenes import KEY, Scene
from tests.toys import BRIEF, brief_run

SCENE = Scene("^12 .>.", extra={"turn": 7})
CLOCK = jsh.Spec((1,), np.float32, 0, 99)


def clock(game, state):
    return jnp.full((game.num_agents, 1), state.turn, jnp.float32)


class AddsClock:
    """As one more key. An observation that is an array goes under a key too."""

    def observe(self, game, state):
        return self.beside(super().observe(game, state), clock(game, state))

    def spec(self, game):
        return self.beside(super().spec(game), CLOCK)

    def beside(self, usual, added):
        return (usual if isinstance(usual, dict) else {"usual": usual}) | {"z": added}


class Blinds:
    def observe(self, game, state):
        return jax.tree.map(jnp.zeros_like, super().observe(game, state))


class Counts:
    def flatten(self, game, observation):
        return jnp.full_like(super().flatten(game, observation)[..., :2], 5)


class Oversees:
    def global_state(self, game, state):
        return clock(game, state)[0]

    def global_spec(self, game):
        return CLOCK


@dataclasses.dataclass(frozen=True)
class Appended(OneHot):
    def observe(self, game, state):
        return jnp.hstack([super().observe(game, state), clock(game, state)])

    def spec(self, game):
        return jsh.Spec((super().spec(game).size + 1,), np.float32, -1, np.inf)


def extended(built_in, *mixins, **methods):
    return type("Mine", (*mixins, built_in), methods | {"__module__": __name__})()


def inputs(encoder, of_critic=False, **options):
    env = with_encoder(SCENE.env, encoder)
    experiment = make_experiment(MAPPO, env, options)

    def given(state):
        if of_critic:
            return critic_inputs(env, experiment.config, *look(experiment, state, {}, None))
        return actor_inputs(env, experiment.config, view_of(env, experiment.config, state))

    return jax.device_get(jax.jit(given)(SCENE.state))


@pytest.mark.parametrize("built_in", ENCODERS.values())
def test_what_observe_adds_reaches_the_networks_and_the_flat_vector(built_in):
    encoder = extended(built_in, AddsClock)
    given, env = inputs(encoder), with_encoder(SCENE.env, encoder)
    size = sum(spec.size for spec in jax.tree.leaves(env.observation_spec))
    assert (list(given), given["features"].shape[1], given["features"][0, -1]) == (["features"], size, 7)
    assert jax.jit(lambda state: env.flatten(env.compact().observe(state)))(SCENE.state)[0, -1] == 7


@pytest.mark.parametrize("built_in", ENCODERS.values())
def test_what_observe_hides_stays_hidden_and_an_own_flatten_or_global_state_is_used(built_in):
    assert not any(part.any() for part in inputs(extended(built_in, Blinds)).values())
    given = inputs(extended(built_in, Counts, Oversees), of_critic=True)
    del given["identity"]
    assert {name: part[0].tolist() for name, part in given.items() if name != "turn"} == {
        "features": [5, 5],
        "global": [7],
    }


def test_a_subclass_keeps_the_shortcuts_that_still_hold():
    chex.assert_trees_all_equal(inputs(extended(OneHot, Oversees)), inputs(OneHot()))

    def features(self, game, percept):
        return percept["z"]

    given = inputs(extended(Team, AddsClock, features=features))
    assert (given["features"][0].tolist(), given["planes"].ndim) == ([7], 4)


@pytest.mark.parametrize(
    ("encoder", "options", "message"),
    [
        (Appended(), {"net_architecture": "convolutional"}, "needs Appended to define planes"),
        (Appended(), {"net_neighbours": 1}, "Appended has its own features or observation"),
        (extended(OneHot, Blinds, features=OneHot.features), {}, "overrides observe, which networks would"),
        (extended(Individual, Counts, planes=Individual.planes), {}, "overrides flatten, which networks"),
        (OneHot(), {"net_shortcuts": False}, "net_shortcuts has no effect"),
    ],
)
def test_what_would_need_a_shortcut_is_refused(encoder, options, message):
    with pytest.raises(ValueError, match=message):
        inputs(encoder, **options)


def test_iqn_refuses_it_too():
    env = with_encoder(SCENE.env, extended(OneHot, Blinds, features=OneHot.features))
    with pytest.raises(ValueError, match="overrides observe"):
        make_experiment(IQN, env, {})


def test_weights_for_the_built_in_inputs_cannot_look_past_a_subclass():
    env, policy = brief_run().env, brief_run().policy
    with pytest.raises(ValueError, match="change the layout"):
        policy.seeing_through(env, dataclasses.replace(extended(OneHot, Blinds), vision_radius=1))


def test_with_net_shortcuts_the_inputs_are_those_of_the_built_in():
    options = {"of_critic": True, "net_neighbours": 1}
    twin = inputs(extended(Team, Counts), net_shortcuts=True, **options)
    chex.assert_trees_all_equal(twin, inputs(Team(), **options))


def test_a_run_from_before_the_option_plays_with_the_inputs_that_it_had(tmp_path):
    # Such a run's networks saw the built-in inputs, so only its record differs from a built-in run's.
    encoder, env = Appended(vision_radius=1), brief_run().env
    mappo.train(env, out=tmp_path, **BRIEF)
    record = json.loads((tmp_path / "run.json").read_text())
    record["params"] = {
        name: value for name, value in record["params"].items() if name not in options_of(OneHot)
    }
    record["params"]["observation"] = describe(encoder)
    del record["hyperparameters"]["net_shortcuts"]
    record.pop("computes", None)
    (tmp_path / "run.json").write_text(json.dumps(record))
    runs, state = (jsh.load(tmp_path, observation=encoder), brief_run()), env.reset(KEY)[0]
    old, built_in = (
        run.policy.log_probabilities(run.env, state, run.policy.initial_memory(run.env))[0] for run in runs
    )
    assert runs[0].env.encoder == encoder
    np.testing.assert_allclose(old, built_in, atol=1e-6)


def test_a_users_learner_gets_the_added_key_unless_it_was_trained_without():
    def size(env, **options):
        return weight_shapes(make_experiment(CUSTOM, env, options | {"learner": Linear()})).actor.shape[1]

    usual, mine = (jsh.make(observation=each) for each in (Individual(), extended(Individual, AddsClock)))
    assert (size(usual), size(mine), size(mine, net_shortcuts=True)) == (28, 29, 28)
