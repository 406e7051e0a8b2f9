import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt._core.options import is_swept, options_of
from jaxstaghunt.env import make_timestep
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations.onehot import OneHot
from tests.scenes import ATTACK, HEIGHT, KEY, WIDTH, Scene, blind, pick

# Every size differs from every other, so that a swapped axis cannot pass.
PARAMS = {
    "height": HEIGHT,
    "width": WIDTH,
    "agent_config": [{}] * 3,
    "resource_density": 0.5,
    "agent_health": 1,
    "max_turns": 8,
}
ENVS, TURNS, AGENTS = 5, 10, 3
SWEPT = [name for name, field in options_of(Game).items() if is_swept(field) and name != "agent_config"]


def test_vmap_and_scan_agree_with_a_plain_loop():
    env = jsh.make(**PARAMS)
    keys = jax.random.split(KEY, (ENVS, 1 + TURNS))
    actions = jax.random.randint(KEY, (ENVS, TURNS, AGENTS), 0, 9)

    def episode(keys, actions):
        start, _ = env.reset(keys[0])
        return jax.lax.scan(lambda state, x: env.step(x[0], state, x[1]), start, (keys[1:], actions))

    states, timesteps = jax.jit(jax.vmap(episode))(keys, actions)
    for index in range(ENVS):
        state, _ = env.reset(keys[index, 0])
        for turn in range(TURNS):
            state, timestep = env.step(keys[index, 1 + turn], state, actions[index, turn])
            chex.assert_trees_all_equal(timestep, pick(timesteps, (index, turn)), strict=True)
        chex.assert_trees_all_equal(state, pick(states, index), strict=True)
    assert np.any(timesteps.reward)


def test_the_end_is_a_truncation_and_step_never_resets():
    scene = Scene(">2", max_turns=3)
    flags = [(bool(scene.play().timestep.truncated), bool(scene.timestep.terminated)) for _ in range(5)]
    assert flags == [(False, False), (False, False), (True, False), (True, False), (True, False)]
    assert (scene.state.turn, scene.picture) == (5, ">2")


def test_observe_gives_the_timesteps_observation():
    scene = Scene(">12<")
    state, timestep = scene.env.step(KEY, scene.state, [ATTACK, 0, 0])
    np.testing.assert_array_equal(scene.env.observe(state), timestep.observation)


@pytest.mark.filterwarnings("ignore:.* has no effect")
def test_swept_parameters_never_recompile(monkeypatch):
    traces = []
    monkeypatch.setattr(
        "jaxstaghunt.env.make_timestep", lambda *args: traces.append(None) or make_timestep(*args)
    )

    class Counting(OneHot):
        """No other test has compiled a game with this encoder."""

    def play(env):
        state, _ = env.reset(KEY)
        env.step(KEY, env.step(KEY, state, [0, 0, 0])[0], np.zeros(3, np.uint8))
        env.step(KEY, env.from_dict(env.to_dict(state)), jnp.zeros(3, int))

    env, wider = (jsh.make(observation=Counting(), beam_length=length) for length in (3, 4))
    remade = jsh.make(observation=Counting(), **dict.fromkeys(SWEPT, 1))
    play(env)
    assert len(traces) == 2  # reset and step
    for name in SWEPT:
        for one in (1, 1.0, np.float64(1), jnp.int32(1)):
            play(env.replace(**{name: one}))
    play(remade)
    play(env.replace(agent_config=[{"stag_reward": 4}, {"exclusive_reward": True}, {"kind": "B"}]))
    assert len(traces) == 2
    jax.eval_shape(lambda: wider.step(KEY, wider.reset(KEY)[0], [0, 0, 0]))
    assert len(traces) == 4


def test_the_swept_parameters_are_those_promised():
    assert set(SWEPT) == {
        "wall_density", "resource_density", "stag_probability", "stag_reward", "hare_reward", "stag_health",
        "hare_health", "health_regeneration_rate", "heal_delay", "stag_regeneration_cooldown",
        "site_cooldown", "hare_regeneration_cooldown", "agent_health", "respawn_lag", "attack_cooldown",
        "attack_cost", "beam_cooldown", "punish_cost", "reward_sharing_radius", "max_turns",
        "freeze_duration", "patch_radius", "patch_distance",
    }  # fmt: skip


def test_vmap_over_a_swept_value_reaches_only_agents_without_their_own():
    scene = Scene(">2^", traits=[{}, {"hare_reward": 10}])

    def shares(value):
        return (
            blind(scene.env)
            .replace(hare_reward=value)
            .step(KEY, scene.state, [ATTACK, 0, 0])[1]
            .events.shares[0]
        )

    assert jax.vmap(shares)(jnp.array([2, 4])).tolist() == [[1, 5, 0], [2, 5, 0]]


