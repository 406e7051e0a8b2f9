"""Many environments at once, with auto-reset."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxstaghunt._core.dice import dice_of
from jaxstaghunt._core.options import Integer
from jaxstaghunt._core.tracing import jit
from jaxstaghunt._core.tuning import by_platform
from jaxstaghunt.env import Env, TimeStep, as_integers, check_state, first_state, make_timestep, transition
from jaxstaghunt.game.state import State

NUM_ENVS = Integer(1, 2**24)
RESET_GROUPS = 16

Episodes = TypeVar("Episodes")


class VectorTimeStep(TimeStep):
    """A batch of `jsh.TimeStep`, with a leading axis of environments and one more field.

    Where an episode has ended, `observation`, `active` and `action_mask` belong to the next episode, and the
    other fields to the one that ended.

    Attributes:
        last_state: Each state as the turn left it, before any reset. Bootstrap values from this.
    """

    last_state: State


class VectorEnv(struct.PyTreeNode):
    """Many copies of an environment, which are stepped together and reset automatically.

    Attributes:
        env: The environment to copy.
        num_envs: The number of copies, `E`.
    """

    env: Env
    num_envs: int = struct.field(pytree_node=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "num_envs", NUM_ENVS("num_envs", self.num_envs))

    @jit
    def reset(self, key: PRNGKeyArray) -> tuple[State, VectorTimeStep]:
        """Start an episode in every environment.

        Args:
            key: One JAX random key for the whole batch.

        Returns:
            The first states and a `jsh.VectorTimeStep`, each with a leading axis of environments.
        """
        states, timesteps = jax.vmap(self.env.reset)(jax.random.split(key, self.num_envs))
        return states, VectorTimeStep(**vars(timesteps), last_state=states)

    @jit
    def step(
        self, key: PRNGKeyArray, states: State, actions: Int[Array, "E N"]
    ) -> tuple[State, VectorTimeStep]:
        """Play one turn in every environment, and reset those whose episodes end with it.

        Args:
            key: One JAX random key for the whole batch.
            states: The states that `reset` or the last `step` returned.
            actions: Integers `[E, N]`.

        Returns:
            The next states, after any resets, and a `jsh.VectorTimeStep`.
        """
        actions = as_integers("actions", actions, (self.num_envs, self.env.num_agents))
        states = check_state(self.env.game, states, (self.num_envs,))
        streams = 2 * jnp.arange(self.num_envs)  # The odd ones are for resets.
        dice = jax.vmap(dice_of, (None, 0))(key, streams)
        turns = jax.vmap(transition, (None, 0, 0, 0))(self.env, dice, states, actions)
        played, events = turns.after, turns.events

        def start(index: Array) -> State:
            return first_state(self.env, dice_of(key, 2 * index + 1)).replace(capacity=played.capacity)

        states = restart_ended(start, played, played.is_over)
        timesteps = jax.vmap(make_timestep, (None, 0, 0, 0))(self.env, played, states, events)
        return states, VectorTimeStep(**vars(timesteps), last_state=played)


def restart_ended(
    start: Callable[[Int[Array, ""]], Episodes], episodes: Episodes, ended: Bool[Array, "E"]
) -> Episodes:
    """Put `start(index)` in place of each ended episode.

    A CPU starts them a group at a time, so that the cost follows their number. An accelerator would wait
    for the host after each group, so its group is the whole batch.
    """
    num_envs, numbers, start = len(ended), jnp.arange(len(ended), dtype=jnp.int32), jax.jit(start)

    def restart(next_group: Callable[[Array], Array]) -> Episodes:
        def restart_group(carry: tuple[Episodes, Array]) -> tuple[Episodes, Array]:
            episodes, waiting = carry
            group = next_group(waiting)
            started = jax.vmap(start)(group)
            episodes = jax.tree.map(lambda old, new: old.at[group].set(new, mode="drop"), episodes, started)
            return episodes, waiting & (numbers > group[-1])

        # A `cond` under an outer `vmap` would pay for a reset in every step.
        return jax.lax.while_loop(lambda carry: carry[1].any(), restart_group, (episodes, ended))[0]

    size = -(-num_envs // RESET_GROUPS)
    return by_platform(
        cpu=lambda: restart(lambda waiting: jnp.nonzero(waiting, size=size, fill_value=num_envs)[0]),
        accelerator=lambda: restart(lambda waiting: jnp.where(waiting, numbers, num_envs)),
    )
