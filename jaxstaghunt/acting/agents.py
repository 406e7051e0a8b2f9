"""Players of ordinary Python. The host calls them between turns, and forces their actions on the game."""

import contextlib
import dataclasses
import operator
import reprlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PyTree

from jaxstaghunt import channels
from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.tracing import jit
from jaxstaghunt.acting.interface import Policy, as_seen_by
from jaxstaghunt.acting.lineup import Lineup
from jaxstaghunt.acting.scripted import PLAYERS
from jaxstaghunt.env import Env, refresh_versions, with_encoder
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import State
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.observations.onehot import OneHot
from jaxstaghunt.observations.words import in_words
from jaxstaghunt.rule import Rules

FREE = -1  # In place of a forced action.

Seats = Bool[np.ndarray, "*E N"]
Forced = Int[np.ndarray, "E N"]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class PythonPolicy:
    """How to make agents, and what to show them. It never runs in a compiled program."""

    make_agent: Callable
    encoder: Encoder | None
    text: bool
    batched: bool
    rules: Rules | None = None

    @property
    def __name__(self) -> str:
        return getattr(self.make_agent, "__name__", "agent")

    def initial_memory(self, env: Env) -> None:
        return None

    def act(self, *_: object) -> NoReturn:
        raise TypeError(
            f"{self.__name__} is from_python, so it cannot be compiled. It plays in analyses, films and "
            "games, alone or seated, but not in training or inside another policy"
        )

    def seeing(self, env: Env) -> Env:
        """Return the game with the rules that the agents know, and the encoder of their view or its text."""
        encoder = self.encoder or env.encoder
        if self.text and type(encoder) is not OneHot:
            raise ValueError(
                f"text describes the onehot view, and {self.__name__} would see through "
                f"{type(encoder).__name__}; give from_python a onehot encoder"
            )
        env = as_seen_by(env, self.encoder, self.rules)
        return refresh_versions(with_encoder(env, encoder.compact() if self.text else encoder))


def python_seats(policy: Policy, seats: Seats) -> list[tuple[PythonPolicy, Seats]]:
    """Return each Python policy in `policy`, with those of the `seats` that it holds."""
    if isinstance(policy, Lineup):
        holders = np.asarray(policy.holders)
        return [
            own for at, each in policy.policies.items() for own in python_seats(each, seats & (holders == at))
        ]
    return [(policy, seats)] if isinstance(policy, PythonPolicy) else []


def has_python(policy: Policy) -> bool:
    if isinstance(policy, Lineup):
        return any(map(has_python, policy.policies.values()))
    return isinstance(policy, PythonPolicy)


def without_python(policy: Policy) -> Policy:
    """Put a stand-in in the place of each Python policy, so that the others keep their keys."""
    if isinstance(policy, Lineup):
        return policy.replace(policies={at: without_python(each) for at, each in policy.policies.items()})
    return PLAYERS["still"] if isinstance(policy, PythonPolicy) else policy


class _Agent(NamedTuple):
    """An object of the user's, and the places in the batch that it serves."""

    own: Any
    episodes: Int[np.ndarray, "count"]
    seats: Int[np.ndarray, "count"]


