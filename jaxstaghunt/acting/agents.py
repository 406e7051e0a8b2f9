"""Players of ordinary Python. The host calls them between turns, and forces their actions on the game."""

import contextlib
import dataclasses
import operator
import reprlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import jax
import numpy as np
from jaxtyping import Array, Bool, Int, PyTree

from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.tracing import jit
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.lineup import Lineup
from jaxstaghunt.acting.scripted import PLAYERS
from jaxstaghunt.env import Env, refresh_versions, with_encoder
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import State
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.observations.onehot import OneHot
from jaxstaghunt.observations.words import in_words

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
        """Return the game with the encoder of the agents' observations, or of their text."""
        encoder = self.encoder or env.encoder
        if self.text and type(encoder) is not OneHot:
            raise ValueError(
                f"text describes the onehot view, and {self.__name__} would see through "
                f"{type(encoder).__name__}; give from_python a onehot encoder"
            )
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
                self._sides.append((own, seeing, [self._made(own, *each) for each in groups]))

    def choose(self, states: State, goes_on: Bool[np.ndarray, "E"]) -> Forced:
        """Return the agents' actions in the episodes that go on, and `FREE` for every other seat."""
        self._turns, can_act = fetched(_turn_and_can_act(states))
        actions = np.full(can_act.shape, FREE, np.int32)
        for policy, env, agents in self._sides:
            shown = fetched(_observed(env, states))
            for agent in (each for each in agents if goes_on[each.episodes].any()):
                at = agent.episodes, agent.seats
                arguments = _arguments(policy, env, *jax.tree.map(operator.itemgetter(at), shown))
                with self._blamed(policy, *at):
                    chosen = agent.own.act(*arguments)
                actions[at] = self._checked(policy, agent, chosen, can_act[at] & goes_on[agent.episodes])
        return actions

    def _made(self, policy: PythonPolicy, episodes: np.ndarray, seats: np.ndarray) -> _Agent:
        with self._blamed(policy, episodes, seats):
            own = policy.make_agent(len(seats)) if policy.batched else policy.make_agent()
        if not callable(getattr(own, "act", None)):
            raise TypeError(
                f"{policy.__name__} must make an object with the method act, not {reprlib.repr(own)}"
            )
        return _Agent(own, episodes, seats)

    def _checked(self, policy: PythonPolicy, agent: _Agent, chosen: Any, counts: np.ndarray) -> np.ndarray:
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
            raise ValueError(f"{place}, act must give {wanted} from 0 to 8, not {reprlib.repr(chosen)}")
        actions = actions.reshape(-1)
        if (wrong := np.flatnonzero(counts & ((actions < 0) | (actions >= len(Action))))[:1]).size:
            place = self._place(policy, agent.episodes[wrong], agent.seats[wrong])
            raise ValueError(f"{place}, act gave {actions[wrong].item()}, which is not from 0 to 8")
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
    policy: PythonPolicy, env: Env, observations: PyTree, masks: np.ndarray
) -> tuple[Any, np.ndarray]:
    """Return what `act` is given for some seats, or for the only one."""
    if policy.text:
        each = zip(observations["field"], observations["status"], masks, strict=True)
        texts = [in_words(env.game, env.encoder, *one) for one in each]  # type: ignore[arg-type]
        return (texts, masks) if policy.batched else (texts[0], masks[0])
    return (
        (observations, masks)
        if policy.batched
        else jax.tree.map(lambda leaf: leaf[0, ...], (observations, masks))
    )


@jit
def _observed(env: Env, states: State) -> tuple[PyTree, Bool[Array, "E N 9"]]:
    return jax.vmap(lambda state: (env.observe(state), env.action_mask(state)))(states)


@jit
def _turn_and_can_act(states: State) -> tuple[Array, Array]:
    return states.turn, states.can_act
