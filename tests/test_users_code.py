"""Each call takes a user's object as it is now, and an object that has not changed compiles nothing again."""

import contextlib
import copy
import dataclasses
import functools
import logging
import pickle
import types

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxstaghunt as jsh
from jaxstaghunt import analysis, custom, mappo, policies
from jaxstaghunt._core import tracing
from jaxstaghunt.acting import turns
from jaxstaghunt.acting.play import play_episodes
from jaxstaghunt.acting.turns import Guest
from jaxstaghunt.env import refresh_versions
from tests.scenes import ATTACK, KEY, NOOP, TURN_LEFT, TURN_RIGHT
from tests.toys import untrained

# One turn, with one hare in reach of both seats. Whoever strikes it, each gets half of 3.
GAME = {
    "map": [".2.", "P.P"],
    "random_agent_spawning": False,
    "max_turns": 1,
    "attack_cost": 0,
    "hare_reward": 3,
}
ENV = jsh.make("StagHunt-Pair-v0", **GAME, vision_radius=1)
SCENARIO = {"name": "hare", "partners": ["still"], "random_return": 0, "best_return": 1.5}
SUITE = {"env": ENV.id, "params": GAME, "scenarios": [SCENARIO]}
BRIEF = {"num_envs": 2, "rollout_length": 1, "total_steps": 2}

now = types.SimpleNamespace()  # What the objects below read.


def prefer(action):
    now.logits = jax.nn.one_hot(action, 9)
    now.table[:] = now.logits
    now.action = action


@pytest.fixture(autouse=True)
def at_first():
    now.table, now.number, now.activation = np.zeros(9, np.float32), 0.0, nn.relu
    prefer(NOOP)


@contextlib.contextmanager
def compilations():
    names = []
    handler, logger = logging.Handler(), logging.getLogger("jax")
    handler.emit = lambda record: names.extend(record.args[:1] if record.msg.startswith("Compiling") else ())
    logger.addHandler(handler)
    try:
        with jax.log_compiles():
            yield names
    finally:
        logger.removeHandler(handler)


def greedy(logits, mask):
    return jnp.argmax(jnp.where(mask, logits, -1e9), axis=-1)


def act(key, observation, action_mask, memory):
    return greedy(now.logits, action_mask), memory


def in_a_loop(carry, _):
    return carry + now.logits, None


class Agent:
    def initial_memory(self, env):
        return 0

    @functools.partial(jax.jit, static_argnums=0)
    def act(self, key, env, state, memory):
        return greedy(now.logits, env.action_mask(state)), memory + 0.5


PLAYERS = {
    "a global": policies.from_observations(act),
    "a jitted function": policies.from_observations(jax.jit(act)),
    "a jitted method": Agent(),
    "an array changed in place": lambda key, env, state: greedy(now.table, env.action_mask(state)),
    "a whole number": lambda key, env, state: jnp.full(2, now.action),
    "the body of a loop": lambda key, env, state: jnp.full(
        2, jax.lax.scan(in_a_loop, jnp.zeros(9), length=2)[0].argmax()
    ),
}


@pytest.mark.parametrize("player", PLAYERS.values(), ids=PLAYERS)
def test_a_player_is_scored_as_it_is_now(player):
    scores = []
    for action in (NOOP, ATTACK, NOOP):
        prefer(action)
        scores.append(analysis.score(player, SUITE, episodes=4)["score"])
    assert scores == [0, 1, 0]


def test_a_table_that_was_seated_earlier_plays_as_its_players_are_now():
    table, actions = policies.seated(["still", PLAYERS["a global"]]), []
    for action in (TURN_LEFT, TURN_RIGHT):
        prefer(action)
        actions.append(policies.rollout(ENV, table).states.last_action[1].tolist())
    assert actions == [[NOOP, TURN_LEFT], [NOOP, TURN_RIGHT]]


@pytest.mark.parametrize("wrap", [lambda act: act, jax.jit], ids=["plain", "jitted"])
def test_twenty_sets_of_weights_compile_once(wrap):
    def agent(weights, temperature):
        return policies.from_observations(
            wrap(lambda key, seen, mask, memory: (greedy(seen @ weights / temperature, mask), memory))
        )

    size, scores = jsh.make(ENV.id, **GAME).observation_spec.shape[0], []
    for number in range(20):
        weights = np.zeros((size, 9), np.float32)
        weights[:, ATTACK if number % 2 else NOOP] = 1
        with compilations() as names:
            scores.append(analysis.score(agent(weights, 1.0 + number), SUITE, episodes=4)["score"])
        assert bool(names) <= (number == 0)
    assert scores == [0, 1] * 10


def test_the_count_of_compilations_sees_one():
    with compilations() as names:
        jax.jit(lambda number: number)(0)
    assert len(names) == 1


