"""The environment: the rules and an encoder, behind `reset` and `step`."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxstaghunt import channels, rule
from jaxstaghunt._core import tracing
from jaxstaghunt._core.dice import Dice, Seed, as_key, dice_of
from jaxstaghunt._core.options import Boolean, is_traced, options_of, plain, subset
from jaxstaghunt._core.tracing import Version, jit, usual_promotion
from jaxstaghunt._core.tuning import cond_any, varying_like
from jaxstaghunt.channels import Channels
from jaxstaghunt.game import edits, snapshots, world
from jaxstaghunt.game.build import change_game, game_params
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.reset import fixed_terrain, new_episode, new_round
from jaxstaghunt.game.rewards import settle
from jaxstaghunt.game.state import Events, State, empty_state, no_events
from jaxstaghunt.game.turn import play_turn
from jaxstaghunt.observations import Encoder, encoder_params
from jaxstaghunt.rule import changed_rules, is_rule_setting

IN_REPORTS = " in reports"  # It ends the name of a version that neither play nor training depends on.


class TimeStep(struct.PyTreeNode):
    """What the agents get from a turn, or from a reset.

    Attributes:
        observation: The encoder's observations, with a leading axis of agents.
        reward: Each agent's reward for the turn. It is 0 after a reset.
        terminated: Always false, since only the clock ends an episode.
        truncated: Whether the episode has reached its length.
        active: Whether each agent is on the grid.
        action_mask: The actions that each agent may take in the next turn.
        events: What each agent did in the turn.
    """

    observation: PyTree
    reward: Float[Array, "N"]
    terminated: Bool[Array, ""]
    truncated: Bool[Array, ""]
    active: Bool[Array, "N"]
    action_mask: Bool[Array, "N A"]
    events: Events


class Env(struct.PyTreeNode):
    """An environment: a game, an encoder of observations, and any added rules. Build one with `jsh.make`.

    It holds no episode and never changes. It is a pytree whose leaves are the swept parameters, so it can be
    an argument of a jitted function. Its methods take one state; use `jax.vmap` or `jsh.VectorEnv` for a
    batch.

    Attributes:
        id: The id that was given to `jsh.make`.
        encoder: The `jsh.Encoder` that turns states into observations.
        game: The game's parameters as attributes, such as `game.height`. Swept ones are arrays.
        rules: The added rules, in the order in which they act.
    """

    id: str = struct.field(pytree_node=False)
    encoder: Encoder = struct.field(pytree_node=False)
    game: Game
    rules: rule.Rules = ()
    # What a user's rules and encoder computed when they were last traced.
    versions: dict[str, Version] = struct.field(default_factory=dict, compare=False)
    channels: Channels = struct.field(pytree_node=False, default=())

    @property
    def num_agents(self) -> int:
        """The number of agents on the roster, `N`, whether or not all of them play an episode."""
        return self.game.num_agents

    @property
    def num_actions(self) -> int:
        """The number of actions, `A`: the 9 moves, times the number of each rule's choices."""
        return math.prod(channels.factors(self.channels))

    @property
    def others(self) -> Int[np.ndarray, "N N-1"]:
        """For each agent, the ids of the others, starting after its own and wrapping round."""
        return (np.arange(self.num_agents)[:, None] + np.arange(1, self.num_agents)) % self.num_agents

    @property
    def params(self) -> dict[str, Any]:
        """Every parameter and option, so that `jsh.make(env.id, **env.params)` is this environment."""
        rules = {"rules": list(jax.tree.map(plain, self.rules))} if self.rules else {}
        return game_params(self.game) | encoder_params(self.encoder) | rules

    @property
    def observation_spec(self) -> PyTree:
        """A `jsh.Spec`, or a dict of them, that describes one agent's observation."""
        return channels.observation_spec(self)

    @property
    def global_state_spec(self) -> PyTree:
        """A `jsh.Spec`, or a dict of them, that describes the global state."""
        return self.encoder.global_spec(self.game)

    @jit
    def reset(self, key: PRNGKeyArray) -> tuple[State, TimeStep]:
        """Start an episode.

        Args:
            key: A JAX random key.

        Returns:
            The first state, and a `jsh.TimeStep` with the first observations.
        """
        state = first_state(self, dice_of(key))
        return state, make_timestep(self, state, state, no_events(self.game))

    def step(
        self, key: PRNGKeyArray, state: State, actions: Int[Array, "N"], order: Int[Array, "N"] | None = None
    ) -> tuple[State, TimeStep]:
        """Play one turn. An episode that ends is not reset.

        Args:
            key: A JAX random key.
            state: The state before the turn.
            actions: One integer for each agent on the roster. A masked or unknown action is played as `NOOP`.
            order: The agents' ids from the first to act to the last. By default the order is random.

        Returns:
            The state after the turn, and the turn's `jsh.TimeStep`.
        """
        actions = as_integers("actions", actions, (self.num_agents,))
        return _step(self, key, state, actions, None if order is None else _as_order(order, self.num_agents))

    @jit
    def observe(self, state: State) -> PyTree:
        """Compute what each agent sees of a state, including what the rules tell it.

        Args:
            state: One state of the game.

        Returns:
            The observations, with a leading axis of agents.
        """
        return channels.observation(self, check_state(self.game, state))

    @jit
    def global_state(self, state: State) -> PyTree:
        """Compute what a central critic sees of a state.

        Args:
            state: One state of the game.

        Returns:
            The encoder's global state, as `global_state_spec` describes it.
        """
        return self.encoder.global_state(self.game, check_state(self.game, state))

    @jit
    def action_mask(self, state: State) -> Bool[Array, "N A"]:
        """Find the actions that each agent may take. A move into an obstacle is not masked.

        Args:
            state: One state of the game.

        Returns:
            Booleans `[N, A]`. `NOOP` is always allowed.
        """
        return channels.action_mask(self, check_state(self.game, state))

    @usual_promotion()
    def action(self, move: ArrayLike, /, **choices: ArrayLike) -> Int[Array, "*batch"]:
        """Combine a move with the choices that rules offer, as in `env.action(jsh.Action.FORWARD, Talk=2)`.

        With one such rule the action is `move + 9 * choice`. Further rules' choices count on in the same way.

        Args:
            move: A `jsh.Action`, or an array of them.
            **choices: Each rule's choice, under the name of its class. One that is left out is 0.

        Returns:
            The action, or an array of actions. It is -1 where a traced part is out of range.
        """
        return channels.combined(self.channels, move, choices)

    @usual_promotion()
    def edit(self, state: State, *, strict: bool = False, **fields: Any) -> State:
        """Change attributes of a state, and keep the others consistent. It works under `jit` and `vmap`.

        Args:
            state: The state to start from.
            strict: Raise if an edit is impossible. By default a number is clipped to its range, and nothing
                is placed where there is no room.
            **fields: New values for attributes of `jsh.State`, such as `grid` or `health`, in the same
                shapes. `spawned`, those of rounds, and derived ones such as `active` cannot be set.

        Returns:
            The edited state.
        """
        return edits.edit(self.game, check_state(self.game, state), fields, Boolean()("strict", strict))

    @jit
    def new_round(
        self, key: PRNGKeyArray, state: State, playing: Bool[Array, "N"], *, when: ArrayLike = True
    ) -> State:
        """Start a new round on a fresh grid. The game must have a rule with `has_rounds = True`.

        Counts of prey, pending rewards, memories and the clock carry over.

        Args:
            key: A JAX random key.
            state: The state in which the old round ends.
            playing: Booleans `[N]` that mark who is placed on the grid. The others wait.
            when: Whether to start the round. Put any condition here, so that a batch lays out grids only in
                turns in which some episode needs one.

        Returns:
            The new round's first state, or `state` if `when` is false.
        """
        if check_state(self.game, state).current_round is None:
            raise ValueError("new_round needs a rule with has_rounds = True")
        playing, is_due = edits.as_array_like("playing", playing, state.spawned), jnp.asarray(when, bool)
        return cond_any(
            is_due,
            lambda: optax.tree.where(is_due, new_round(self.game, dice_of(key), state, playing), state),
            varying_like(state, state.turn),
        )

    @jit
    def free_cells(self, state: State) -> Bool[Array, "H W"]:
        """Find the cells on which prey may appear.

        Args:
            state: One state of the game.

        Returns:
            Booleans `[H, W]` that mark empty floor, apart from sand and declared spawn points.
        """
        return world.free_cells(self.game, check_state(self.game, state))

    def flatten(self, observation: PyTree) -> Float[Array, "*batch D"]:
        """Turn observations into vectors.

        Args:
            observation: Observations of this environment, with any leading axes.

        Returns:
            Float32 vectors with the same leading axes.
        """
        return channels.flattened(self, observation)

    def compact(self) -> "Env":
        """Make the same environment with observations that take less memory to store.

        Returns:
            An environment whose `flatten` gives exactly the same vectors as this one's.
        """
        return refresh_versions(with_encoder(self, self.encoder.compact()))

    def to_dict(self, state: State) -> dict[str, Any]:
        """Write a state as a snapshot. It does not work under `jit`.

        Args:
            state: One state of the game.

        Returns:
            A dict of plain JSON values, which `from_dict` reads.
        """
        return snapshots.to_dict(check_state(self.game, state))

    def from_dict(self, snapshot: Mapping[str, Any]) -> State:
        """Build a state from a snapshot. It does not work under `jit`.

        Args:
            snapshot: A dict as `to_dict` writes it. Only `grid`, and each agent's `row`, `col` and `facing`
                under `agents`, are required.

        Returns:
            The state.
        """
        state = rule.with_blank_choices(self, snapshots.from_dict(self.game, snapshot))
        counts = {each.rule: each.choices for each in channels.choosing(self.channels)}
        state = snapshots.with_stored_choices(snapshots.with_stored_round(state, snapshot), snapshot, counts)
        return snapshots.with_stored_memory(_with_first_memories(self, state), snapshot)


