"""One of two processes that train together. `test_devices.py` starts both, and checks what they leave."""

import shutil
import sys
import time
from functools import partial
from pathlib import Path

import jax

from jaxstaghunt.cli import main
from jaxstaghunt.cli import training as command
from jaxstaghunt.runs import hosts

PATIENCE = 3  # Seconds, in place of JAX's 300.

if __name__ == "__main__":
    jax.distributed.initialize = partial(jax.distributed.initialize, shutdown_timeout_seconds=PATIENCE)
    hosts.PIECE_BYTES = 600  # Some arrays then pass in several pieces.
    config, folder, *joining = sys.argv[1:]
    train = ["train", "--json", "--no-pictures"]
    assert main([*train, "--config", config, *joining]) == 0
    assert main([*train, "--config", config]) == 2
    with hosts.failing_together():
        if hosts.is_writer():
            shutil.copytree(folder, f"{folder} finished")
            Path(folder, "weights.npz").unlink()
            shutil.rmtree(Path(folder, "checkpoints", "320"))
            shutil.copytree(folder, f"{folder} stopped")
    if hosts.is_writer():  # It takes longer over its report than the other would wait for it to leave.
        totals = command._totals
        command._totals = lambda *both: time.sleep(PATIENCE + 1) or totals(*both)
    assert main([*train, "--resume", folder]) == 0