def test_a_guests_partner_is_as_it_was_when_the_guest_was_seated():
    def partners_action(guest):
        return guest.step(guest.reset(KEY)[0], NOOP)[0].state.last_action[1]

    prefer(TURN_LEFT)
    first = Guest.seated(ENV, PLAYERS["a global"], 0)
    prefer(TURN_RIGHT)
    second = Guest.seated(ENV, PLAYERS["a global"], 0)
    guests = first, second, copy.deepcopy(second), pickle.loads(pickle.dumps(second))
    assert list(map(partners_action, guests)) == [TURN_LEFT, TURN_RIGHT, TURN_RIGHT, TURN_RIGHT]


@jax.jit
def wage():
    return jnp.float32(now.number)


class Wage(jsh.Rule):
    def after_turn(self, key, env, state, events):
        return env.edit(state, pending_reward=state.pending_reward + wage())


def test_a_rule_acts_as_it_is_now_in_a_new_game_and_in_an_analysis_of_an_old_one():
    old = jsh.make(ENV.id, **GAME, vision_radius=1, rules=[Wage()])
    assert policies.rollout(old, "still").states.last_reward[1].tolist() == [0, 0]
    now.number = 7.0
    assert policies.rollout(old, "still").states.last_reward[1].tolist() == [7, 7]
    with compilations() as names:
        policies.rollout(jsh.make(ENV.id, **GAME, vision_radius=1, rules=[Wage()]), "still")
    assert not names


@dataclasses.dataclass(frozen=True)
class Offset(jsh.Encoder):
    def observe(self, game, state):
        return state.position + now.number

    def spec(self, game):
        return jsh.Spec((2,), jnp.float32, 0, 9)


def test_an_encoder_is_as_it_was_when_its_game_was_made_or_else_refused():
    seen = []
    for now.number in (0.0, 2.0):
        env = jsh.make(ENV.id, **GAME, observation=Offset())
        seen.append(env.reset(KEY)[1].observation[0].tolist())
    assert seen == [[1, 0], [3, 2]]
    state, now.number = env.reset(KEY)[0], 4.0
    with pytest.raises(ValueError, match="your observation no longer computes what it did"):
        env.observe(state)  # Its program would pass for that of the former encoder.
    assert refresh_versions(env).observe(state)[0].tolist() == [5, 4]


class Product(jsh.Rule):
    def after_turn(self, key, env, state, events):
        return env.edit(state, pending_reward=jnp.ones((2, 2)) @ jnp.ones(2) + wage())


@pytest.mark.parametrize("setting", [jax.disable_jit, lambda: jax.default_matmul_precision("highest")])
def test_a_setting_of_jax_is_not_taken_for_a_change_of_the_code(setting):
    env = jsh.make(ENV.id, **GAME, rules=[Product()])
    with setting():
        assert not env.versions["rules[0]"].has_changed()


def test_a_metric_and_a_rule_are_evaluated_as_they_are_now():
    def twice(turn):
        return 2 * now.number

    env, found = jsh.make(ENV.id, **GAME, vision_radius=1, rules=[Wage()]), []
    for now.number in (1.0, 3.0):
        report = analysis.evaluate(env, "still", metrics=[twice], episodes=2)
        found.append((report["mean_return"], report["twice"]))
    assert found == [(1, 2), (3, 6)]


def test_a_game_with_a_rule_of_ones_own_can_be_pickled():
    env = jsh.make(ENV.id, **GAME, rules=[Wage()])
    assert pickle.loads(pickle.dumps(env)).versions == env.versions != {}


class Bent(nn.Module):
    @nn.compact
    def __call__(self, inputs):
        return now.activation(nn.Dense(4)(inputs))


def test_a_network_plays_as_it_was_trained_or_else_is_refused():
    def chances(policy):
        return np.exp(policy.log_probabilities(ENV, ENV.reset(KEY)[0], policy.initial_memory(ENV))[0][0])

    own = {"net_architecture": Bent(), "net_hidden_sizes": (64, 64)}
    first = untrained(ENV, **own).policy
    before, now.activation = chances(first), jnp.zeros_like
    assert (np.ptp(before) > 0, np.ptp(chances(untrained(ENV, **own).policy))) == (True, 0)
    assert np.array_equal(chances(first), before)
    with pytest.raises(ValueError, match="your net_architecture no longer computes what it did"):
        play_episodes(ENV, first, 0, 2)


@dataclasses.dataclass(frozen=True)
class Adding(custom.Learner):
    """It keeps the mean reward, the partner's action, and a number of its own."""

    def initial_weights(self, key, observation_size):
        return jnp.zeros(3)

    def logits(self, weights, observation):
        return jax.nn.one_hot(NOOP, 9) * 100 + now.table[1]

    def update(self, key, weights, batch):
        return jnp.array([batch.reward.mean(), batch.action[0, 0, 1], now.step])