def _replace(env: Env, **changes: Any) -> Env:
    """Change swept parameters, which causes no new compilation. For any other, call `jsh.make` again.

    Args:
        **changes: New values by name. They may be traced, and are then clipped to their ranges. A rule's
            `float` field has a name such as `Commons.rate`.

    Returns:
        A new environment.
    """
    if name := min(changes.keys() & {"observation", *options_of(env.encoder)}, default=None):
        raise ValueError(f"{name} is not a swept parameter, so replace cannot change it; pass it to make")
    rule_settings = {name: value for name, value in changes.items() if is_rule_setting(name)}
    game = change_game(env.game, subset(changes, changes.keys() - rule_settings))
    rules = changed_rules(env.rules, rule_settings) if rule_settings else env.rules
    return dataclasses.replace(env, game=game, rules=rules)


# flax overwrites a `replace` written in the class body with its own, which checks nothing.
Env.replace = _replace  # type: ignore[method-assign, assignment]


class Transition(NamedTuple):
    """The record of one turn: its states, its events and its randomness."""

    before: State
    played: State  # As the agents left it, before the user's rules.
    after: State
    events: Events
    dice: Dice
    actions: Int[Array, "N"] | None = None  # As they were chosen, allowed or not.

    @property
    def in_its_round(self) -> State:
        """The state `after` or, if a rule has begun a new round, the last one on the old grid."""
        if self.after.current_round is None:
            return self.after
        paid = self.played.replace(last_reward=self.after.last_reward)
        return optax.tree.where(self.after.round > self.before.round, paid, self.after)


