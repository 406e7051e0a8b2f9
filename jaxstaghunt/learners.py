"""The table of learners, by the names that records give them.

A learner's package imports `runs`, so its entry is an import path, which is followed only when needed.
"""

import pkgutil

from jaxstaghunt.training.learner import Learner

LEARNERS = {
    "mappo": "jaxstaghunt.mappo.learner:MAPPO",
    "iqn": "jaxstaghunt.iqn.learner:IQN",
    "custom": "jaxstaghunt.custom.learner:CUSTOM",
}


def learner_named(name: str) -> Learner:
    return pkgutil.resolve_name(LEARNERS[name])
