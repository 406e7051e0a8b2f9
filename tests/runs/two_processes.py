"""One of two processes that train together. `test_devices.py` starts both, and checks what they leave."""

import shutil
import sys
from pathlib import Path

from jaxstaghunt.cli import main
from jaxstaghunt.runs import hosts

if __name__ == "__main__":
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
    assert main([*train, "--resume", folder]) == 0
