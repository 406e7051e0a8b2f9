"""One turn of a lineup, the faults that make it meaningless, and the game as one outside player meets it.

Training, the analyses and the adapters all play through `take_turn`. Their stored results rest on different
schedules of keys, so it is given its randomness.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxstaghunt._core.dice import Dice, dice_of
from jaxstaghunt._core.options import Integer
from jaxstaghunt._core.tracing import NAN_CHOICE, jit
from jaxstaghunt.acting.agents import FREE, RestartingAgents, has_python, without_python
from jaxstaghunt.acting.interface import Actions, Policy, PolicyLike, as_policy, traced_for, without_partners
from jaxstaghunt.acting.lineup import OPEN, Lineup, Memories, draw_seats
from jaxstaghunt.env import (
    Env,
    TimeStep,
    Transition,
    first_state,
    make_timestep,
    refresh_versions,
    transition,
)
from jaxstaghunt.game.state import Events, State, no_events

# A compiled program cannot raise, so it keeps a place in this list for the host.
FAULTS = (
    None,
    "a policy chose among logits that hold NaN, or by a script's chance that is not from 0 to 1; "
    "check its weights, and what it divides by",
    "a policy chose an action that is not from 0 to 8, or below num_actions where rules add choices, "
    "for an agent that could act",
    "a reward is NaN or infinite; check what your rules pay, and any parameter that is traced",
    "the devices' weights have come apart; your update must add up its gradients with custom.total",
)
APART = len(FAULTS) - 1


def take_turn(
    env: Env,
    lineup: Lineup,
    keys: Sequence[PRNGKeyArray],
    dice: Dice,
    state: State,
    memories: Memories,
    given: Actions,
) -> tuple[Transition, Memories]:
    """Play one turn. Each policy of the lineup takes one of the `keys`, and the game rolls the `dice`.

    The open seats take the `given` actions.
    """
    actions, memories = lineup.choose(keys, env, state, memories, given)
    return transition(env, dice, state, actions), memories


def fault_in(turn: Transition, checked: Bool[Array, "N"] | bool = True) -> Int[Array, ""]:
    """Return the place in `FAULTS` of the first that applies. Only the `checked` seats' actions count."""
    is_unknown = turn.events.unknown_action & checked
    applies = [
        jnp.any(is_unknown & (turn.actions == NAN_CHOICE)),
        jnp.any(is_unknown),
        ~jnp.isfinite(turn.after.last_reward + turn.after.pending_reward).all(),
    ]
    return jnp.select(applies, [jnp.int32(place + 1) for place in range(len(applies))])


def refuse_faults(faults: Int[np.ndarray, "*episodes"]) -> None:
    if np.any(faults):
        raise ValueError(FAULTS[np.max(faults)])


class GuestState(NamedTuple):
    """A guest's episode in progress."""

    key: PRNGKeyArray
    state: State
    memories: Memories
    fault: Int[Array, ""]  # Of the last turn. The guest's own action is never one.
    actions: Actions  # As they were chosen in the last turn.


class Guest(struct.PyTreeNode):
    """The game for a person, or for another library's learner, who holds the one open seat of a lineup.

    That seat always spawns, and a timestep is that seat's alone.
    """

    env: Env
    lineup: Lineup
    seat: int = struct.field(pytree_node=False)

    @staticmethod
    def python_agents(env: Env, partners: Policy, seat: int) -> RestartingAgents | None:
        """Return any Python agents among a guest's partners. `step` takes their choices as `forced`."""
        return RestartingAgents(env, _beside(env, partners, seat)) if has_python(partners) else None

    @classmethod
    def seated(cls, env: Env, partners: PolicyLike, seat: int) -> "Guest":
        """Seat a guest among partners. A user's policy, rules and encoder are taken as they are now."""
        env, seat = refresh_versions(env), Integer(0, env.num_agents - 1)("seat", seat)
        others = traced_for(without_python(without_partners(as_policy(partners))), env)
        return cls(env, _beside(env, others, seat), seat)

    @jit
    def reset(self, key: PRNGKeyArray) -> tuple[GuestState, TimeStep]:
        roster_key, reset_key, play_key = jax.random.split(key, 3)
        game, is_guest = self.env.game, jnp.equal(self.lineup.holders, OPEN)
        spawned = is_guest | draw_seats(roster_key, ~is_guest, game.num_agents_to_spawn - 1)
        state = first_state(self.env, dice_of(reset_key), spawned)
        episode = GuestState(
            play_key, state, self.lineup.initial_memory(self.env), jnp.int32(0), state.last_action
        )
        return episode, self.timestep(state, no_events(game))

    @jit
    def step(
        self, episode: GuestState, action: Int[Array, ""], forced: Actions | None = None
    ) -> tuple[GuestState, TimeStep]:
        key, policy_key, step_key = jax.random.split(episode.key, 3)
        given, lineup = jnp.full(self.env.num_agents, action, jnp.int32), self.lineup
        if forced is not None:
            given = jnp.where(forced == FREE, given, forced)
            lineup = lineup.replace(holders=jnp.where(forced == FREE, lineup.holders, OPEN))
        turn, memories = take_turn(
            self.env, lineup, [policy_key], dice_of(step_key), episode.state, episode.memories, given
        )
        fault = fault_in(turn, jnp.not_equal(self.lineup.holders, OPEN))
        played = GuestState(key, turn.after, memories, fault, jnp.asarray(turn.actions))
        return played, self.timestep(turn.after, turn.events)

    def timestep(self, state: State, events: Events) -> TimeStep:
        whole = make_timestep(self.env, state, state, events)
        own = {name: getattr(whole, name) for name in ("observation", "reward", "active", "action_mask")}
        return whole.replace(**jax.tree.map(lambda leaf: leaf[self.seat], own))


def _beside(env: Env, partners: Policy, seat: int) -> Lineup:
    holders = np.where(np.arange(env.num_agents) == seat, OPEN, 0).astype(np.int32)
    return Lineup.of([partners], jax.device_put(holders))
