"""Copy a run's record and actors, which is all that a pretrained player or a suite's partner ships with."""

import argparse
import shutil
from pathlib import Path

from jaxstaghunt.runs import formats, weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("folder", type=Path)
    run, folder = vars(parser.parse_args()).values()
    if (folder / weights.FINAL).exists():
        parser.error(f"{folder} holds a player, and a released one never changes")
    weights.write(folder / weights.FINAL, weights.of_part("actor", weights.read(run / weights.FINAL)))
    shutil.copy(run / formats.RUN, folder)


if __name__ == "__main__":
    main()
