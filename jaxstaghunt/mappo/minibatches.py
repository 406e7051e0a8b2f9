"""Deal a batch into minibatches, and lay each out in blocks for the networks."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxstaghunt._core.dice import Dice, Seed
from jaxstaghunt._core.indexing import merged, segment_sum, take
from jaxstaghunt.acting.interface import Memory
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.networks import CriticInputs
from jaxstaghunt.training import sharding
from jaxstaghunt.training.groups import Blocks
from jaxstaghunt.training.networks import View

BLOCKS_PER_GROUP = 4  # On average, in a sorted minibatch. With more, less is padding.
BLOCK_COST = 16  # Copying a block's weights and gradient takes about as long as this many samples.


class Samples(NamedTuple):
    """What each agent saw, did and expected in each turn, and what came of it."""

    view: View
    action: Int[Array, "*batch n"]
    log_probability: Float[Array, "*batch n"]
    value: Float[Array, "*batch n"]
    advantage: Float[Array, "*batch n"]
    target: Float[Array, "*batch n"]
    active: Bool[Array, "*batch n"]  # The actor learns from these.
    spawned: Bool[Array, "*batch n"]  # The critic learns from these.
    wanted: tuple[PyTree, Bool[Array, "*batch n"]] | None = None  # Of an auxiliary head, and where it counts.


class Batch(NamedTuple):
    """`T` turns of `E` environments, or, in a block, `S` sequences of `L` turns."""

    samples: Samples
    shared: CriticInputs
    actor_memory: Memory  # Before the first turn, `[E, N]`, or each, `[T * E, N]`. In a block, `[S, n]`.
    critic_memory: Memory


class Minibatch(NamedTuple):
    """`B` blocks, each of one group, with `n` seats in each of `S` sequences of `L` turns."""

    groups: Int[Array | np.ndarray, "B"]
    steps: Int[Array, "#B S L"]  # Turn x E + environment.
    agents: Int[Array | np.ndarray, "B #S #L n"]
    is_padding: Bool[Array | np.ndarray, "#B #S"]


def deal_sequences(config: Config, seed: Seed, num_turns: int, num_envs: int) -> Int[Array, "steps S L"]:
    """Return the turns that each gradient step takes from this device's `num_envs` environments.

    Sequences are numbered one environment after another. In each epoch, every run of `minibatches`
    of them is shuffled and dealt, one to each minibatch. No run crosses devices, so their number
    does not change the minibatches.
    """
    length = config.sequence_length(num_turns)
    per_env = num_turns // length
    runs, steps = num_envs * per_env // config.minibatches, config.epochs * config.minibatches
    streams = sharding.numbers(runs).astype(jnp.uint32)
    (rolls,) = jax.vmap(lambda stream: Dice(seed, stream).roll(steps))(streams)
    dealt = jnp.argsort(rolls.reshape(runs, config.epochs, config.minibatches)).reshape(runs, steps)
    env, part = jnp.divmod(dealt.T + config.minibatches * jnp.arange(runs), per_env)
    return (part[..., None] * length + jnp.arange(length)) * num_envs + env[..., None]


def lay_out(blocks: Blocks, spawned: Bool[Array, "T E N"], steps: Int[Array, "S L"]) -> Minibatch:
    """Lay out the agents that spawned in these steps, in whichever form of blocks is less work."""
    spawned = take(merged(spawned, 2), steps)
    (count, length), num_groups = steps.shape, len(blocks.seats)
    size = -(-count * blocks.capacity // (BLOCKS_PER_GROUP * num_groups))
    num_blocks = (count * blocks.capacity + num_groups * (size - 1)) // size
    seated_cost = count * blocks.seats.sum() + BLOCK_COST * len(blocks.groups)
    if length == 1 and num_blocks * (size + BLOCK_COST) < seated_cost:
        return sorted_blocks(blocks.ids, spawned[:, 0], steps[:, 0], num_blocks, size)
    return seated_blocks(blocks, spawned, steps)


def seated_blocks(blocks: Blocks, spawned: Bool[Array, "S L N"], steps: Int[Array, "S L"]) -> Minibatch:
    """Seat the agents as in play. A seat changes hands only as an episode starts, when memory is wiped."""
    agents = blocks.agents(spawned)
    agents = agents[:, None, None] if agents.ndim == 2 else jnp.moveaxis(agents, 2, 0)
    return Minibatch(blocks.groups, steps[None], agents, np.zeros((1, 1), bool))


def sorted_blocks(
    ids: np.ndarray, spawned: Bool[Array, "S N"], steps: Int[Array, "S"], num_blocks: int, size: int
) -> Minibatch:
    """Sort the agents that spawned by group, and pad each group to a whole number of blocks."""
    num_groups, num_agents = ids.max() + 1, len(ids)
    so_far = jnp.cumsum(spawned, axis=0, dtype=jnp.int32)
    blocks = -(-segment_sum(ids, num_groups, so_far[-1]) // size)
    ends = jnp.cumsum(blocks)
    is_earlier_member = np.tril(ids == ids[:, None], -1)
    firsts = size * (ends - blocks)[ids] + jnp.sum(is_earlier_member * so_far[-1], axis=1)
    places = jnp.where(spawned, firsts + so_far - 1, num_blocks * size)
    samples = steps[:, None] * num_agents + jnp.arange(num_agents)
    samples = jnp.full(num_blocks * size, -1).at[places].set(samples, mode="drop").reshape(num_blocks, size)
    step, agent = jnp.divmod(jnp.maximum(samples, 0), num_agents)
    groups = jnp.sum(jnp.arange(num_blocks)[:, None] >= ends[:-1], axis=1)
    return Minibatch(groups, step[..., None], agent[..., None, None], samples < 0)


def map_to_blocks(function: Callable, params: PyTree, batch: Batch, minibatch: Minibatch) -> PyTree:
    """Call `function(its group's params, its part of the batch)` for each block, and stack the results."""
    groups, *rows = minibatch
    axes = [0 if len(each) > 1 else None for each in rows]  # What all blocks share is worked on once.
    rows = [each if len(each) > 1 else each[0] for each in rows]
    of_block = jax.vmap(lambda params, *rows: function(params, block_of(batch, *rows)), (0, *axes))
    return of_block(take(params, groups), *rows)


def block_of(
    batch: Batch, steps: Int[Array, "S L"], agents: Int[Array, "#S #L n"], is_padding: Array
) -> Batch:
    """Gather one block's part of a batch."""
    rows, counts = steps[..., None] * batch.samples.target.shape[-1] + agents, ~is_padding[:, None, None]
    samples = take(merged(batch.samples, 3), rows)
    samples = samples._replace(active=samples.active & counts, spawned=samples.spawned & counts)
    memories = merged((batch.actor_memory, batch.critic_memory), 2)
    memories = jax.tree.map(lambda leaf: take(leaf, rows[:, 0] % len(leaf)), memories)
    return Batch(samples, take(merged(batch.shared, 2), steps), *memories)
