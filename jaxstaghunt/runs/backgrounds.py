"""The background of a suite: its fair partners, and the best responses to them that are known.

A background is a folder of actors. `stags-0.npz`, `hares-0.npz` and so on are the skills, and a partner draws
one pair of them in each episode. `best-NAME.npz` is a response. `./run study suites` makes them.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.pools import Pool
from jaxstaghunt.acting.tempers import Temper
from jaxstaghunt.learners import learner_named
from jaxstaghunt.registry import make
from jaxstaghunt.runs import weights
from jaxstaghunt.runs.folder import PRETRAINED_FOLDER
from jaxstaghunt.training.learner import experiment_of
from jaxstaghunt.training.policy import TrainedPolicy, trained_policy
from jaxstaghunt.training.updates import weight_shapes

RANDOM = "random"  # In place of a skill.


class Partner(NamedTuple):
    """A script, and the two skills that it picks from."""

    temper: Temper
    skills: tuple[str, str] = ("stags", "hares")


# A released partner never changes.
PARTNERS = {
    "stag_hunter": Partner(Temper()),
    "noisy": Partner(Temper(steadiness=0.85), ("stags", RANDOM)),
    "impatient": Partner(Temper(patience=12)),
    "grudging": Partner(Temper(tolerance=3)),
    "quitter": Partner(Temper(last_turn=30)),
    "latecomer": Partner(Temper(first_turn=15)),
    "wary": Partner(Temper(needs_showing=True)),
    "corrigible": Partner(Temper(needs_punishing=True)),
    "hare_hunter": Partner(Temper(last_turn=0)),
    "free_rider": Partner(Temper(), ("rides", "rides")),
    "feigner": Partner(Temper(desertion=3)),
}


@dataclasses.dataclass(frozen=True)
class Background:
    env: str  # The id of the game in which its networks learnt.
    partners: tuple[str, ...]
    neighbours: int  # Those that a response is shown. A skill is shown one.
    folder: Path

    @property
    def response_options(self) -> dict[str, object]:
        return {"parameter_sharing": "all", "net_neighbours": self.neighbours, "net_architecture": "mingru"}

    @property
    def responses(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("best-*.npz"))

    def player(self, name: str) -> Policy:
        """Return a partner or a response."""
        if name in self.partners:
            return self.pool([name])
        return self._filled(_blank_actor(self.env, self.response_options), name)

    def pool(self, names: Sequence[str]) -> Pool:
        """Return a player that draws one of these partners, and a pair of skills, in each episode."""
        blank = _blank_actor(self.env, SKILL_OPTIONS)
        pairs = range(len(list(self.folder.glob("stags-*.npz"))))

        def skill(name: str, pair: int) -> Policy:
            # A network of zeros plays at random, and has the form of the others, so it compiles with them.
            return blank if name == RANDOM else self._filled(blank, f"{name}-{pair}")

        return Pool.of(
            [
                temper.playing(skill(first, pair), skill(second, pair))
                for temper, (first, second) in map(PARTNERS.__getitem__, names)
                for pair in pairs
            ]
        )

    def _filled(self, blank: TrainedPolicy, name: str) -> TrainedPolicy:
        """Read an actor. Its file holds 16-bit floats, to keep the package small."""
        file = self.folder / f"{name}.npz"
        arrays = {at: array.astype(np.float32) for at, array in weights.read(file).items()}
        return blank.replace(weights=jax.device_put(weights.filled(blank.weights, arrays, file)))


SKILL_OPTIONS = {"parameter_sharing": "all", "net_neighbours": 1}
PRACTICE = "practice-v1"
_PRACTISED = ("stag_hunter", "noisy", "impatient", "latecomer", "hare_hunter")
_VILLAGERS = (*_PRACTISED, "wary", "free_rider", "feigner")
BACKGROUNDS = {
    name: Background(*settings, PRETRAINED_FOLDER / name)
    for name, settings in {
        "dilemma-v1": ("StagHunt-Dilemma-v0", tuple(PARTNERS), 1),
        "village-v1": ("StagHunt-Village-v0", _VILLAGERS, 3),
        PRACTICE: ("StagHunt-Dilemma-v0", _PRACTISED, 1),
    }.items()
}
NAMES: list[str] = [
    f"{suite}/{name}" for suite, own in BACKGROUNDS.items() for name in (*own.partners, *own.responses)
]


def player(name: str) -> Policy:
    """Return `SUITE/NAME` or, for a suite's name alone, a pool of all its partners."""
    suite, _, own = name.partition("/")
    background = BACKGROUNDS[suite]
    return background.player(own) if own else background.pool(background.partners)


def _blank_actor(env: str, options: Mapping[str, object]) -> TrainedPolicy:
    experiment = experiment_of(learner_named("mappo"), make(env), options)
    shapes = named_leaves(like := weight_shapes(experiment))
    zeros = weights.of_part("actor", {at: np.zeros(leaf.shape, leaf.dtype) for at, leaf in shapes.items()})
    return trained_policy(experiment, weights.for_play(like, zeros, env)).replace(keeps_encoder=True)
