"""The commands that study runs, on one tiny sweep."""

import csv
import functools
import json
import shutil
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
from PIL import Image

import jaxstaghunt as jsh
from jaxstaghunt import analysis, mappo
from jaxstaghunt._core.options import subset
from jaxstaghunt.cli import COMMANDS, flags
from jaxstaghunt.cli.flags import spelled
from jaxstaghunt.runs import weights

ENV = jsh.make("StagHunt-Pair-v0", height=7, width=9, vision_radius=1, max_turns=8, resource_density=0.4)
BRIEF = {"total_steps": 64, "num_envs": 4, "rollout_length": 8, "net_hidden_sizes": [8], "critic": "local"}
FLAGS = "--env StagHunt-Pair-v0 --height 7 --width 9 --vision-radius 1 --max-turns 8 --resource-density 0.4"
SUITE = "--suite suite.json --episodes 8"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "s"
    with mock.patch("jaxstaghunt.runs.sweeps.DEFAULT_EPISODES", 8):  # As below, so that programs are shared.
        mappo.sweep(ENV, {"stag_reward": [6, 100]}, seeds=[0, 1], out=folder, keep_weights_every=32, **BRIEF)
    return folder


@pytest.fixture
def ask(command, trained):
    shutil.copytree(trained, "s")
    scenario = {"name": "alone", "partners": ["still"], "random_return": 0, "best_return": 10}
    params = subset(ENV.params, ("height", "width", "vision_radius", "max_turns", "resource_density"))
    for name, best in {"suite": 10, "other": 20}.items():
        suite = {"env": ENV.id, "params": params, "scenarios": [scenario | {"best_return": best}]}
        Path(f"{name}.json").write_text(json.dumps(suite))

    def ask(line):
        code, out, err = command(f"{line} --json")
        assert code == 0, err
        return json.loads(out)

    return ask


