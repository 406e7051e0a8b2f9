"""What every command does about progress, errors, its cache, and files that are not its own."""

import contextlib
import csv
import io
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

import jax
import pytest

from jaxstaghunt._core import progress
from jaxstaghunt._core.options import close_name
from jaxstaghunt.acting import play
from jaxstaghunt.cli import COMMANDS, analyses, devices, output, pictures
from jaxstaghunt.cli import progress as shown

TINY = "--map P2P --vision-radius 0 --max-turns 2"


def test_stages_within_stages_make_one_share():
    stages = []
    with progress.watching(lambda listed: contextlib.nullcontext(stages.append(listed))):
        shares = [
            progress.share_done(stages[0])
            for _ in progress.counted("outer", "ab")
            for _ in progress.counted("inner", "abcd")
        ]
    assert (shares, stages) == ([part / 8 for part in range(8)], [[]])


def test_a_log_gets_lines_while_the_work_makes_no_progress(monkeypatch):
    lines, has_spoken = [], threading.Event()
    monkeypatch.setattr(shown, "PAUSES", [0, 3600])
    monkeypatch.setattr(output, "say", lambda line: (lines.append(line), has_spoken.set()))
    with progress.watching(shown.display), progress.stage("cross-play", total=4, done=1):
        assert has_spoken.wait(60)
    assert lines[0].startswith(" 25%  cross-play, after 0:00:")


def test_a_terminal_gets_a_bar_in_which_text_stays_text(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress.watching(shown.display), progress.stage("[red]\x1b[2J", total=4, done=1):
        pass
    assert " 25%" in terminal.getvalue()
    assert r"[red]\x1b[2J" in terminal.getvalue()


@pytest.mark.parametrize(("line", "name"), [("render still", "a.gif"), ("evaluate --episodes 2", "a.json")])
def test_a_file_that_appears_meanwhile_is_kept_and_so_is_the_result(command, monkeypatch, line, name):
    new_file = output.new_file
    monkeypatch.setattr(
        output, "new_file", lambda *given: (new_file(*given), Path(name).write_text("mine"))[0]
    )
    code, _, err = command(f"{line} {TINY} --out {name}")
    assert (code, Path(name).read_text(), sorted(os.listdir())) == (
        2,
        "mine",
        [name.replace("a", "a-2"), name],
    )
    assert "appeared meanwhile, and is never overwritten; the result is in a-2" in err


def test_a_film_that_is_too_long_is_refused_before_it_is_played(command, monkeypatch):
    monkeypatch.setattr(pictures, "play_episodes", None)
    code, _, err = command("render random --height 512 --width 512 --max-turns 2000")
    assert (code, err) == (
        2,
        "jaxstaghunt: 2,001 frames of 2048 x 2060 are too many; lower tile or max_turns\n",
    )


@pytest.mark.parametrize("fault", [lambda _: len(3), lambda _: int("x"), json.loads])
def test_an_error_that_we_did_not_mean_to_raise_keeps_its_traceback(command, monkeypatch, fault):
    monkeypatch.setattr(analyses, "_evaluate_one", fault)
    with pytest.raises((TypeError, ValueError)):
        command("evaluate")


def test_a_type_error_in_our_own_code_keeps_its_traceback(command, monkeypatch):
    monkeypatch.setattr(analyses, "_evaluate_one", None)
    with pytest.raises(TypeError, match="not callable"):
        command("evaluate")


def test_a_ctrl_c_that_lands_in_a_finaliser_still_stops_the_command(command, monkeypatch):
    class Garbage:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    def work(_):
        Garbage()
        for _ in range(6000):
            time.sleep(0.01)

    monkeypatch.setattr(analyses, "_evaluate_one", work)
    assert command("evaluate") == (130, "", "jaxstaghunt: interrupted\n")


def test_running_out_of_memory_is_reported_before_anything_waits_for_the_result(command, monkeypatch):
    class Failed:
        def block_until_ready(self):
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 1 bytes")

        def __array__(self):
            pytest.fail("this is where JAX would hang")

    monkeypatch.setattr(play, "_play_until", lambda *_: (None, Failed()))
    assert command(f"evaluate {TINY} --episodes 2")[::2] == (
        2,
        "jaxstaghunt: out of memory; lower --num-envs, or the size of the grid, the roster or the networks\n",
    )


def test_the_cache_loses_its_oldest_entries_past_its_limit(tmp_path, monkeypatch):
    (folder := tmp_path / "jaxstaghunt").mkdir()
    for used, name in enumerate(["notes", "a-cache", "b-cache", "c-cache"]):
        (folder / name).write_text("12345")
        os.utime(folder / name, (used, used))
    settings = {"jax_compilation_cache_dir": None}
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(devices, "MAX_CACHE_BYTES", 12)
    monkeypatch.setattr(type(jax.config), "values", settings)
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    devices.use_cache()
    assert (sorted(os.listdir(folder)), *settings.values()) == (["b-cache", "c-cache", "notes"], str(folder))


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("respawn_rate", None), ("punish_cooldown", "beam_cooldown"), ("NUM_SEEDS", "seeds"),
        ("stag_cooldown", "stag_regeneration_cooldown"), ("hunt_radius", None), ("hare_density", None),
        ("num_stags", None), ("reward_stag", "stag_reward"), ("stagreward", "stag_reward"),
        ("hieght", "height"), ("GAMMA", "discount"), ("max_turn", "max_turns"),
    ],
)  # fmt: skip
def test_a_hint_is_the_right_name_or_none(name, hint):
    assert close_name(name, COMMANDS["sweep"].flags) == hint


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "LR: 0.1\nENV_KWARGS:\n  height: 5",
            "line 2: configs are flat, so move the settings under 'env_kwargs'",
        ),
        ("experiment: {epochs: 3}\nworld: {height: 5}", "see docs/sorrel.md first: six of its names mean"),
        ("agent_confg: {0: {kind: A}}", "did you mean 'agent_config'"),
        ("NUM_SEEDS: 3", "unknown key 'num_seeds'; the manual and --help list them"),
    ],
)
def test_a_config_of_another_program_is_told_what_differs(command, text, message):
    Path("c.yaml").write_text(text)
    assert message in command("train --config c.yaml")[2]