def transition(env: Env, dice: Dice, state: State, actions: Array, order: Array | None = None) -> Transition:
    """Play one turn, let any added rules act, and settle the last turn's rewards. Nothing is checked."""
    if env.rules or state.choices or state.current_round:
        rule.refuse_other_rules(env, state)
    play = partial(play_turn, env.game, dice, varying_like(state, dice.seed[0]))
    if state.choices:
        moves, choices, is_unknown = channels.read_actions(env, state, actions)
        played, events = play(moves, order)
        played = played.replace(choices=varying_like(choices, played.turn))
        events = events.replace(unknown_action=is_unknown)
    else:
        played, events = play(actions, order)
    after = _after_turn(env, dice, played, events) if env.rules else played
    return Transition(state, played, settle(after), events, dice, actions)


def first_state(env: Env, dice: Dice, spawned: Bool[Array, "N"] | None = None) -> State:
    """Start an episode, and let any added rules act. `spawned` replaces the draw of who takes part."""
    state = varying_like(new_episode(env.game, dice, spawned), dice.seed[0])
    return _after_reset(env, dice, state) if env.rules else state


# The programs that play a game share one trace of its rules.
_after_turn, _after_reset = jit(rule.after_turn), jit(rule.after_reset)
_with_first_memories = usual_promotion()(rule.with_first_memories)


@jit
def _step(
    env: Env, key: PRNGKeyArray, state: State, actions: Array, order: Array | None
) -> tuple[State, TimeStep]:
    turn = transition(env, dice_of(key), check_state(env.game, state), actions, order)
    return turn.after, make_timestep(env, turn.after, turn.after, turn.events)


def make_timestep(env: Env, played: State, shown: State, events: Events) -> TimeStep:
    """The outcome of the turn that led to `played`, with the view of `shown`. A reset makes them differ."""
    return TimeStep(
        observation=channels.observation(env, shown),
        reward=played.last_reward,
        terminated=jnp.asarray(False),
        truncated=played.is_over,
        active=shown.active,
        action_mask=channels.action_mask(env, shown),
        events=events,
    )


def with_encoder(env: Env, encoder: Encoder) -> Env:
    return dataclasses.replace(env, encoder=encoder)


def with_channels(env: Env) -> Env:
    """Let the rules check the game, and measure what passes between them and the agents."""

    def size_told(place: int) -> int:
        return tracing.shapes_of(
            lambda env: channels.told_by(env.rules[place], env, blank_state(env)), env
        ).shape[1]

    for each in env.rules:
        each.check_game(env)
    told = [size_told(at) if rule.overrides(each, "observe") else 0 for at, each in enumerate(env.rules)]
    return dataclasses.replace(env, channels=channels.channels_of(env, told))


