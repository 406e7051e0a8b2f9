"""The study of baselines resumes, and the manual's tables are those of the rows that we keep."""

import csv

import pytest

import jaxstaghunt as jsh
from jaxstaghunt._core.files import locked
from jaxstaghunt.analysis.suites.baselines import FOLDER, published_runs
from jaxstaghunt.analysis.suites.scenarios import PARTS, read_suite
from jaxstaghunt.runs.backgrounds import BACKGROUNDS
from studies import baselines, methods, proof
from studies.common import estimate
from tests.manual import ROOT
from tests.toys import BRIEF, SMALL

ENV = jsh.make("StagHunt-Pair-v0", **SMALL)


def stored_rows(suite):
    with (FOLDER / f"{suite}.csv").open(encoding="utf-8-sig") as file:
        return [
            {name: value if name in ("name", "tuned") else float(value) for name, value in row.items()}
            for row in csv.DictReader(file)
        ]


@pytest.mark.parametrize("suite", baselines.CONFIG["suites"])
def test_the_manual_has_the_table_of_every_seed_of_every_method(suite):
    rows, config = stored_rows(suite), baselines.CONFIG
    assert [(row["name"], row["seed"]) for row in rows] == [
        (method, seed) for method in config["suites"][suite]["methods"] for seed in config["seeds"]
    ]
    assert len({row["total_steps"] for row in rows}) == 1
    for cells in baselines.lines(rows):
        assert f"| {' | '.join(cells)} |" in (ROOT / "docs" / "baselines.md").read_text()


@pytest.mark.parametrize("suite", BACKGROUNDS)
def test_the_manual_has_the_published_scores_of_the_shipped_players(suite):
    runs = published_runs(read_suite(suite))
    assert [run["name"] for run in runs] == list(proof.SHIPPED)
    for run in runs:
        cells = [f"`{run['name']}`", *(f"{run[name]:z.2f}" for name in PARTS), estimate(run, "score", 2)]
        for page in ["docs/baselines.md", *["README.md"] * (suite == "dilemma-v1")]:
            assert f"| {' | '.join(cells)} |" in (ROOT / page).read_text()


def test_every_method_has_as_many_settings_to_try():
    assert {
        len(values) for each in baselines.CONFIG["methods"].values() for values in each["tune"].values()
    } == {3}


def test_a_finished_run_is_kept_a_stopped_one_starts_again_and_another_is_refused(tmp_path, capsys):
    folder = tmp_path / "seed-0"
    seconds = methods.trained(folder, ENV, BRIEF)
    assert (methods.trained(folder, ENV, BRIEF), capsys.readouterr().out.count("training")) == (seconds, 1)
    with pytest.raises(SystemExit, match="other options"):
        methods.trained(folder, ENV, BRIEF | {"seed": 1})
    (tmp_path / "seed-0.json").unlink()
    with locked(folder), pytest.raises(BlockingIOError, match="another process"):
        methods.trained(folder, ENV, BRIEF)
    (folder / "weights.npz").unlink()
    methods.trained(folder, ENV, BRIEF)
    assert (folder / "weights.npz").exists()


def test_only_runs_with_episodes_of_their_own_get_intervals_on_what_they_played():
    shared = {"name": "a", "stags_each": 0, "processor_seconds": 1}
    rows = [shared | {"score": at, "self_play_return": at, "evaluation_seed": at} for at in range(3)]
    assert next(baselines.lines(rows))[1:3] == ["1.00 (-1.48 to 3.48)", "1.0 (-1.5 to 3.5)"]
    assert next(baselines.lines([row | {"evaluation_seed": 0} for row in rows]))[1:3] == ["1.00", "1.0"]
