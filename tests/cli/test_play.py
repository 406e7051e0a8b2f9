"""`play`, in a real pseudo-terminal."""

import contextlib
import json
import os
import pty
import select
import signal
import subprocess
import sys
import termios
import threading
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

from jaxstaghunt.cli import keyboard

GAME = "play still --map P..2.....P --num-agents 2 --no-random-agent-spawning --max-turns 9 --json"
# A shell that starts the tests in the background has told them to ignore Ctrl-C.
SCRIPT = "import signal; signal.signal(2, signal.default_int_handler); import jaxstaghunt.__main__"


@pytest.fixture
def typing(command, monkeypatch):
    def typing(keys, flags=""):
        reader, writer = os.pipe()
        os.write(writer, keys.encode())
        os.close(writer)
        with os.fdopen(reader) as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            _, out, err = command(f"{GAME} {flags}")
        return json.loads(out), err

    return typing


def test_keys_move_by_the_compass_and_the_game_stops_with_the_input(typing):
    report, screens = typing("\x1b[C?D ", "--out game.gif")
    assert report.pop("provenance")["games"][0]["params"]["max_turns"] == 9
    assert "A1: " not in screens
    assert report == {"seat": 0, "turns": 3, "return": 3, "returns": [3, 0]}
    assert ". . @>**" in screens
    assert "A^" not in screens.split("turn 0")[0]
    assert Image.open("game.gif").n_frames == 4


def test_digits_choose_for_the_next_move_and_tab_goes_on_to_the_next_rule(typing):
    report, screens = typing("2\t1.9.", "--rules Talk Gifts --record game.npz")
    assert np.load("game.npz")["action"][0, :, 0].tolist() == [45, 0]
    assert report["returns"] == [-1, 1]
    assert "Your choices: Talk 2  >Gifts 1" in screens
    assert "A gift costs you 1; choose 1 to agent 1." in screens


def test_a_persons_play_is_recorded_with_their_seat(typing):
    typing("dd ", "--record game.npz")
    recording = np.load("game.npz")
    assert (recording["seat"], recording["observation"].shape[:3]) == (0, (1, 3, 2))
    assert recording["action"][0, 2].tolist() == [7, 0]
    assert recording["reward"][0].tolist() == [[0, 0], [0, 0], [3, 0]]


def test_a_film_that_might_be_too_long_is_warned_of_before_the_game(typing):
    _, screens = typing("q", "--out game.gif --max-turns 1e6")
    assert screens.startswith("jaxstaghunt: warning: a whole episode could not be filmed")
    assert Path("game.gif").exists()


def test_another_seat_the_whole_grid_quitting_and_the_end(typing):
    report, screens = typing("ajq.", "--seat 1 --see-all")
    assert (report["seat"], report["turns"]) == (1, 2)
    assert "A^. . Ha. . . . @v. " in screens
    assert typing("." * 20)[0]["turns"] == 9


def test_a_partner_that_chooses_no_action_is_refused(command, terminal, monkeypatch):
    Path("mine.py").write_text("def still(key, env, state):\n    return state.facing * 0 + 99\n")
    monkeypatch.setattr(keyboard, "show", lambda _: terminal.write(b"."))
    status, _, err = command(f"{GAME} --plugin mine.py")
    assert (status, "an action that is not from 0 to 8" in err) == (2, True)


STATUS = {signal.SIGINT: 130, signal.SIGTERM: 143, signal.SIGHUP: 143, signal.SIGQUIT: 143}


@pytest.fixture
def terminal(monkeypatch):
    """Standard input becomes a terminal, and this is the end at which its keys are typed."""
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "wb", 0) as keys, os.fdopen(theirs) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield keys


@pytest.mark.parametrize("number", STATUS, ids=lambda number: number.name)
def test_a_signal_at_the_prompt_stops_the_game_even_if_its_exception_is_lost(
    command, terminal, monkeypatch, number
):
    def show(_):
        with contextlib.suppress(KeyboardInterrupt, SystemExit):  # As in a callback of the garbage collector.
            signal.raise_signal(number)
        terminal.write(b"q")

    monkeypatch.setattr(keyboard, "show", show)
    assert command(GAME)[0] == STATUS[number]


@pytest.mark.parametrize("number", STATUS, ids=lambda number: number.name)
def test_a_signal_to_another_thread_stops_the_game_with_no_key(command, terminal, monkeypatch, number):
    def catch_it_here():
        signal.raise_signal(number)
        if not has_stopped.wait(30):
            typed.append(terminal.write(b"q"))

    has_stopped, typed, thread = threading.Event(), [], threading.Timer(0.1, catch_it_here)
    monkeypatch.setattr(keyboard, "show", lambda _: thread.start())
    status = command(GAME)[0]
    has_stopped.set()
    thread.join()
    assert (status, typed) == (STATUS[number], [])


@pytest.mark.parametrize(("ending", "status"), [(b"q", 0), (signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_the_terminal_is_restored_however_the_game_ends(ending, status):
    ours, theirs = pty.openpty()
    before = termios.tcgetattr(theirs)
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": jax.config.jax_compilation_cache_dir}
    game = subprocess.Popen(
        [sys.executable, "-c", SCRIPT, *GAME.split()],
        stdin=theirs,
        stderr=theirs,
        stdout=subprocess.DEVNULL,
        env=environment,
    )
    try:
        shown = b""
        while b"quits" not in shown:
            assert select.select([ours], [], [], 120)[0], shown
            shown += os.read(ours, 4096)
        assert not termios.tcgetattr(theirs)[3] & (termios.ICANON | termios.ECHO)
        os.write(ours, ending) if isinstance(ending, bytes) else game.send_signal(ending)
        assert game.wait(60) == status
        assert termios.tcgetattr(theirs) == before
        assert keyboard.LEAVE_SCREEN.encode() in os.read(ours, 4096)
    finally:
        game.kill()
        os.close(ours)
        os.close(theirs)
