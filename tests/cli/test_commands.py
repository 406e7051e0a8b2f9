import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import jaxstaghunt as jsh
from jaxstaghunt.acting.play import play_episodes
from jaxstaghunt.cli import output, pictures

TRAIN = (
    "train --env StagHunt-Dilemma-v0 --height 5 --width 6 --vision-radius 1 --max-turns 8 "
    "--resource-density 0.5 --total-steps 100 --num-envs 4 --rollout-length 8 --net-hidden-sizes 8 --seed 2 "
    "--no-pictures"
)


def test_train_then_evaluate_from_the_folder_alone(command, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "film", mock.Mock(wraps=pictures.film))
    code, out, err = command(f"{TRAIN} --out run --json --pictures")
    trained = json.loads(out)
    assert (code, trained["steps"], trained["out"], trained["episodes"]) == (0, 128, "run", 1024)
    assert "100%  128 steps" in err
    assert (trained["device"], trained["num_devices"], err.splitlines()[0]) == (
        "cpu",
        1,
        "Training on the CPU.",
    )
    run, filmed = jsh.load("run"), pictures.film.call_args.args[1].last_reward.sum() / 2
    returns = play_episodes(run.env, run.policy, seed=2, episodes=1024).mean_return
    assert filmed == pytest.approx(np.sort(returns)[512])
    assert json.loads((tmp_path / "run" / "run.json").read_text())["params"]["stag_reward"] == 12

    (tmp_path / "run").rename(tmp_path / "moved")
    code, out, _ = command("evaluate moved --seed 2 --json --out report.json")
    report = json.loads(out)
    assert report == json.loads((tmp_path / "report.json").read_text())
    assert report["provenance"] == trained["provenance"]
    shared = [f"{name}{part}" for name in ("mean_return", "stags", "hares") for part in ("", "_interval")]
    assert [report[name] for name in shared] == [trained[name] for name in shared]
    assert [
        Image.open(tmp_path / "moved" / name).format for name in ("episode.gif", "learning_curve.png")
    ] == ["GIF", "PNG"]
    assert report["mean_return_interval"][0] < report["mean_return"] < report["mean_return_interval"][1]
    assert json.loads(command("evaluate moved --json --resource-density 0")[1])["hares"] == 0
    for refused, message in [
        ("--vision-radius 2", "change the layout of the observation"),
        ("--env StagHunt-v0", "of the kinds"),
        ("--out report.json", "never overwritten"),
    ]:
        assert message in command(f"evaluate moved {refused}")[2]


def test_train_prints_a_table_and_finds_a_new_folder_each_time(command, tmp_path):
    rows = [line.split()[0] for _ in range(2) for line in command(TRAIN)[1].splitlines() if "±" in line]
    assert rows == ["trained", "random"] * 2
    names = sorted(path.name for path in (tmp_path / "runs").iterdir())
    assert names == ["StagHunt-Dilemma-v0-seed2", "StagHunt-Dilemma-v0-seed2-2"]


def test_a_stopped_run_resumes_and_its_earlier_weights_play(command, monkeypatch):
    straight = json.loads(command(f"{TRAIN} --json")[1])
    with monkeypatch.context() as patch:
        patch.setattr(output, "say", lambda _: signal.raise_signal(signal.SIGTERM))
        code, _, err = command(f"{TRAIN} --out 'my run' --checkpoint-every 1 --keep-weights-every 64")
    assert code == 143
    assert err.endswith("jaxstaghunt train --resume 'my run' --no-pictures\n")
    (Path("my run") / "checkpoints" / "64" / "_METADATA").write_text("{")
    assert "memory_budget is 1e-05" in command("train --resume 'my run' --memory-budget 0.00001")[2]
    code, out, err = command("train --resume 'my run' --json")
    assert (code, json.loads(out)["mean_return"]) == (0, straight["mean_return"])
    assert "jaxstaghunt: warning: checkpoint" in err.splitlines()[1]
    earlier = json.loads(command("evaluate 'my run' --steps 64 --seed 2 --json")[1])
    assert earlier["mean_return"] != straight["mean_return"]
    continued = json.loads(command(f"{TRAIN} --init-from 'my run' --learning-rate 0 --json")[1])
    assert continued["mean_return"] == straight["mean_return"]


