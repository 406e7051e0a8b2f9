"""Many tasks in one run: swept parameters that differ from one episode to another."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from jaxstaghunt._core.dice import Dice, as_key
from jaxstaghunt._core.options import Choice, complaint, is_traced, mapping, plain, subset
from jaxstaghunt.env import Env
from jaxstaghunt.game.roster import Roster
from jaxstaghunt.rule import changed_rules, is_rule_setting, rule_setting, swept_values

HOW = Choice("per_env", "choice", "uniform", "schedule")

Task = dict[str, PyTree]
"""The values in force in one episode, by the parameter's name."""


class Variation(struct.PyTreeNode):
    """How one parameter varies, and over which values. These are stacked: an array, a `Roster`, or rules."""

    how: str = struct.field(pytree_node=False)
    values: PyTree

    def __len__(self) -> int:
        return len(jax.tree.leaves(self.values)[0])

    def __getitem__(self, index: Array | int) -> PyTree:
        return jax.tree.map(lambda leaf: leaf[index], self.values)


Tasks = dict[str, Variation]


def read_tasks(env: Env, tasks: Mapping[str, Any], num_envs: int) -> Tasks:
    return {name: _read_variation(env, name, entry, num_envs) for name, entry in tasks.items()}


def plain_tasks(tasks: Tasks) -> dict[str, dict[str, list]]:
    """Write tasks in the form that `read_tasks` reads."""

    def values(variation: Variation) -> list:
        return [_plain(variation[index]) for index in range(len(variation))]

    return {name: {variation.how: values(variation)} for name, variation in tasks.items()}


def _plain(value: PyTree) -> object:
    if isinstance(value, tuple):
        return swept_values(value)
    return value.to_list() if isinstance(value, Roster) else plain(value)


def draw_task(tasks: Tasks, dice: Dice, index: Int[Array, ""], progress: Float[Array, ""]) -> Task:
    """Draw the task of an episode that starts in environment `index`, this far into training."""
    seeds = zip(sorted(tasks), dice.roll(*[2] * len(tasks)) if tasks else [], strict=True)
    return {name: _draw(tasks[name], as_key(seed), index, progress) for name, seed in seeds}


def with_task(env: Env, task: Task) -> Env:
    """Apply a task like `env.replace`, but without the checks, which `read_tasks` has made."""
    of_rules = subset(task, set(filter(is_rule_setting, task)))
    game = env.game.replace(**subset(task, task.keys() - of_rules))
    return dataclasses.replace(
        env, game=game, rules=changed_rules(env.rules, of_rules) if of_rules else env.rules
    )


def largest_prize(env: Env, tasks: Tasks) -> Float[Array, ""]:
    """Return the run's one unit of reward. A unit for each task would weigh poor tasks above their worth."""
    count = max(map(len, tasks.values()), default=1)
    each = {name: variation[jnp.arange(count) % len(variation)] for name, variation in tasks.items()}
    return jax.vmap(lambda task: with_task(env, task).game.prize, axis_size=count)(each).max()


def task_features(tasks: Tasks, task: Task) -> Float[Array, "F"]:
    """Return where each value lies between the least and the greatest that it takes."""

    def scaled(value: Array, values: Array) -> Array:
        low, high = values.astype(jnp.float32).min(axis=0), values.astype(jnp.float32).max(axis=0)
        return jnp.ravel((value - low) / jnp.where(high > low, high - low, 1))

    ranges = {name: variation.values for name, variation in tasks.items()}
    return jnp.concatenate(jax.tree.leaves(jax.tree.map(scaled, task, ranges)))


def task_numbers(tasks: Tasks, task: Task) -> dict[str, Array]:
    """Turn a batch of tasks into metrics. A roster or a list of rules becomes its one-hot place."""

    def numbers(value: PyTree, values: PyTree) -> Array:
        if not isinstance(value, Roster | tuple):
            return value.astype(jnp.float32)
        one, all_listed = (jax.vmap(lambda roster: ravel_pytree(roster)[0])(each) for each in (value, values))
        place = jnp.all(one[:, None] == all_listed, axis=-1).argmax(axis=1)
        return jax.nn.one_hot(place, len(all_listed))

    return {f"task_{name}": numbers(task[name], tasks[name].values) for name in tasks}


def _read_variation(env: Env, name: str, entry: Mapping, num_envs: int) -> Variation:
    where = f"tasks[{name!r}]"
    if len(mapping(where, entry)) != 1:
        raise ValueError(complaint(where, f"one of {', '.join(HOW.choices)} with its values", entry))
    ((how, values),) = entry.items()
    how, values = HOW(where, how), list(values) if hasattr(values, "ndim") and values.ndim else values
    if not isinstance(values, list | tuple) or not values:
        raise TypeError(complaint(f"{where}[{how!r}]", "a list of values", values))
    envs = [env.replace(**{name: value}) for value in values]
    values = [
        rule_setting(each.rules, name) if is_rule_setting(name) else getattr(each.game, name) for each in envs
    ]
    if not jax.tree.leaves(values):
        raise ValueError(f"{where} has nothing to vary, since no rule has a float field")
    if how in ("uniform", "schedule") and isinstance(values[0], Roster | tuple):
        advice = ", or name one number, as in Commons.rate" if name == "rules" else ""
        raise ValueError(f"{where} has no values between those listed; use choice or per_env{advice}")
    if how == "uniform" and (len(values) != 2 or not (any(map(is_traced, values)) or values[0] <= values[1])):
        raise ValueError(f"{where}['uniform'] must be [low, high]")
    if how == "per_env" and num_envs % len(values):
        raise ValueError(
            f"{where}['per_env'] lists {len(values)} values, which does not divide num_envs = {num_envs}"
        )
    return Variation(how, jax.tree.map(lambda *leaves: jnp.stack(leaves), *values))


def _draw(
    variation: Variation, key: PRNGKeyArray, index: Int[Array, ""], progress: Float[Array, ""]
) -> PyTree:
    if variation.how == "per_env":
        return variation[index % len(variation)]
    if variation.how == "choice":
        return variation[jax.random.randint(key, (), 0, len(variation))]
    values = variation.values
    is_whole = jnp.issubdtype(values.dtype, jnp.integer)
    if variation.how == "schedule":
        value = jnp.interp(progress, jnp.linspace(0, 1, len(values)), values)
        return (value.round() if is_whole else value).astype(values.dtype)
    if is_whole:
        return jax.random.randint(key, (), values[0], values[1] + 1, values.dtype)
    return jax.random.uniform(key, (), values.dtype, *values)
