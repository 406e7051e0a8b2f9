"""The study of baselines resumes, and the manual's tables are those of the rows that we keep."""

import csv
import re
from pathlib import Path

import pytest

import jaxstaghunt as jsh
from jaxstaghunt._core.files import locked
from jaxstaghunt.analysis.suites.baselines import FOLDER, published_runs
from jaxstaghunt.analysis.suites.scenarios import PARTS, read_suite
from jaxstaghunt.runs.backgrounds import BACKGROUNDS
from jaxstaghunt.runs.folder import PRETRAINED
from studies import baselines, methods, recipes
from studies.common import estimate
from tests.manual import ROOT
from tests.toys import BRIEF, SMALL

ENV = jsh.make("StagHunt-Pair-v0", **SMALL)


def rows_of_methods(suite):
    with (FOLDER / f"{suite}.csv").open(encoding="utf-8-sig") as file:
        return [
            {name: value if name in ("name", "tuned") else float(value) for name, value in row.items()}
            for row in csv.DictReader(file)
            if row.get("seed")
        ]


def page(name):
    return (ROOT / name).read_text()


@pytest.mark.parametrize("suite", ["dilemma-v1", "village-v1"])
def test_the_manual_has_the_table_of_every_seed_of_every_method(suite):
    rows, config = rows_of_methods(suite), baselines.CONFIG
    assert [(row["name"], row["seed"]) for row in rows] == [
        (method, seed) for method in config["suites"][suite]["methods"] for seed in config["seeds"]
    ]
    for row in rows:  # Each stage is rounded up to whole updates.
        assert 1 <= row["total_steps"] / baselines.budget(suite, row["name"], 1) < 1.005
    for cells in baselines.lines(rows):
        assert f"| {' | '.join(cells)} |" in page("docs/baselines.md")


def test_the_readme_repeats_the_scores_of_the_manual():
    cells = {name: own for name, *own in baselines.lines(rows_of_methods("dilemma-v1"))}
    repeated = re.findall(r"^\| (`\w+`) \|.*\| (.*?) \| (\S+) \| (\S+) \|$", page("README.md"), re.MULTILINE)
    assert len(repeated) >= 5
    for name, score, *parts in repeated:
        assert [score, *parts] == [cells[name][0], *(each.split()[0] for each in cells[name][1:3])]


@pytest.mark.parametrize("suite", BACKGROUNDS)
def test_the_manual_has_the_published_scores_of_the_shipped_players(suite):
    runs = [run for run in published_runs(read_suite(suite)) if run["total_steps"] is None]
    assert [run["name"] for run in runs] == list(baselines.SHIPPED)
    for run in runs:
        cells = [f"`{run['name']}`", estimate(run, "score", 2), *(f"{run[name]:z.2f}" for name in PARTS)]
        assert f"| {suite} | {' | '.join(cells)} |" in page("docs/baselines.md")


def test_the_shipped_generalist_is_the_median_seed_of_its_method():
    rows = [row for row in rows_of_methods("dilemma-v1") if row["name"] == "practice_long"]
    median, record = sorted(rows, key=lambda row: row["score"])[2], PRETRAINED["generalist-v1"].record
    assert (record.seed, record.partners[1]) == (median["seed"], ["practice-v1", "defector-v0", "self"])
    assert (
        sum(each.sizes.num_updates * each.sizes.steps_per_update for each in (record, record.origin))
        == median["total_steps"]
    )


def test_every_method_on_the_common_budget_has_three_settings_to_try():
    on_budget = [each for each in baselines.CONFIG["methods"].values() if "budgets" not in each]
    assert {len(each["tune"]) for each in on_budget} == {3}


def test_each_seed_has_a_population_and_a_start_of_its_own_and_pays_for_them(monkeypatch):
    sweeps = {}

    def made_up(folder, env, members):
        sweeps[folder.name] = members
        return [
            recipes.Trained([f"{folder.name}/{place}"], each["total_steps"], 1.0)
            for place, each in enumerate(members)
        ]

    method = {
        "population": {"share": 0.4, "kept": 2, "options": {}, "members": [{"stag_reward": 4}, {}]},
        "start": {"share": 0.1, "options": {}},
        "options": {"discount": 0.9},
        "pool": {"population": 1, "self": 2},
    }
    monkeypatch.setattr(recipes, "side_by_side", made_up)
    monkeypatch.setitem(baselines.CONFIG, "agent_steps", 4000)
    monkeypatch.setitem(baselines.CONFIG["methods"], "both", method)
    runs = baselines.trained(Path(), "village-v1", "both", [{"seed": 0}, {"seed": 1, "discount": 0.5}], 1)
    assert [(run["total_steps"], run["training_seconds"]) for run in runs] == [(1000, 4), (1000, 4)]
    assert [each["seed"] for each in sweeps["population"]] == [1000, 1001, 2000, 2001]
    assert sweeps["population"][0] == {
        "stag_reward": 4,
        "seed": 1000,
        "total_steps": 200,
        "keep_weights_every": 100,
    }
    assert sweeps["learners"][1] == {
        "seed": 1,
        "discount": 0.5,
        "total_steps": 500,
        "init_from": "start/1",
        "partners": {seat: ["population/2@all", "population/3@all", "self", "self"] for seat in (1, 2, 3)},
    }


def test_a_stage_resumes_with_the_time_that_it_took(tmp_path):
    members = [SMALL | BRIEF | {"net_neighbours": None, "seed": seed} for seed in (3, 4)]
    first, again = (recipes.side_by_side(tmp_path / "stage", "StagHunt-Pair-v0", members) for _ in range(2))
    assert first == again
    assert [(jsh.load(run.runs[0]).record.seed, run.steps, run.seconds > 0) for run in first] == [
        (3, 96, True),
        (4, 96, True),
    ]


def test_a_result_is_worked_out_once_and_refused_for_other_settings(tmp_path):
    results = iter([[1.5], [2.5]])
    assert [baselines.kept(tmp_path / "new" / "a.json", ("x", 1), results.__next__) for _ in range(2)] == [
        [1.5],
        [1.5],
    ]
    with pytest.raises(SystemExit, match="other settings"):
        baselines.kept(tmp_path / "new" / "a.json", ("x", 2), results.__next__)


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
