"""Copy a run's record and actors, which is all that a pretrained player or a suite's partner ships with."""

import argparse
import shutil
from pathlib import Path

from jaxstaghunt.runs import weights
from jaxstaghunt.runs.folder import FINAL, RUN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("folder", type=Path)
    run, folder = vars(parser.parse_args()).values()
    if (folder / FINAL).exists():
        parser.error(f"{folder} holds a player, and a released one never changes")
    weights.write(folder / FINAL, weights.of_part("actor", weights.read(run / FINAL)))
    shutil.copy(run / RUN, folder)


if __name__ == "__main__":
    main()
