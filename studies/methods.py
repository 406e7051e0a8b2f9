"""Train single runs for the suites. A run that has finished is not trained again."""

import json
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import jaxstaghunt as jsh
from jaxstaghunt import iqn, mappo
from jaxstaghunt._core.files import as_json, locked, write_atomically

Options = Mapping[str, Any]


def trained(folder: Path, env: jsh.Env, options: Options, **objects: Any) -> float:
    """The processor seconds that the run took, from its first update on, which leaves out compiling.

    One that was stopped starts again, so that its time is whole. The `objects` are more options, which
    cannot be written down, and so are not checked.
    """
    receipt = folder.with_suffix(".json")
    if not receipt.exists():
        if (folder / "run.json").exists():
            with locked(folder):  # Another process may still be training it.
                shutil.rmtree(folder)
        print(f"training {folder}", flush=True)
        keywords, clock = {**options, **objects}, []
        learner = {"mappo": mappo, "iqn": iqn}[keywords.pop("learner", "mappo")]
        learner.train(env, out=folder, on_update=lambda _: clock.append(time.process_time()), **keywords)
        write_atomically(receipt, as_json({"options": options, "processor_seconds": clock[-1] - clock[0]}))
    stored = json.loads(receipt.read_text())
    if stored["options"] != json.loads(json.dumps(options)):
        raise SystemExit(f"{folder} was trained with other options, {stored['options']}; give another --out")
    return stored["processor_seconds"]


def final_return(folder: Path) -> float:
    """The learners' own, in the game's reward, over the last tenth of the updates in which episodes ended."""
    returns = [row.get("learner_return", row["mean_return"]) for row in jsh.load(folder).metrics]
    ended = [value for value in returns if value is not None]
    return float(np.mean(ended[-(len(ended) // 10 + 1) :]))
