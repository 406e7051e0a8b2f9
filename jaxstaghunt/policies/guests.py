"""The game as one outside player meets it: a person, or another library's learner."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from jaxstaghunt._core.dice import dice_of
from jaxstaghunt._core.modes import jit
from jaxstaghunt._core.options import Integer
from jaxstaghunt.env import Env, TimeStep, as_integers, as_it_is_now, first_state, make_timestep, transition
from jaxstaghunt.game.state import Events, State, no_events
from jaxstaghunt.policies import faults
from jaxstaghunt.policies.interface import Policy, PolicyLike, as_policy, without_partners
from jaxstaghunt.policies.seating import drawn
from jaxstaghunt.policies.traced import traced_for


class Sitting(NamedTuple):
    """An episode in progress."""

    key: PRNGKeyArray
    state: State
    memory: Any  # Of the partners.
    fault: Int[Array, ""]  # Of the last turn, for `faults.refuse`. The guest's own action is never one.


class Guest(struct.PyTreeNode):
    """The guest's seat always spawns, and `partners` play the others. A timestep is that seat's alone."""

    env: Env
    partners: Policy
    seat: int = struct.field(pytree_node=False)

    @classmethod
    def seated(cls, env: Env, partners: PolicyLike, seat: int) -> "Guest":
        """A user's policy, rules and encoder are taken as they are now."""
        env, seat = as_it_is_now(env), Integer(0, env.num_agents - 1)("seat", seat)
        return cls(env, traced_for(without_partners(as_policy(partners)), env), seat)

    @jit
    def reset(self, key: PRNGKeyArray) -> tuple[Sitting, TimeStep]:
        roster_key, reset_key, play_key = jax.random.split(key, 3)
        game, is_guest = self.env.game, jnp.arange(self.env.num_agents) == self.seat
        spawned = is_guest | drawn(roster_key, ~is_guest, game.num_agents_to_spawn - 1)
        sitting = Sitting(
            play_key,
            first_state(self.env, dice_of(reset_key), spawned),
            self.partners.initial_memory(self.env),
            jnp.int32(0),
        )
        return sitting, self.timestep(sitting.state, no_events(game))

    @jit
    def step(self, sitting: Sitting, action: Int[Array, ""]) -> tuple[Sitting, TimeStep]:
        key, policy_key, step_key = jax.random.split(sitting.key, 3)
        actions, memory = self.partners.act(policy_key, self.env, sitting.state, sitting.memory)
        actions = (
            as_integers("a partner's actions", actions, (self.env.num_agents,)).at[self.seat].set(action)
        )
        turn = transition(self.env, dice_of(step_key), sitting.state, actions)
        of_partners = turn.events.replace(unknown_action=turn.events.unknown_action.at[self.seat].set(False))
        fault = faults.found(turn._replace(events=of_partners))
        return Sitting(key, turn.after, memory, fault), self.timestep(turn.after, turn.events)

    def timestep(self, state: State, events: Events) -> TimeStep:
        whole = make_timestep(self.env, state, state, events)
        own = {name: getattr(whole, name) for name in ("observation", "reward", "active", "action_mask")}
        return whole.replace(**jax.tree.map(lambda leaf: leaf[self.seat], own))