class Agents:
    """The Python agents of one batch of episodes, which are made for it and used for no other."""

    def __init__(self, env: Env, policy: Policy, states: State, numbers: Int[np.ndarray, "E"]) -> None:
        self._numbers, self._turns, self._sides = numbers, fetched(states.turn), []
        for own, seats in python_seats(policy, fetched(states.spawned)):
            seeing, places = own.seeing(env), np.stack(np.nonzero(seats))
            groups = [places] if own.batched else list(places.T[..., None])
            if places.size:
                table = channels.actions_in_game(env, seeing.channels, jnp.arange(seeing.num_actions))
                self._sides.append((own, seeing, fetched(table), [self._made(own, *each) for each in groups]))

    def choose(self, states: State, goes_on: Bool[np.ndarray, "E"]) -> Forced:
        """Return the agents' actions in the episodes that go on, and `FREE` for every other seat."""
        self._turns = fetched(states.turn)
        actions = np.full(states.cell.shape, FREE, np.int32)
        for policy, env, renumbered, agents in self._sides:
            *shown, decides = fetched(_observed(env, states))
            for agent in (each for each in agents if goes_on[each.episodes].any()):
                at = agent.episodes, agent.seats
                arguments = _arguments(
                    policy, env, agent.seats, *jax.tree.map(operator.itemgetter(at), shown)
                )
                with self._blamed(policy, *at):
                    chosen = agent.own.act(*arguments)
                counts = decides[at] & goes_on[agent.episodes]
                actions[at] = renumbered[self._checked(policy, agent, chosen, counts, env.num_actions - 1)]
        return actions

    def _made(self, policy: PythonPolicy, episodes: np.ndarray, seats: np.ndarray) -> _Agent:
        with self._blamed(policy, episodes, seats):
            own = policy.make_agent(len(seats)) if policy.batched else policy.make_agent()
        if not callable(getattr(own, "act", None)):
            raise TypeError(
                f"{policy.__name__} must make an object with the method act, not {reprlib.repr(own)}"
            )
        return _Agent(own, episodes, seats)

    def _checked(
        self, policy: PythonPolicy, agent: _Agent, chosen: Any, counts: np.ndarray, last: int
    ) -> np.ndarray:
        """The action of an agent that cannot act may be any whole number."""
        shape, wanted = (
            (counts.shape, f"{len(counts)} whole numbers") if policy.batched else ((), "a whole number")
        )
        try:
            actions = np.asarray(chosen)
        except (TypeError, ValueError, RuntimeError):
            actions = np.asarray(None)
        if actions.dtype.kind not in "iu" or actions.shape != shape:
            place = self._place(policy, agent.episodes, agent.seats)
            raise ValueError(f"{place}, act must give {wanted} from 0 to {last}, not {reprlib.repr(chosen)}")
        actions = actions.reshape(-1)
        if (wrong := np.flatnonzero(counts & ((actions < 0) | (actions > last)))[:1]).size:
            place = self._place(policy, agent.episodes[wrong], agent.seats[wrong])
            raise ValueError(f"{place}, act gave {actions[wrong].item()}, which is not from 0 to {last}")
        return np.where(counts, actions, Action.NOOP)

    @contextlib.contextmanager
    def _blamed(self, policy: PythonPolicy, episodes: np.ndarray, seats: np.ndarray) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            place = self._place(policy, episodes, seats)
            raise RuntimeError(f"{place}, it raised {type(error).__name__}: {error}") from error

    def _place(self, policy: PythonPolicy, episodes: np.ndarray, seats: np.ndarray) -> str:
        (first, last), turn = self._numbers[episodes[[0, -1]]], self._turns[episodes].max() + 1
        where = f"episode {first}" if first == last else f"episodes {first} to {last}"
        return f"{policy.__name__}{f' in seat {seats[0]}' * (len(seats) == 1)}: in turn {turn} of {where}"


class RestartingAgents:
    """The Python agents of environments that start new episodes at their own times."""

    def __init__(self, env: Env, policy: Policy) -> None:
        self._env, self._policy, self._started = env, policy, 0
        self._agents: dict[int, Agents] = {}

    def choose(self, states: State) -> Forced:
        states, actions = fetched(states), []
        for at, turn in enumerate(states.turn):
            one = jax.tree.map(operator.itemgetter(slice(at, at + 1)), states)
            if turn == 0:
                self._agents[at] = Agents(self._env, self._policy, one, np.array([self._started]))
                self._started += 1
            actions.append(self._agents[at].choose(one, ~one.is_over))
        return np.concatenate(actions)


def _arguments(
    policy: PythonPolicy, env: Env, seats: np.ndarray, observations: PyTree, masks: np.ndarray
) -> tuple[Any, np.ndarray]:
    """Return what `act` is given for some seats, or for the only one."""
    if policy.text:
        rows = (
            jax.tree.map(operator.itemgetter(at), (seats, observations, masks)) for at in range(len(seats))
        )
        texts = [_as_text(env, *row) for row in rows]
        return (texts, masks) if policy.batched else (texts[0], masks[0])
    return (
        (observations, masks)
        if policy.batched
        else jax.tree.map(lambda leaf: leaf[0, ...], (observations, masks))
    )


def _as_text(env: Env, seat: int, seen: dict[str, np.ndarray], mask: np.ndarray) -> str:
    view = in_words(env.game, env.encoder, seen["field"], seen["status"], mask)  # type: ignore[arg-type]
    return "\n".join([view, *channels.in_words(env, seat, seen.get(channels.TOLD, np.zeros(0)), mask)])


@jit
def _observed(env: Env, states: State) -> tuple[PyTree, Bool[Array, "E N A"], Bool[Array, "E N"]]:
    def of_one(state: State) -> tuple:
        return env.observe(state), env.action_mask(state), channels.decides(env, state)

    return jax.vmap(of_one)(states)
