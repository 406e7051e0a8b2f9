"""Copy a run's record and actors, which is all that a pretrained player or a suite's partner ships with."""

import argparse
import json
from pathlib import Path

from jaxstaghunt._core.files import as_json, write_atomically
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
    record = json.loads((run / RUN).read_text())
    if record["init_from"]:  # The parent's path means nothing on another machine, and its record is kept.
        record["init_from"] = Path(record["init_from"]).name
    write_atomically(folder / RUN, as_json(record))


if __name__ == "__main__":
    main()
