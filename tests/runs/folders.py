"""Run folders with made-up weights, which cost no compilation."""

from pathlib import Path

import numpy as np

from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.runs import weights
from jaxstaghunt.runs.api import start_run
from jaxstaghunt.runs.folder import CLOCKS, RunFolder
from jaxstaghunt.training.updates import weight_shapes


def made_up(path, plan):
    """Write a finished run in which every weight of a group is that group's number."""
    folder, shapes = RunFolder(Path(path)), named_leaves(weight_shapes(plan.experiment))
    start_run(plan, folder, "")
    folder.rewrite_metrics([dict.fromkeys(CLOCKS, at + 1) for at in range(plan.setup.num_updates)])
    arrays = {name: np.indices(leaf.shape, leaf.dtype)[0] for name, leaf in shapes.items()}
    weights.write(folder.weights_file(), arrays)
    return folder
