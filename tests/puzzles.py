"""Tiny games whose values and best play are known, for any learner."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

import jaxstaghunt as jsh
from tests.scenes import KEY, NOOP, PUNISH, TURN_LEFT


@dataclasses.dataclass(frozen=True)
class Blind(jsh.Encoder):
    """Every state looks the same."""

    def observe(self, game, state):
        return jnp.ones((game.num_agents, 1))

    def spec(self, game):
        return jsh.Spec((1,), np.float32, 1, 1)


def one_hare():
    """One turn, with a hare ahead."""
    game = {"map": ["2", "P"], "num_agents": 1, "random_agent_spawning": False, "stag_reward": 0}
    return jsh.make(max_turns=1, observation=Blind(), **game)


@dataclasses.dataclass(frozen=True)
class Glimpse(jsh.Encoder):
    """The turn, and at turn 0 alone the species in the corner. Nothing off the grid."""

    shows_turn = True

    def observe(self, game, state):
        glimpse = jax.nn.one_hot(state.grid[0, 0] - 2, 2) * (state.turn == 0)
        return jnp.concatenate([glimpse, jax.nn.one_hot(state.turn, 4)]) * state.active[:, None]

    def spec(self, game):
        return jsh.Spec((6,), np.float32, 0, 1)


@dataclasses.dataclass(frozen=True)
class Clock(Glimpse):
    """The turn alone."""

    def observe(self, game, state):
        return super().observe(game, state).at[:, :2].set(0)


def corridor(respawn_lag, **changes):
    """Four turns. Agent 0 can only turn left or wait, and one punishment by agent 1 removes it."""
    disabled = [action.name for action in jsh.Action if action not in (NOOP, TURN_LEFT, PUNISH)]
    game = {"map": ["a", "P", "P"], "num_agents": 2, "random_agent_spawning": False, "max_turns": 4}
    game |= {"agent_health": 1, "respawn_lag": respawn_lag, "beam_radius": 0, "beam_length": 1}
    game |= {"disabled_actions": disabled, "stag_reward": 1, "hare_reward": 1, "observation": Glimpse()}
    return jsh.make(**game | changes)


def punish_in_turn_2(key, env, state):
    return jnp.full(2, PUNISH * (state.turn == 1))


def is_right(state):
    return state.is_over & ((state.last_action == TURN_LEFT) == (state.grid[0, 0] == 2))


def paid_if_right(turn):
    return is_right(turn.state)


def answers(env, policy):
    """In each of many corridors: whether agent 0 was right, and the turns after which it was on the grid."""

    def episode(key):
        def turn(carry, keys):
            actions, memory = policy.act(keys[0], env, *carry)
            state, timestep = env.step(keys[1], carry[0], actions, jnp.array([1, 0]))
            return (state, memory), timestep.active[0]

        reset_key, key = jax.random.split(key)
        (state, _), active = jax.lax.scan(
            turn, (env.reset(reset_key)[0], policy.initial_memory(env)), jax.random.split(key, (4, 2))
        )
        return is_right(state)[0], active

    return jax.jit(jax.vmap(episode))(jax.random.split(KEY, 2000))


def punish_a_turn_left(key, env, state):
    return jnp.full(2, PUNISH * ((state.turn == 1) & (state.last_action[0] == TURN_LEFT)))


def paid_for_being_away(turn):
    return 8 * (turn.state.is_over & ~turn.state.active) - 0.5 * (turn.state.last_action == TURN_LEFT) * (
        turn.state.turn == 1
    )