def test_vmap_over_a_trait():
    scene = Scene(">1", stag_health=1)

    def reward(can_hunt):
        env = scene.env.replace(agent_config=[{"can_hunt": can_hunt, "stag_reward": 7.0 * can_hunt}, {}, {}])
        return blind(env).step(KEY, scene.state, [ATTACK, 0, 0])[1].reward[0]

    assert jax.vmap(reward)(jnp.array([False, True])).tolist() == [0, 7]


def test_a_traced_value_out_of_range_is_clipped():
    health = jax.vmap(lambda value: jsh.make().replace(stag_health=value).game.stag_health)
    assert health(jnp.array([0, 7, 1000])).tolist() == [1, 7, 255]
    with pytest.raises(TypeError, match="stag_health must be a whole number"):
        health(jnp.array([1.5]))
    with pytest.raises(TypeError, match="height is not swept"):
        jax.vmap(lambda value: jsh.make(height=value))(jnp.array([9]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stag_probability": 2}, "stag_probability must be"),
        ({"stag_rewrd": 2}, "did you mean 'stag_reward'"),
        ({"height": 9}, "height is not a swept parameter"),
        ({"vision_radius": 2}, "vision_radius is not a swept parameter"),
        ({"agent_config": [{}, {}, {}]}, "must keep the kinds"),
    ],
)
def test_replace_checks(changes, message):
    with pytest.raises(ValueError, match=message):
        jsh.make().replace(**changes)


@pytest.mark.parametrize(
    ("actions", "order", "message"),
    [
        ([0, 0], None, r"actions must have shape \(3,\)"),
        (0, None, r"actions must have shape \(3,\)"),
        ([0.0, 1.0, 2.0], None, "actions must be integers"),
        ([True] * 3, None, "actions must be integers"),
        ([0, 0, 0], [0, 1], "order must have shape"),
        ([0, 0, 0], [0, 1, 1], "order must list each agent"),
        ([0, 0, 0], [1, 2, 3], "order must list each agent"),
    ],
)
def test_bad_actions_and_orders_are_named(actions, order, message):
    scene = Scene("^")
    with pytest.raises((ValueError, TypeError), match=message):
        scene.env.step(KEY, scene.state, actions, order=order)


def test_order_may_be_traced():
    scene = Scene(">2<")
    hares = jax.vmap(
        lambda order: blind(scene.env).step(KEY, scene.state, [ATTACK] * 3, order)[1].events.hares
    )
    assert hares(jnp.array([[0, 1, 2], [2, 1, 0]])).tolist() == [[1, 0, 0], [0, 1, 0]]


def test_a_state_of_another_game_is_refused():
    state = Scene("^").state
    with pytest.raises(ValueError, match="the state has a 7 x 9 grid and 3 agents"):
        jsh.make(height=9, width=7).step(KEY, state, [0, 0, 0])


def test_an_old_style_key_gives_the_same_episode():
    env = jsh.make(**PARAMS)
    chex.assert_trees_all_equal(env.reset(jax.random.PRNGKey(3)), env.reset(jax.random.key(3)))


def test_accessors():
    state = Scene(".1W >2. <..", agents=[{"hares": 4}]).play(ATTACK).state
    assert state.grid[:2, :3].tolist() == [[0, 2, 1], [0, 0, 0]]
    assert np.argwhere(state.damage).tolist() == [[0, 1]]
    assert np.argwhere(state.sand).tolist() == [[1, 1]]
    assert np.argwhere(state.attack_beams).tolist() == [
        [0, 0],
        [0, 1],
        [1, 1],
        [1, 2],
        [2, 0],
        [2, 1],
        [2, 2],
    ]
    assert not state.punish_beams.any()
    assert state.position.tolist() == [[1, 0], [2, 0], [-1, -1]]
    assert (state.facing[:2].tolist(), state.hares.tolist(), state.ready.tolist()) == (
        [1, 3],
        [5, 0, 0],
        [1, 0, 0],
    )


@pytest.mark.parametrize("action", [np.int64(2**32 + 7), np.int64(7 - 2**32), np.uint64(2**63 + 7)])
def test_a_64_bit_number_does_not_wrap_round_to_an_action(action):
    scene = Scene("^^^")
    _, timestep = scene.env.step(KEY, scene.state, np.full(3, action))
    assert timestep.events.unknown_action.all()