def refresh_versions(env: Env) -> Env:
    """Trace a user's encoder and rules again, so that no program of their earlier behaviour is reused."""
    parts: dict[str, tuple[object, Callable]] = {"observation": (env.encoder, _encoder_outputs)}
    parts |= {f"rules[{at}]": (each, partial(_rule_outputs, at)) for at, each in enumerate(env.rules)}
    parts |= {
        f"rules[{at}]{IN_REPORTS}": (each, partial(_rule_reports, at))
        for at, each in enumerate(env.rules)
        if rule.overrides(each, "turn_metrics") or rule.overrides(each, "badges")
    }
    env = dataclasses.replace(env, versions={})
    for name, (part, outputs) in parts.items():  # The encoder is first, since a rule may call `env.observe`.
        if tracing.is_users(part):
            version = tracing.version(name, outputs, env, tracing.SEED, *placeholders(env))
            env = dataclasses.replace(env, versions=env.versions | {name: version})
    return env


def placeholders(env: Env) -> tuple[State, Events]:
    """The shapes of a state and of a turn's events, on which to trace a user's function."""
    return tracing.shapes_of(lambda env: (blank_state(env), no_events(env.game)), env)


def blank_state(env: Env) -> State:
    """A placeholder state for shape inference."""
    return _with_first_memories(
        env, rule.with_blank_choices(env, empty_state(env.game, fixed_terrain(env.game)))
    )


def _rule_outputs(place: int, env: Env, seed: Seed, state: State, events: Events) -> PyTree:
    """Call every method of one rule, so that one trace shows all that it computes."""
    own, key = env.rules[place], as_key(seed)
    return (
        own.initial_memory(env, state),
        own.after_reset(key, env, state),
        own.after_turn(key, env, state, events),
        own.observe(env, state) if rule.overrides(own, "observe") else None,
        own.choice_mask(env, state) if rule.name_of(own) in state.choices else None,
    )


def _rule_reports(place: int, env: Env, seed: Seed, state: State, events: Events) -> PyTree:
    return dict(env.rules[place].turn_metrics(env, state, events)), env.rules[place].badges(env, state)


def _encoder_outputs(env: Env, seed: Seed, state: State, events: Events) -> PyTree:
    """Call every method of the encoder, so that one trace shows all that it computes."""
    encoder, game = env.encoder, env.game
    seen, whole = encoder.observe(game, state), encoder.global_state(game, state)
    percepts = [encoder.perceive(game, state, turn_view) for turn_view in (False, True)]
    has_view = type(encoder).field_of_view is not Encoder.field_of_view
    return (
        (seen, encoder.flatten(game, seen), whole, encoder.global_features(game, whole)),
        [(encoder.features(game, each), encoder.planes(game, each)) for each in percepts],
        (encoder.shows_turn, encoder.field_of_view(game, state) if has_view else None),
    )


def check_state(game: Game, state: State, batch: tuple[int, ...] = ()) -> State:
    """Refuse a state of another game or batch size, which JAX would index in silence."""
    if state.turn.shape != batch:
        raise ValueError(
            f"expected states with batch shape {batch}, not {state.turn.shape}; use jax.vmap or pick one"
        )
    (height, width), agents = state.shape, state.cell.shape[-1]
    if (height, width, agents) != (game.height, game.width, game.num_agents):
        raise ValueError(f"the state has a {height} x {width} grid and {agents} agents, unlike this game")
    differs = {
        "accurate_reward_allocation": (state.attackers is not None) != game.accurate_reward_allocation,
        "punishment": (state.frozen_for is not None) != game.freezes,
    }
    if name := next(filter(differs.get, differs), None):
        raise ValueError(f"the state is of a game with another {name}; convert it with to_dict")
    return state


def as_integers(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    """Refuse an array of the wrong shape or dtype, which JAX would broadcast or truncate in silence."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu" and values.itemsize > 4:
        # Cut to 32 bits, a huge number might become a valid action.
        values = values.clip(None, 2**31 - 1).astype(np.int64).clip(-1)
    values = jnp.asarray(values)
    if not jnp.issubdtype(values.dtype, jnp.integer):
        raise TypeError(f"{name} must be integers, not {values.dtype}")
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {values.shape}")
    return values.astype(jnp.int32)


def _as_order(order: Any, num_agents: int) -> Array:
    checked = as_integers("order", order, (num_agents,))
    is_known = not any(map(is_traced, jax.tree.leaves(order)))
    if is_known and len(np.intersect1d(order, range(num_agents))) < num_agents:
        raise ValueError(f"order must list each agent from 0 to {num_agents - 1} once, not {order}")
    return checked
