"""Check and time everything on an accelerator, within a set time. Please send us what it saves."""

import argparse
import json
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import machine
from benchmarks.accelerator_parts import FULL, PARTS, SMALL, Row, Sizes
from benchmarks.timing import in_new_process
from jaxstaghunt._core.files import as_json, refuse_used, write_atomically

Report = dict[str, Any]


def log_part(name: str, sizes: Sizes, log: Path) -> None:
    with log.open("w") as file:
        for row in PARTS[name].rows(sizes):
            print(json.dumps(row), file=file, flush=True)


def run_part(name: str, sizes: Sizes, seconds: float) -> Report:
    """In a process of its own, which starts cold and can be stopped. The rows that it got to are kept."""
    with tempfile.TemporaryDirectory() as folder:
        log, started = Path(folder, "rows.jsonl"), time.monotonic()
        log.touch()
        process = multiprocessing.get_context("spawn").Process(target=log_part, args=(name, sizes, log))
        process.start()
        try:
            process.join(max(seconds, 0))
            status = {None: "out of time", 0: "done"}.get(process.exitcode, "crashed")
        finally:
            process.kill()
            process.join()
        rows = [json.loads(line) for line in log.read_text().split("\n")[:-1]]
    if any(row.get("passed") is False for row in rows):
        status = "failed"
    return {"status": status, "seconds": round(time.monotonic() - started), "rows": rows}


def as_markdown(report: Report) -> str:
    sections = [f"{report['machine']}; {report['sizes']} sizes"]
    for name, part in report["parts"].items():
        sections += [f"### {PARTS[name].title}", f"{part['status'].capitalize()}, after {part['seconds']} s."]
        sections += [_table(part["rows"])] if part["rows"] else []
    return "\n\n".join(sections) + "\n"


def _table(rows: list[Row]) -> str:
    rule = ["---" if isinstance(value, str) else "--:" for value in rows[0].values()]
    lines = [list(rows[0]), rule, *(map(_cell, row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.3g}"
    return "" if value is None else value


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="a new folder (default: one under runs/)")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--minutes", type=float, default=7.8, help="for all the parts together")
    parser.add_argument("--small", action="store_true", help="tiny sizes, to try it on a CPU")
    arguments, started = parser.parse_args(), time.monotonic()
    out = arguments.out or Path("runs", time.strftime("accelerator-%Y%m%d-%H%M%S"))
    try:
        refuse_used(out)
    except FileExistsError as error:
        parser.error(str(error))
    # This process never opens the device, or it would hold most of its memory.
    if not arguments.small and in_new_process(machine.is_cpu):
        parser.error("JAX finds only a CPU; see docs/install.md for a GPU or TPU, or try it with --small")
    out.mkdir(parents=True, exist_ok=True)

    report: Report = {
        "machine": in_new_process(machine.describe),
        "sizes": "small" if arguments.small else "full",
        "parts": {},
    }
    names, deadline = list(dict.fromkeys(arguments.parts)), started + 60 * arguments.minutes
    for place, name in enumerate(names):
        print(f"{name} ...", file=sys.stderr, flush=True)
        share = PARTS[name].share / sum(PARTS[later].share for later in names[place:])
        report["parts"][name] = run_part(
            name, SMALL if arguments.small else FULL, share * (deadline - time.monotonic())
        )
        write_atomically(out / "report.json", as_json(report))
        write_atomically(out / "report.md", as_markdown(report).encode())
    print(as_markdown(report))
    print(f"Saved report.json and report.md in {out}.", file=sys.stderr)
    return any(part["status"] != "done" for part in report["parts"].values())


if __name__ == "__main__":
    sys.exit(main())
