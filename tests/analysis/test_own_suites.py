"""A user's suite: anchors that no longer fit, and whom its names stand for."""

import shutil
from pathlib import Path

import pytest

from jaxstaghunt import policies
from jaxstaghunt.acting.scripted import PLAYERS
from jaxstaghunt.analysis.suites import scales
from jaxstaghunt.analysis.suites.scenarios import read_suite
from jaxstaghunt.runs.folder import PRETRAINED
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.training.policy import TrainedPolicy

# A hare is in reach of both, and they share it. Scripts strike at once, and random once in nine times.
GAME = {"map": [".2.", "P.P"], "random_agent_spawning": False, "max_turns": 1, "hare_reward": 3.4}
TRUE = {"name": "hare", "partners": ["still"], "random_return": 0.19, "best_return": 1.7}


def read(**changes):
    return read_suite({"env": "StagHunt-Pair-v0", "params": GAME, "scenarios": [TRUE | changes]}, Plugins())


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"params": GAME | {"hare_reward": 34}}, "random_return is 0.19, but random gets"),
        ({"params": GAME | {"hare_reward": 3.8}}, "best_return is 1.7, but .* gets 1.9"),
        ({"params": GAME | {"hare_reward": 3}}, "best_return is 1.7, but .* gets 1.5"),
        ({"partners": ["hare_hunter"]}, "random gets 1.[67]"),
    ],
)
def test_anchors_from_before_an_edit_are_refused_unless_they_are_chosen(edit, message):
    with pytest.raises(ValueError, match=f"the anchors of hare do not fit.*{message}"):
        scales.with_anchors(read(**edit))
    scales.with_anchors(read(**edit, anchors="Chosen"))
    scales.with_anchors(read(**edit, random_return=0, best_return=1.5))
    scales.with_anchors(read())


@pytest.mark.parametrize(
    "edit",
    [
        {"params": GAME | {"hare_reward": 3.41}},
        {"params": GAME | {"rules": ["Commons"]}},
        {"partners": ["still", "random"]},
        {"partners": [lambda key, env, state: state.facing]},
        {"partners": [], "focal": 2},
    ],
)
def test_a_stamp_tells_of_the_least_edit_with_no_play(edit, monkeypatch):
    monkeypatch.setattr(scales, "_rough_return", None)
    stamp = scales.stamp_of(read().scenarios[0])
    assert stamp == "for-9483feb563"  # Users' files hold stamps, so one must stay the same in every release.
    scales.with_anchors(read(anchors=stamp, name="renamed"))
    with pytest.raises(ValueError, match=f"have changed since the stamp {stamp}"):
        scales.with_anchors(read(**edit, anchors=stamp))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"random_return": 0, "best_return": 1e-320}, "best_return is so near random_return"),
        ({"name": 12}, "12 is not read as text; put the name in quotes"),
        ({"anchors": "mine"}, "anchors must be"),
    ],
)
def test_what_makes_no_scenario_is_refused_with_its_cause(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(**changes)


def test_a_plugin_comes_first_then_a_run_folder_then_a_built_in_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("def punisher(key, env, state):\n    return state.facing\n")
    for name in ("punisher", "grim"):
        shutil.copytree(PRETRAINED["defector-v0"].path, name)
    Path("still").mkdir()
    plugins, names = Plugins(["mine.py"]), ["punisher", "grim", "still"]
    source = {"env": "StagHunt-Pair-v0", "scenarios": [{"name": "a", "partners": names}]}
    own, run, built_in = read_suite(source, plugins).scenarios[0].partners
    assert (own != PLAYERS["punisher"], type(run), built_in) == (
        True,
        TrainedPolicy,
        policies.player("still"),
    )
    shipped = {each.name: each.partners for each in read_suite("village-v0", plugins).scenarios}
    assert [*shipped["visiting_punisher"], *shipped["visiting_grim"]] == list(map(PLAYERS.get, names[:2]))