def table(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def test_a_sweep_is_evaluated_by_condition_with_the_seed_as_the_unit(ask, command):
    report = ask("evaluate s --episodes 8 --metric hares --threshold 1 --out e.json")
    assert [(row["stag_reward"], row["seeds"], row["threshold"]) for row in report["conditions"]] == [
        (6, 2, 1),
        (100, 2, 1),
    ]
    alone = ask(f"evaluate s/run-003 --episodes 8 --seed {report['runs'][3]['evaluation_seed']}")
    assert report["conditions"][1]["values"][1] == report["runs"][3]["hares"] == alone["hares"]
    assert ask("plot e.json") == {"out": "conditions.png", "what": "conditions"}
    Path("s/run-000/weights.npz").unlink()
    code, out, err = command("evaluate s --episodes 8")
    assert (code, "s/run-000" in err.splitlines()[0], "interquartile" in out) == (0, True, True)


def test_a_sweep_is_scored_across_seeds_and_a_name_across_episodes(ask, command):
    report = ask(f"score s still {SUITE} --out s.json")
    cheap, _, still = report["conditions"]
    assert [(row["name"], row["seeds"]) for row in report["conditions"]] == [
        ("stag_reward 6", 2),
        ("stag_reward 100", 2),
        ("still", 1),
    ]
    seeds = [
        ask(f"score {row['run']} {SUITE} --seed {row['evaluation_seed']}")["score"]
        for row in report["runs"][:2]
    ]
    margin = 12.706 * abs(seeds[0] - seeds[1]) / 2
    assert cheap["values"] == seeds
    assert cheap["score_interval"] == pytest.approx(np.mean(seeds) + np.array([-margin, margin]), abs=1e-3)
    assert cheap["scenarios"][0]["score_interval"] == cheap["score_interval"]
    assert (still["score"], still["score_interval"], len(report["differences"])) == (0, [0, 0], 3)
    assert ask("plot s.json")["what"] == "scores"
    code, out, _ = command(f"score s {SUITE} --out s.csv")
    assert (code, "all of suite.json" in out) == (0, True)
    assert [(row["run"], row["scenario"]) for row in table("s.csv")[:2]] == [
        ("s/run-000", "alone"),
        ("s/run-000", ""),
    ]
    assert ask(f"score s/run-000 s/run-001 {SUITE}")["score_interval"] == cheap["score_interval"]


def test_a_copy_of_a_run_does_not_pass_for_another_seed_in_silence(ask):
    shutil.copytree("s/run-001", "copy")
    with pytest.warns(UserWarning, match=r"left out: copy \(repeat\)"):
        rows = analysis.learning_curves(["s", "copy"], "entropy")
    assert list(rows[0]) == ["run", "stag_reward", "seed", "steps", "entropy"]


def test_evaluate_writes_tables_in_which_text_stays_text(ask):
    roster = """--agent-config '[{kind: "=1+1"}, {kind: B}]'"""
    report = ask(f"evaluate random still {FLAGS} {roster} --episodes 8 --out new/e.csv --events turns.csv")
    overall, _, first, second = table("new/e.csv")
    assert [float(overall[f"hares{part}"]) for part in ("", "_low", "_high")] == [
        report["hares"],
        *report["hares_interval"],
    ]
    assert (first["kind"], second["hares"]) == ("'=1+1", "0.0")
    turns = table("turns.csv")
    assert (len(turns), sum(int(row["hares"]) for row in turns)) == (8 * 8 * 2, 8 * report["hares"])


def test_a_run_stands_in_for_a_scripted_player_in_the_dilemma(ask, command):
    report = ask("dilemma --cooperator s/run-002 --defector still --episodes 8 --out d.json")
    assert (report["P"], report["P_interval"], report["is_stag_hunt"]) == (0, [0, 0], False)
    assert report["R"] > 0
    assert ask("plot d.json --out d.pdf")["what"] == "schelling"
    line = "dilemma --cooperator s/run-002 --defector still --episodes 8 --vary hare_reward=[3,30]"
    low, high = ask(f"{line} --out map.json")["dilemmas"]
    assert (low["R"], high["R"] > low["R"]) == (report["R"], True)
    assert ask("plot map.json")["what"] == "payoffs"
    assert "risk_dominant" in command(line)[1]


def test_crossplay_refuses_runs_of_different_games_until_a_flag_decides(ask, command):
    assert "s/run-000 was trained with stag_reward 6.0, but s/run-002 with 100.0" in command("crossplay s")[2]
    report = ask("crossplay s still --stag-reward 12 --episodes 8 --out c.json")
    assert (report["players"][-2:], np.shape(report["matrix"]), report["matrix"][4][4]) == (
        ["s/run-003", "still"],
        (5, 5),
        0,
    )
    assert report["matrix"][0][4] == report["crossplay"][4]["mean_return"]
    assert ask("plot c.json")["what"] == "crossplay"
    record = json.loads(Path("s/run-001/run.json").read_text())
    record["params"]["hidden_identity"] = ["id"]
    Path("s/run-001/run.json").write_text(json.dumps(record))
    assert len(ask("crossplay s/run-000 s/run-001 --episodes 8")["crossplay"]) == 4  # Each keeps its encoder.
    assert "run-001 is not the run that sweep.json lists" in command("crossplay s")[2]
    assert (
        "s/run-000 cannot play this game: the run's agents are"
        in command("crossplay s/run-000 --env StagHunt-v0")[2]
    )


def test_probing_during_training_changes_nothing_and_matches_the_kept_weights(ask, command):
    log, seen = analysis.ProbeLog(every=32, probes="choice", episodes=8), []
    watched = mappo.train(ENV, watch=lambda run: (log(run), seen.append(run)), **BRIEF)
    alone = mappo.train(ENV, out="alone", keep_weights_every=32, **BRIEF)
    assert jax.tree.all(jax.tree.map(np.array_equal, watched.policy.weights, alone.policy.weights))
    assert jax.tree.all(
        jax.tree.map(np.array_equal, seen[0].policy.weights, mappo.load("alone", steps=32).policy.weights)
    )
    assert ask("probe alone --probes choice --over-training --episodes 8")["probes"] == log.rows
    rows = ask("probe s --over-training --episodes 8 --out p.json")["probes"]
    assert {(row["stag_reward"], row["seed"], row["steps"]) for row in rows} == {
        (r, s, n) for r in (6, 100) for s in (0, 1) for n in (32, 64)
    }
    assert ask("plot p.json")["what"] == "probes"
    assert "first_punishment" in command("probe alone --episodes 8")[1]


def test_a_scripted_partner_holds_its_seat_in_training_and_comes_back_with_the_run(ask, command, monkeypatch):
    monkeypatch.setattr("jaxstaghunt.cli.training.DEFAULT_EPISODES", 8)
    brief = "--total-steps 32 --num-envs 4 --rollout-length 8 --net-hidden-sizes 8 --no-pictures"
    ask(f"train {FLAGS} {brief} --partners '{{1: hare_hunter}}' --out run")
    assert json.loads(Path("run/run.json").read_text())["hyperparameters"]["partners"] == {"1": "hare_hunter"}
    assert mappo.load("run").policy.partners == mappo.load("run", partners={1: "hare_hunter"}).policy.partners
    assert ask(f"score run {SUITE}")["partners_met"] == []
    learner, partner = ask("evaluate run --episodes 8")["agents"]
    assert (learner["costs"] > 0, partner["costs"], partner["hares"] > learner["hares"]) == (True, 0, True)


@pytest.mark.parametrize(
    "line", ["s", "s/run-000 s/run-002", "s --what conditions --episodes 8", "s --what probes --episodes 8"]
)
def test_folders_are_plotted_and_no_figure_is_overwritten(ask, command, line):
    assert Image.open(ask(f"plot {line}")["out"]).width > 500
    assert "never overwritten" in command(f"plot {line}")[2]


def test_a_file_that_is_no_report_and_a_missing_package_get_one_line(command, monkeypatch):
    Path("a.json").write_text('{"crossplay": [{"player": 1}]}')
    Path("b.json").write_text("[]")
    assert "a.json is damaged" in command("plot a.json")[2]
    assert "is not the JSON of evaluate" in command("plot b.json")[2]
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "jaxstaghunt.analysis.plots")
    monkeypatch.delattr(analysis, "plots")
    assert command("plot a.json") == (
        2,
        "",
        "jaxstaghunt: plotting needs matplotlib: pip install matplotlib, or '.[plot]' in the clone\n",
    )


