"""The table of learners, and `load`."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from jaxstaghunt.acting.interface import PolicyLike
from jaxstaghunt.custom.learner import CUSTOM
from jaxstaghunt.iqn.learner import IQN
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.policies import pretrained
from jaxstaghunt.rule import Rule
from jaxstaghunt.runs import loading, partner_runs
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.runs.plugins import Plugins, Source
from jaxstaghunt.training.learner import Learner

BUILT_IN: dict[str, Learner] = {learner.name: learner for learner in (MAPPO, IQN)}
LEARNERS = BUILT_IN | {CUSTOM.name: CUSTOM}
DEFAULT_LEARNER = MAPPO.name
partner_runs.LEARNERS.update(LEARNERS)
pretrained.LOADERS.update(
    {name: partial(partner_runs.policy_in, folder, Plugins()) for name, folder in pretrained.FOLDERS.items()}
)


def load(
    folder: str | os.PathLike,
    *,
    steps: int | None = None,
    observation: Encoder | None = None,
    net_architecture: Any = None,
    partners: Mapping[int, PolicyLike] | None = None,
    rules: Sequence[Rule] | None = None,
    learner: Any = None,
    plugins: Sequence[Source] = (),
) -> Run:
    """Rebuild a run of any learner from its folder: as it ended, or with the weights kept at `steps`.

    A run that was trained with an encoder, a network, partners, rules or a learner of your own needs them
    back: by their keywords, or from `plugins`, the modules or files that define them.
    """
    own = {"observation": observation, "net_architecture": net_architecture, "partners": partners}
    own |= {"rules": rules, "learner": learner}
    return loading.load(Path(folder), LEARNERS, steps, own, Plugins(plugins))