def with_bonus(turn):
    return turn.reward + now.number


def learnt(**options):
    return custom.train(ENV, learner=Adding(), **BRIEF | options).policy.weights.actor[0].tolist()


def test_a_second_run_trains_with_the_reward_the_partner_and_the_learner_as_they_are_now():
    own = {"reward": with_bonus, "partners": {1: PLAYERS["a global"]}}
    now.step = 1.0
    assert learnt(**own) == [0, NOOP, 1]
    with compilations() as names:
        learnt(**own)
    assert not names
    now.number, now.step = 300.0, 2.0
    prefer(TURN_LEFT)
    assert learnt(**own) == [3, TURN_LEFT, 2]  # The unit of reward is a stag's 100.


def out_of_range(key, env, state):
    return jnp.full(2, 99)


def from_nan(key, env, state):
    return jax.random.categorical(key, jnp.log(-jnp.ones((2, 9))))


@pytest.mark.parametrize(
    ("player", "message"),
    [(out_of_range, "not from 0 to 8"), (from_nan, "logits that hold NaN"), (jax.jit(from_nan), "hold NaN")],
)
def test_a_choice_that_is_no_action_is_refused(player, message):
    with pytest.raises(ValueError, match=message):
        analysis.score(player, SUITE, episodes=4)


def test_a_guest_is_told_of_its_partners_impossible_action_and_not_of_its_own():
    def cause(partner, action):
        guest = Guest.seated(ENV, partner, 0)
        return turns.FAULTS[guest.step(guest.reset(KEY)[0], action)[0].fault]

    assert cause(PLAYERS["a global"], 99) is None
    assert "not from 0 to 8" in cause(out_of_range, NOOP)


def test_nan_logits_and_fillers_of_seats_that_are_not_played_do_no_harm():
    def first_only(key, env, state):
        return jax.random.categorical(key, jnp.array([[1e9], [jnp.nan]]) * jax.nn.one_hot(ATTACK, 9))

    states, _ = policies.rollout(ENV, policies.seated([first_only, "still"]))
    assert states.last_reward[1].tolist() == [1.5, 1.5]


def test_a_reward_that_is_nan_in_some_episodes_is_refused():
    class Share(jsh.Rule):
        def after_turn(self, key, env, state, events):
            count = jax.random.bernoulli(key, 0.9)
            return env.edit(state, pending_reward=state.pending_reward + count / count)

    with pytest.raises(ValueError, match="a reward is NaN or infinite"):
        play_episodes(jsh.make(ENV.id, **GAME, rules=[Share()]), policies.player("still"), 0, 64)


@pytest.mark.parametrize(
    ("partner", "logit", "message"),
    [(from_nan, 0, "hold NaN"), ("still", np.nan, "hold NaN"), (out_of_range, 0, "0 to 8")],
)
def test_training_stops_at_a_choice_that_is_no_action(partner, logit, message):
    now.step, now.table[1] = 0.0, logit
    with pytest.raises(FloatingPointError, match=message):
        learnt(partners={1: partner})


def test_a_memory_that_changes_its_shape_is_refused():
    growing = policies.from_observations(lambda key, seen, mask, memory: (mask.argmax(axis=1), seen))
    with pytest.raises(TypeError, match="act must keep its memory as initial_memory made it"):
        policies.rollout(ENV, growing)


def test_a_reward_can_read_a_value_that_an_outer_jit_traces():
    def train(bonus):
        return mappo.learn(ENV, KEY, reward=lambda turn: turn.reward + bonus, minibatches=1, **BRIEF)[1]

    assert jax.eval_shape(train, 1.0)["critic_loss"].shape == (1,)


OPERATIONS = {"add": jnp.add, "subtract": jnp.subtract, "larger": jnp.maximum, "times": jax.jit(jnp.multiply)}
FORMULAS = st.recursive(
    st.sampled_from(["x", "y", 1.0, 2.0]),
    lambda inner: st.tuples(st.sampled_from(list(OPERATIONS)), inner, inner),
    max_leaves=4,
)


def worked_out(formula, x, y):
    if isinstance(formula, tuple):
        return OPERATIONS[formula[0]](*(worked_out(each, x, y) for each in formula[1:]))
    return {"x": x, "y": y}.get(formula, formula) * jnp.float32(1)


@given(FORMULAS, FORMULAS)
@settings(max_examples=40)
def test_formulas_have_one_version_only_if_they_are_the_same_and_a_trace_gives_their_value(one, other):
    x, y = np.float32(3), np.float32(-5)
    first, second = (functools.partial(worked_out, each) for each in (one, other))
    assert (tracing.version("", first, x, y) == tracing.version("", second, x, y)) == (one == other)
    assert tracing.traced(first, x, y)(x, y) == first(x, y)
