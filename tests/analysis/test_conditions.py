"""Two runs are pooled only if they are the same experiment. The toy learner makes the runs."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis
from jaxstaghunt.analysis import plots
from jaxstaghunt.analysis.conditions import members
from jaxstaghunt.learners import LEARNERS
from tests.bandit import BANDIT, BRIEF, GAME, bandit

ENV = jsh.make(**GAME)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(LEARNERS, "bandit", BANDIT)


def train(out, seed=0, **options):
    bandit.train(ENV, out=out, seed=seed, **BRIEF | options)
    return out


def sweep(out, vary, **options):
    return bandit.sweep(ENV, vary, out=out, **BRIEF | options)


def names(*folders):
    return [member.name for member in members(folders)]


def edit(path, change):
    record = json.loads(Path(path).read_text())
    change(record)
    Path(path).write_text(json.dumps(record))


def scaled(turn, by):
    return by * turn.reward


def test_the_first_weights_are_part_of_a_condition_and_parents_that_differ_in_seed_are_one_origin():
    fresh = [train("a"), train("b", seed=1)]
    warm = [train("c", init_from="a"), train("d", init_from="b")]
    other = train("e", seed=2, init_from=train("slow", step_size=0.5))
    second = train("f", seed=3, init_from="c")
    shutil.rmtree("slow")
    assert names(*fresh, *warm, other, second) == [
        *["init_from none"] * 2,
        *["init_from a and 1 more"] * 2,
        "init_from slow",
        "init_from c",
    ]
    figure = plots.learning_curves(analysis.learning_curves(["a", "c"], "hares"), "hares")
    assert [text.get_text() for text in figure.legends[0].texts] == ["init_from none", "init_from a"]


def test_an_older_folder_finds_its_origin_only_while_its_parent_is_there():
    for seed, (parent, heir) in enumerate(["ac", "bd"]):
        edit(
            f"{train(heir, seed, init_from=train(parent, seed))}/run.json",
            lambda record: record.pop("origin"),
        )
    assert names("a", "c", "d") == ["init_from none", "init_from a and 1 more", "init_from a and 1 more"]
    shutil.rmtree("b")
    train("b", seed=7)
    assert names("c", "d") == ["init_from a", "init_from b"]


def test_a_name_labels_a_condition_but_never_pools_two_experiments():
    runs = [train("a", name="x"), train("b", 1, name="x"), train("c", 2, name="y"), train("d", step_size=2)]
    assert names(*runs) == ["x", "x", "y", "step_size 2"]
    with pytest.warns(UserWarning, match="the runs named x differ in step_size, so they are not pooled"):
        assert names("a", train("e", 3, name="x", step_size=2)) == ["x (step_size 1)", "x (step_size 2)"]


def test_compare_gives_conditions_and_their_differences():
    sweep("s", {"step_size": [0, 30]}, seeds=[0, 1, 2, 3], name="rate")
    report = analysis.compare("s", "hares", threshold=1, episodes=8)
    still, fast = report["conditions"]
    assert [(row["name"], row["seeds"], row["share"]) for row in (still, fast)] == [
        ("rate (step_size 0)", 4, 0),
        ("rate (step_size 30)", 4, 1),
    ]
    ((difference,), runs) = report["differences"], report["runs"]
    assert (difference["name"], difference["versus"]) == (fast["name"], still["name"])
    assert (
        0 < difference["difference_interval"][0] <= difference["difference"] == fast["mean"] - still["mean"]
    )
    assert (difference["share_difference"], difference["share_difference_interval"][1]) == (1, 1)
    assert runs[5]["hares"] == analysis.evaluate(ENV, jsh.load("s/run-005"), episodes=8)["hares"]
    richer = analysis.compare("s", episodes=8, hare_reward=30)["runs"]
    assert [row["mean_return"] for row in richer] == pytest.approx(
        [10 * row["mean_return"] for row in runs], abs=1
    )


def test_init_from_is_varied_and_a_repeated_sweep_notices_another_parent():
    vary = {"init_from": [None, train("a", step_size=30), train("b", 1, step_size=30)]}
    rows = sweep("s", vary, step_size=0)
    assert [row["mean_return"] > 2 for row in rows] == [False, True, True]
    assert names("s") == ["init_from none", "init_from a and 1 more", "init_from a and 1 more"]
    shutil.rmtree("b")
    assert sweep("s", vary, step_size=0) == rows
    train("b", seed=5)
    with pytest.raises(ValueError, match="b no longer holds the weights that were started from"):
        sweep("s", vary, step_size=0)


def test_a_sweep_repeated_with_other_settings_of_a_reward_is_refused_by_name():
    rows = sweep("s", {"reward": [partial(scaled, by=1)]})
    assert sweep("s", {"reward": [partial(scaled, by=1.0)]}) == rows
    with pytest.raises(
        FileExistsError, match=r"in run-000, its reward is scaled\(by=1\), not scaled\(by=5\)"
    ):
        sweep("s", {"reward": [partial(scaled, by=5)]})

    def as_first_stored(record):
        record["hyperparameters"]["reward"] = {"custom": "partial"}

    edit("s/sweep.json", lambda record: as_first_stored(record["members"][0]))
    edit("s/run-000/run.json", as_first_stored)
    with pytest.warns(UserWarning, match="taken to be the same, though its code and settings cannot be"):
        assert sweep("s", {"reward": [partial(scaled, by=1)]}) == rows


def test_a_member_that_was_replaced_by_another_is_refused():
    sweep("s", {"step_size": [0, 30]}, seeds=[0, 1, 2, 3])
    results = Path("s/results.csv").read_text()
    for other, difference in [("run-004", "step_size is 30, not 0"), ("run-001", "seed is 1, not 0")]:
        shutil.rmtree("s/run-000")
        shutil.copytree(f"s/{other}", "s/run-000")
        for use in (lambda: sweep("s", {"step_size": [0, 30]}, seeds=[0, 1, 2, 3]), lambda: names("s")):
            with pytest.raises(
                ValueError, match=f"run-000 is not the run that sweep.json lists: its {difference}"
            ):
                use()
    assert Path("s/results.csv").read_text() == results


@pytest.mark.parametrize(
    ("damage", "rows_left"),
    [
        (lambda lines: lines[:2], 2),
        (lambda lines: [], 0),
        (lambda lines: lines[2:], 0),
        (lambda lines: [*lines[:3], "{}\n"], 3),
    ],
)
def test_lost_rows_of_metrics_change_no_result_and_get_a_warning(damage, rows_left):
    rows, path = sweep("s", {}), Path("s/run-000/metrics.jsonl")
    path.write_text("".join(damage(path.read_text().splitlines(keepends=True))))
    with pytest.warns(UserWarning, match=r"metrics\.jsonl (has only \d of its 4 rows|is damaged at row)"):
        assert sweep("s", {}) == rows
    with pytest.warns(UserWarning, match=r"metrics\.jsonl"):
        assert len(jsh.load("s/run-000").metrics) == rows_left


def test_each_agents_return_the_learners_mean_and_the_task_are_logged():
    tasks = {
        "hare_reward": {"schedule": [100, 20, 20]},
        "agent_config": {"per_env": [[{}, {}], [{}, {"can_hunt": False}]]},
    }
    rows = bandit.train(
        ENV,
        out="a",
        tasks=tasks,
        partners={1: "hare_hunter"},
        **BRIEF | {"rollout_length": 1, "total_steps": 32},
    ).metrics
    # An episode has the task of the update that started it.
    assert (
        [row["task_hare_reward"] for row in rows] == [row["return_1"] for row in rows] == [100, 100, 60, 20]
    )
    for row in rows:
        assert (
            row["learner_return"]
            == row["return_0"]
            == pytest.approx(2 * row["mean_return"] - row["return_1"], abs=1e-4)
        )
        assert (row["task_agent_config_0"], row["task_agent_config_1"]) == (0.5, 0.5)
    for table in (rows, analysis.learning_curves("a")):
        assert "task hare reward" in [axes.get_ylabel() for axes in plots.learning_curves(table).axes]
    (run,) = analysis.compare("a", "learner_return", episodes=8)["runs"]
    assert run["learner_return"] == pytest.approx(2 * run["mean_return"] - 3)
