"""Two runs are pooled only if they are the same experiment. The toy learner makes the runs."""

import csv
import json
import shutil
import warnings
from functools import partial
from pathlib import Path

import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis
from jaxstaghunt.analysis import plots
from jaxstaghunt.analysis.conditions import replicates
from jaxstaghunt.cli import main
from jaxstaghunt.learners import LEARNERS
from tests.bandit import BRIEF, GAME, bandit

ENV = jsh.make(**GAME)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(LEARNERS, "bandit", "tests.bandit:BANDIT")


def train(out, seed=0, **options):
    bandit.train(ENV, out=out, seed=seed, **BRIEF | options)
    return out


def sweep(out, vary, **options):
    return bandit.sweep(ENV, vary, out=out, **BRIEF | options)


def names(*folders):
    return [member.name for member in replicates(folders)]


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
    for seed, (parent, child) in enumerate(["ac", "bd"]):
        edit(
            f"{train(child, seed, init_from=train(parent, seed))}/run.json",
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
    again = analysis.evaluate(ENV, jsh.load("s/run-001"), seed=runs[1]["evaluation_seed"], episodes=8)
    assert runs[1]["mean_return"] == again["mean_return"]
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
        del record["computes"]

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


def seeds_of(report):
    return {row["run"]: row["evaluation_seed"] for row in report["runs"]}


def test_each_seed_plays_episodes_of_its_own_wherever_it_lies_and_a_lone_run_the_callers():
    sweep("s", {"step_size": [0, 1]}, seeds=[0, 1])
    seeds = seeds_of(analysis.compare("s", episodes=8))
    assert len({*seeds.values(), *seeds_of(analysis.compare("s", episodes=8, seed=1)).values()}) == 8
    shutil.copytree("s/run-003", "moved")
    report = analysis.compare(["moved", "s/run-000", "s/run-002"], episodes=8)
    assert seeds_of(report) == {"moved": seeds["s/run-003"], "s/run-000": 0, "s/run-002": seeds["s/run-002"]}
    assert (report["provenance"]["seed"], len(report["provenance"]["games"])) == (0, 1)


def test_a_run_counts_once_however_it_is_named_or_copied():
    sweep("s", {"step_size": [1]}, seeds=[0, 1, 2])
    Path("link").symlink_to("s/run-001")
    shutil.copytree("s", "copy")
    once = analysis.compare("s", episodes=8)
    assert analysis.compare(["s", Path("s").absolute(), "s/../s"], episodes=8) == once
    assert [str(each.folder) for each in replicates(["link", "s"])] == ["link", "s/run-000", "s/run-002"]
    Path("s/run-002/weights.npz").unlink()
    with pytest.warns(UserWarning, match=r"left out: s/run-002 \(repeat\), copy/run-000 \(repeat\)"):
        report = analysis.compare(["s", "copy"], episodes=8)
    assert [row["values"] for row in report["conditions"]] == [once["conditions"][0]["values"]]
    assert [row["status"] for row in report["left_out"]] == ["repeat"] * 3


def test_the_report_and_its_tables_say_which_seeds_diverged_or_have_not_finished(capsys):
    warnings.simplefilter("ignore")

    def overflowing(turn):
        return turn.reward * turn.env.game.hare_reward**9

    rows = sweep("s", {"hare_reward": [1, 1e6]}, seeds=[0, 1, 2], reward=overflowing)
    assert [row["status"] for row in rows] == ["finished"] * 3 + ["diverged"] * 3
    Path("s/run-000/weights.npz").unlink()
    report = analysis.compare("s", episodes=8)
    counts = [(row["seeds"], row["diverged"], row["unfinished"]) for row in report["conditions"]]
    assert (counts, report["differences"]) == ([(2, 0, 1), (0, 3, 0)], [])
    ticks = plots.conditions(report["conditions"]).axes[0].get_yticklabels()
    assert [each.get_text().splitlines()[-1] for each in ticks] == ["(1 unfinished)", "(3 diverged)"]
    assert main(["compare", "s", "--episodes", "8", "--out", "s.csv"]) == 0
    assert ["s/run-005", "hare_reward", "1000000", "2", "diverged"] in map(
        str.split, capsys.readouterr().out.splitlines()
    )
    with Path("s.csv").open() as file:
        statuses = [row["status"] for row in csv.DictReader(file)]
    assert statuses == ["finished"] * 2 + ["unfinished"] + ["diverged"] * 3


def test_returns_of_different_games_have_no_difference_until_one_is_chosen():
    sweep("s", {"hare_reward": [3, 30]}, seeds=[0, 1], step_size=0)

    def difference(*metric, **options):
        (row,) = analysis.compare("s", *metric, threshold=1, episodes=8, **options)["differences"]
        return row["games_differ_in"], [row[name] is None for name in row if "difference" in name]

    assert difference() == difference("mean_return") == (["hare_reward"], [True] * 4)
    assert difference("hares") == (["hare_reward"], [False] * 4)
    assert difference(hare_reward=3) == ([], [False] * 4)


def test_the_learners_return_is_the_default_and_an_early_folder_has_it_too():
    train("beside", partners={1: "hare_hunter"}, step_size=0)
    (row,) = analysis.compare("beside", episodes=8)["conditions"]
    assert (row["metric"], row["mean"] < 1) == ("learner_return", True)  # The partner gets 3.
    path = Path(train("early"), "metrics.jsonl")
    path.write_text(path.read_text().replace("learner_return", "unknown"))
    (axes,) = plots.learning_curves(analysis.learning_curves(["beside", "early"])).axes
    beside, early = (jsh.load(each).metrics for each in ("beside", "early"))
    assert [line.get_ydata().tolist() for line in axes.lines] == [
        [row["return_0"] for row in beside],
        [row["mean_return"] for row in early],
    ]
    assert [plots.learning_curves(rows).axes[0].get_ylabel() for rows in (beside, early)] == [
        "learners' return",
        "return",
    ]


def test_a_metric_with_the_name_of_a_setting_splits_no_condition():
    def step_size(turn):
        return turn.reward

    sweep("s", {"step_size": [0, 1]}, seeds=[0, 1, 2])
    report = analysis.compare("s", step_size, episodes=8)
    assert [(row["step_size"], row["seeds"]) for row in report["conditions"]] == [(0, 3), (1, 3)]

    def status(turn):
        return turn.reward

    with pytest.raises(ValueError, match="metric cannot have the name status"):
        analysis.compare("s", status)
    assert [row["step_size_setting"] for row in report["runs"]] == [0, 0, 0, 1, 1, 1]
    assert [row["step_size"] for row in report["runs"]] == pytest.approx(
        [row["mean_return"] for row in report["runs"]]
    )


def recorded(out, seed, copies=(), top=(), **values):
    """A copy of the run `first` with another record, which is all that a condition rests on."""
    shutil.copytree("first", out)
    edit(f"{out}/run.json", lambda record: record.update(top, seed=seed))
    edit(f"{out}/run.json", lambda record: record["hyperparameters"].update(values))
    for partner in copies:
        shutil.copytree(partner["run"], Path(out, "partners", partner["digest"]))
    return out


def pooled(*folders):
    found = names(*folders)
    return [found.index(name) for name in found]


def test_a_pool_is_its_members_and_their_odds():
    train("first")
    pools = [
        ["random", "still"],
        ["still", "random"],
        ["still", "random", "random", "still"],
        ["still", "still", "random"],
        "still",
        ["still", "still"],
    ]
    runs = [recorded(f"r{seed}", seed, partners={"1": pool}) for seed, pool in enumerate(pools)]
    assert pooled(*runs) == [0, 0, 0, 3, 4, 4]


def test_partners_of_one_condition_pool_while_each_run_has_its_own():
    def beside(out, seed, *partners):
        entries = [{"run": each, "digest": each * 16} for each in partners]
        return recorded(out, seed, entries, partners={"1": entries if len(entries) > 1 else entries[0]})

    train("first")
    recorded("a", 0), recorded("b", 1), recorded("c", 2, step_size=9), recorded("d", 3, top={"steps": 32})
    runs = [beside(f"with-{each}", 0, each) for each in "abcd"] + [beside("both", 1, "a", "b")]
    assert pooled(*runs) == [0, 0, 2, 3, 4]
    assert names(*runs)[0] == "partners a@aaaaaa in seat 1 and 1 more"
    assert pooled("with-a", "with-b", beside("again", 1, "a")) == [0, 1, 0]


def test_runs_that_share_one_of_several_parents_are_no_independent_seeds():
    sweep("s", {"init_from": [train("a"), train("b", 1)]}, seeds=[0, 1])
    assert names("s") == ["init_from a"] * 2 + ["init_from b"] * 2


def test_objects_that_compute_otherwise_or_were_only_named_are_not_pooled():
    train("first")
    described = {"custom": "mine.kind", "settings": {}, "code": "3.11:0"}
    tops = [{"computes": {"tracer": str(at), "digests": {"reward": [each]}}} for at, each in enumerate("xxy")]
    runs = [recorded(f"r{seed}", seed, top=top, reward=described) for seed, top in enumerate([*tops, {}])]
    assert pooled(*runs) == [0, 0, 2, 3]
    assert len(plots.learning_curves(analysis.learning_curves(runs)).legends[0].texts) == 3
    assert pooled(*(recorded(f"n{seed}", seed, reward={"custom": "partial"}) for seed in (0, 1))) == [0, 1]
