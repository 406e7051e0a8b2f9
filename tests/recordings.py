import json
from pathlib import Path

import pytest


def each_case(name):
    """Run a test once for each line of a recording in `tests/data`."""
    cases = [
        json.loads(line)
        for line in (Path(__file__).parent / "data" / f"{name}.jsonl").read_text().splitlines()
    ]
    return pytest.mark.parametrize(
        "case", cases, ids=[case.get("name", line) for line, case in enumerate(cases, 1)]
    )