@pytest.mark.parametrize(("encoding", "sign"), [("ascii", "+-"), ("cp874", "+-"), ("utf-8", "±")])
def test_a_table_is_printed_in_any_encoding(monkeypatch, encoding, sign):
    monkeypatch.setattr(
        sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), encoding, write_through=True)
    )
    output.print_rows([{"name": "鹿", "stags": 2.0, "stags_interval": [1.5, 2.5]}], caption="鹿")
    name = "鹿" if encoding == "utf-8" else r"\u9e7f"
    table = written.getvalue().decode(encoding)
    assert (f"2.00 {sign} 0.50" in table, table.count(name)) == (True, 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate --out r.xlsx", "out must end in .json or .csv, not r.xlsx"),
        ("evaluate --events e.json", "events must end in .csv"),
        (
            "dilemma --vary freeze_duration=[5,25]",
            "no effect unless punishment is freeze, so it cannot be varied",
        ),
    ],
)
def test_what_would_mislead_is_refused_before_any_play(command, monkeypatch, line, message):
    monkeypatch.setattr(play, "numbered_batches", None)
    status, _, err = command(line)
    assert (status, message in err, os.listdir()) == (2, True, [])


def test_a_report_names_its_game_in_the_terminal_and_in_a_table(command):
    _, out, _ = command(
        "evaluate still --env StagHunt-Pair-v0 --max-turns 2 --episodes 2 --seed 7 --out r.csv"
    )
    assert "game: StagHunt-Pair-v0 with max_turns=2\n  seed 7, jaxstaghunt " in out
    for row in csv.DictReader(Path("r.csv").read_text().splitlines()):
        assert (row["played_game"], row["played_seed"]) == ("StagHunt-Pair-v0 with max_turns=2", "7")