def test_a_sweep_prints_a_row_for_each_run_and_resumes_from_its_folder(command):
    line = (
        TRAIN.replace("train", "sweep")
        .replace("--no-pictures", "")
        .replace("--seed 2", "--seeds 2 3 --vary stag-reward=[12,0] --out s")
    )
    code, out, _ = command(line)
    assert (code, [row.split()[:3] for row in out.splitlines() if "finished" in row][2]) == (
        0,
        ["run-002", "0", "2"],
    )
    assert ("mean_return" in out, out.count("game: "), "stag_reward=0" in out) == (True, 2, True)
    (Path("s") / "results.csv").unlink()
    rows = json.loads(command("sweep --resume s --json")[1])["runs"]
    assert (
        rows[0]["mean_return"] == json.loads(command("evaluate s/run-000 --seed 2 --json")[1])["mean_return"]
    )
    assert len((Path("s") / "results.csv").read_text().splitlines()) == 5
    assert "use jaxstaghunt sweep --resume s" in command("train --resume s")[2]
    assert "use jaxstaghunt train --resume s/run-000" in command("sweep --resume s/run-000")[2]
    shutil.rmtree("s/run-003")
    assert "the sweep s lacks run-003; use jaxstaghunt sweep --resume s" in command("compare s")[2]
    with Path("s/run-000/metrics.jsonl").open("a") as file:
        file.write("\n")
    assert command("plot s/run-000")[::2] == (0, "Drew learning_curves.png.\n")
    Path("s/run-000/metrics.jsonl").write_text("{}\n")
    assert "metrics.jsonl is damaged at row 1" in command("plot s/run-000 --out b.png")[2]
    Path("s/run-000/metrics.jsonl").unlink()
    Path("s/run-000/episode.gif").write_text("mine")
    code, out, err = command("train --resume s/run-000 --json")
    assert (code, json.loads(out)["steps"], "has only 0 of its 4 rows" in err) == (0, 128, True)
    assert Path("s/run-000/episode.gif").read_text() == "mine"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "did you mean 'train'"),
        ("train --env Nope", "unknown environment id 'Nope'"),
        ("train --stag-health 0", "stag_health must be"),
        ("train --resume nowhere", "nowhere is not a run folder"),
        ("train --resume nowhere --seed 1", "--seed cannot be given with --resume"),
        ("train --resume nowhere --total-steps 9", "or train further in a new run"),
        ("train --init-from stag_hunter", "is a scripted player, with no weights"),
        ("train --num-processes 2", "give all of --coordinator"),
        ("evaluate --steps 5", "steps needs a run folder"),
        ("sweep --resume nowhere", "nowhere is not a sweep folder"),
        ("sweep --vary stag_reward=6", "must be a list"),
        ("sweep --vary stag_reward", "NAME=JSON_LIST"),
        ("sweep --vary stag_reward=[6] --vary stag-reward=[7]", "'stag_reward' is given twice"),
        ("sweep --vary stag_reward=[6] --stag-reward 7", "both varied and given one value"),
        (
            f"sweep --vary height={[*range(99)]} width={[*range(99)]} max_turns={[*range(99)]}".replace(
                ", ", ","
            ),
            "970,299 comb",
        ),
        ("sweep --seed 1 --seeds 2 3", "not both"),
        ("train --stag-rewards 1", "did you mean '--stag-reward'"),
        ("train --seed", "--seed: expected 1 argument"),
        ("train --out=--", "--out: expected 1 argument"),
        ("train stray", "stray"),
        ("train --stag-reward 0,5", "0,5 has a comma"),
        ("train --height 1e6", "height must be a whole number from 1 to 512"),
        ("train --stag-health 1e10", "stag_health must be a whole number from 1 to 255"),
        ("train --num-envs 16e6", "GB on a device that has"),
        ("train --net-hidden-sizes 16384 16384 16384 16384 16384 16384 16384", "lower --net-hidden-sizes"),
        ("train --partners '{1: hare_huntr}'", "did you mean 'hare_hunter'"),
        ("evaluate stag_hunter random", "or 3, one for each"),
        ("evaluate --threshold 3", "needs a sweep folder"),
        ("evaluate . ", "is not a run folder: it has no run.json"),
        ("dilemma --num-agents 1", "needs two agents with can_hunt"),
        ("dilemma --vary height=[5,6]", "height is not a swept parameter"),
        ("probe", "name who to probe"),
        ("probe still --probes chioce", "there is no probe chioce"),
        ("probe still --probes choice choice", "with different names"),
        ("probe still --height 6 --width 6", "too large for a grid of 6 x 6"),
        ("probe still --over-training", "kept no earlier weights"),
        ("crossplay", "name who meets"),
        ("plot", "name what to draw"),
        ("plot . --out a.txt", "out must end in .png or .pdf"),
        ("plot . --episodes 5", "--episodes has no effect on learning_curves"),
        ("plot .", "has no run.json"),
        ("render --out a.png", "out must end in .gif"),
        ("render --out s3://bucket/a.gif", "not on a local file system"),
        ("evaluate --out a.csv --events ./b/../a.csv", "must be two files"),
        ("train --memory-budget 0.001", "memory_budget is 0.001"),
        ("play --seat 3", "seat must be a whole number from 0 to 2"),
        ("train --config none.yaml", "cannot read none.yaml"),
        ("evaluate \x1b[2Jrun", r"\x1b[2Jrun is not a run folder"),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing_behind(command, tmp_path, line, message):
    code, out, err = command(line)
    assert (code, out, err.count("\n"), list(tmp_path.iterdir())) == (2, "", 1, [])
    assert message in err


def test_the_module_runs_as_the_command():
    result = subprocess.run(
        [sys.executable, "-m", "jaxstaghunt", "train", "--help"], capture_output=True, text=True
    )
    assert result.returncode == 0
    assert "--stag-reward" in result.stdout
