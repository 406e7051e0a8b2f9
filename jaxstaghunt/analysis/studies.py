"""The runs in some folders, each labelled with its condition and its seed."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jaxstaghunt.analysis.players import differing
from jaxstaghunt.analysis.statistics import Row, grouped
from jaxstaghunt.mappo import sweeps
from jaxstaghunt.mappo.storage import metrics, records, weights
from jaxstaghunt.options import refuse_unknown, take

Folders = Sequence[str | os.PathLike] | str | os.PathLike


class Member(NamedTuple):
    folder: Path
    condition: Row
    seed: int

    @property
    def labels(self) -> Row:
        return {"run": str(self.folder), **self.condition, "seed": self.seed}


def members(folders: Folders) -> list[Member]:
    """The runs in run and sweep folders. A condition is what one sweep varies, or else what differs."""
    paths = [Path(folders)] if isinstance(folders, str | os.PathLike) else list(map(Path, folders))
    found = {run: records.read(run) for path in paths for run in run_folders(path)}
    settings = {run: record["params"] | record["hyperparameters"] for run, record in found.items()}
    if len(paths) == 1 and is_sweep(paths[0]):
        names = records.read(paths[0], sweeps.RECORD, sweeps.FIELDS)["vary"]
    else:
        names = [name for name in differing(settings.values()) if name != "num_devices"]
    listed = [
        Member(run, {name: settings[run].get(name) for name in names}, found[run]["seed"]) for run in found
    ]
    for _, runs in grouped([member.labels for member in listed], [*names, "seed"]):
        if len(runs) > 1:
            warnings.warn(
                f"{runs[0]['run']} and {runs[1]['run']} have the same settings and seed, yet count as two",
                stacklevel=2,
            )
    return listed


def trained_members(folders: Folders) -> list[Member]:
    """Those that have finished. A half-trained run would pass for a seed of its condition."""
    found = members(folders)
    finished = [member for member in found if (member.folder / weights.FINAL).exists()]
    if not finished:
        raise ValueError(f"no run has finished in {found[0].folder.parent}; resume the training first")
    if unfinished := [str(member.folder) for member in found if member not in finished]:
        warnings.warn(
            f"these runs have not finished, and are left out: {', '.join(unfinished)}", stacklevel=2
        )
    return finished


def is_sweep(folder: Path) -> bool:
    return (folder / sweeps.RECORD).is_file()


def run_folders(folder: Path) -> list[Path]:
    if not is_sweep(folder):
        return [folder]
    count = len(records.read(folder, sweeps.RECORD, sweeps.FIELDS)["members"])
    return [sweeps.member_folder(folder, member) for member in range(count)]


def learning_curves(folders: Folders, metric: str = "mean_return") -> list[Row]:
    """A row for each update of each run in which the `metric` has a value."""
    table = []
    for member in members(folders):
        rows = metrics.read(member.folder)
        if not rows:
            warnings.warn(f"{member.folder} has not made an update yet, so it is left out", stacklevel=2)
        refuse_unknown([metric], rows[0] if rows else [metric], "metric")
        table += [member.labels | take(row, ("steps", metric)) for row in rows if row[metric] is not None]
    return table