def test_render_films_the_median_of_the_first_episodes_that_evaluate_plays(ask):
    report = ask("render s/run-000 --seed 3 --out films/a.gif")
    with Image.open("films/a.gif") as film:
        assert (film.n_frames, film.width, film.info["duration"], report["turns"]) == (9, 9 * 32, 160, 8)
    rows = analysis.events(ENV.replace(stag_reward=6), mappo.load("s/run-000"), seed=3, episodes=31)
    totals = np.bincount([row["episode"] for row in rows], [row["reward"] for row in rows])
    assert sum(report["returns"]) == pytest.approx(totals[report["episode"]])
    assert totals.min() < totals[report["episode"]] == pytest.approx(np.median(totals))
    best = ask(f"render s/run-000 --seed 3 --episode {totals.argmax()} --out best.gif")
    assert sum(best["returns"]) == pytest.approx(totals.max())
    ask("render s/run-000 --seed 3 --no-caption --tile 8 --fps 2 --viewer 1")
    with Image.open("episode.gif") as film:
        assert (film.size, film.info["duration"] % 500) == ((9 * 8, 7 * 8), 0)


# For each command, a line that works, and for each of its flags, words to add that must change the result.
FEW = "--episodes 8"
LINES = {
    "evaluate": f"s/run-000 {FEW}",
    "score": f"s/run-000 {SUITE}",
    "anchors": SUITE,
    "dilemma": f"--cooperator s/run-000 --defector still {FEW}",
    "probe": f"s/run-000 --probes first_attack {FEW}",
    "crossplay": f"s/run-000 {FEW}",
    "compare": f"s/run-000 s/run-001 {FEW}",
    "plot": f"s/run-000 --what occupancy {FEW}",
    "render": "s/run-000",
}
VALUES = {
    "seed": "5", "episodes": "16", "json": "", "config": "c.yaml", "out": "a.json", "events": "e.csv",
    "cooperator": "still", "defector": "s/run-000", "probes": "choice", "vary": "hare_reward=[9]",
    "over_training": "", "what": "punishment", "viewer": "0", "caption": "false", "tile": "8", "fps": "2",
    "env": "StagHunt-Pair-v0 --height 7 --width 9 --max-turns 8", "steps": "32",
    "metric": "hares", "threshold": "1", "partners": "still", "groups": "x y", "by_subject": "",
    "by_partner": "", "suite": "other.json", "episode": "40", "greedy": "", "per_episode": "rows.csv",
}  # fmt: skip
BY_AGENT = "groups", "by_subject", "by_partner"
SPECIAL = {
    ("evaluate", "metric"): (f"s {FEW}", "hares"),
    ("evaluate", "threshold"): (f"s {FEW}", "1"),
    ("probe", "env"): (
        f"still --probes choice {FEW} --height 7 --width 9 --vision-radius 1",
        "StagHunt-Pair-v0",
    ),
    ("plot", "suite"): (f"s/run-000 --what scores {SUITE}", "other.json"),
    ("score", "baselines"): (f"still --suite practice-v1 {FEW}", ""),
    ("plot", "baselines"): (f"still --what scores --suite practice-v1 {FEW}", ""),
    ("plot", "metric"): ("s", "entropy"),
    ("plot", "threshold"): (f"s/run-000 --what conditions {FEW}", "1"),
    ("plot", "probes"): (f"s/run-000 --what probes {FEW}", "choice"),
    ("plot", "over_training"): (f"s/run-000 --what probes --probes choice {FEW}", ""),
    **{("plot", flag): (f"s/run-000 --what probes --probes choice {FEW}", VALUES[flag]) for flag in BY_AGENT},
    ("evaluate", "metrics"): (f"{LINES['evaluate']} --plugin tests.rules.examples", "hits"),
    ("compare", "groups"): (f"{LINES['compare']} --metric hits_per_pair_across", "x y"),
    ("plot", "out"): (LINES["plot"], "a.svg"),
    ("render", "fog"): (f"{LINES['render']} --viewer 0", ""),
    ("render", "out"): (LINES["render"], "a.gif"),
}


@pytest.mark.parametrize("name", LINES)
def test_every_flag_changes_the_result(ask, command, name):
    @functools.cache
    def result(line):
        before = set(Path().iterdir())
        code, out, err = command(f"{name} {line}")
        assert code == 0, err
        return out, {path.name: (path.read_bytes(), path.unlink()) for path in set(Path().iterdir()) - before}

    Path("c.yaml").write_text("seed: 5")
    kept = weights.read(path := Path("s/run-000/earlier_weights/32.npz"))
    weights.write(path, kept | {"actor/output/bias": kept["actor/output/bias"] + 9 * np.eye(9, dtype="f")[7]})
    for flag in COMMANDS[name].flags.keys() - {"players", "sources", "folders", "plugin", *flags.ENVIRONMENT}:
        line, value = SPECIAL.get((name, flag)) or (LINES[name], VALUES[flag])
        assert result(line) != result(f"{line} {spelled(flag)} {value}"), flag


@pytest.mark.parametrize("name", ["payoffs.json", "payoffs.csv"])
def test_evolution_reads_what_crossplay_wrote_and_plot_draws_it(command, name):
    game = "--num-agents 2 --height 5 --width 6 --max-turns 5 --resource-density 0.5 --stag-reward 0"
    rows = json.loads(command(f"crossplay random still {game} --episodes 64 --out {name} --json")[1])[
        "crossplay"
    ]
    status, out, _ = command(f"evolution {name} --population 10 --out report.json")
    assert (status, "by chance it is 1 in 10" in out) == (0, True)
    report = json.loads(Path("report.json").read_text())
    assert report == analysis.evolution(rows, population=10)
    assert json.loads(command("plot report.json --json")[1])["what"] == "evolution"
    assert "is not the JSON of crossplay" in command("evolution report.json")[2]


def test_evolution_reads_a_table_as_a_spreadsheet_saves_it(command):
    lines = ["Player;Partner;Mean_return", "a;a;100", "a;b;20", ";;", "b;a; 70", " ", "b;b;65"]
    Path("payoffs.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    players = json.loads(command("evolution payoffs.csv --json")[1])["players"]
    assert players[0] == {"player": "a", "basin": 0.4, "basin_interval": None}
