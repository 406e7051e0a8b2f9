"""A word means the same wherever a player goes: a plugin's, else a run folder, else a built-in player."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, policies
from jaxstaghunt.acting.scripted import PLAYERS
from jaxstaghunt.adapters.words import in_words, partners_of
from jaxstaghunt.analysis.players import policy_of
from jaxstaghunt.analysis.probes.scenes import read_scene
from jaxstaghunt.analysis.suites.scenarios import read_suite
from jaxstaghunt.cli import main
from jaxstaghunt.cli.players import seated_policy
from jaxstaghunt.runs import weights
from jaxstaghunt.runs.folder import RunFolder
from jaxstaghunt.runs.plan import make_plan
from jaxstaghunt.runs.players import BuiltIn, each_player, look_up
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.runs.warm_start import warm_starts
from tests.bandit import BANDIT, BRIEF, GAME, bandit
from tests.runs.folders import made_up

ENV = jsh.make(**GAME)
SUITE = {"env": ENV.id, "params": GAME}
PROBE = {"measure": "attack", "map": ["1..2"], "subject": {"row": 0, "col": 1}}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """Two runs of 128 steps, with weights kept at 64 and at the end."""
    folder = tmp_path_factory.mktemp("swept")
    bandit.sweep(ENV, {}, seeds=[0, 1], out=folder, keep_weights_every=64, **BRIEF)
    return folder


@pytest.fixture(autouse=True)
def here(swept, in_an_empty_folder_with_the_toy_learner):
    shutil.copytree(swept, "s")
    shutil.copytree("s/run-000", "a")


def names(*words):
    return [name for name, _ in each_player(words)]


def in_a_suite(word, plugins):
    return (
        read_suite(SUITE | {"scenarios": [{"name": "a", "partners": [word]}]}, plugins).scenarios[0].partners
    )


def in_a_probe(word, plugins):
    Path("probe.json").write_text(json.dumps(PROBE | {"partners": [{"row": 0, "col": 2, "plays": word}]}))
    (player,) = read_scene("probe.json", plugins).players
    return getattr(player, "policy", player)


def as_partner(word, plugins):
    return make_plan(BANDIT, ENV, 0, {"partners": {1: word}}, plugins).setup.partners[1]


WITH_PLUGINS = {
    "a command": lambda word, plugins: seated_policy({"players": [word], "plugin": plugins})[1],
    "partners": as_partner,
    "a suite": lambda word, plugins: in_a_suite(word, plugins)[0],
    "a probe": in_a_probe,
    "an adapter": lambda word, plugins: partners_of(ENV, word, 0, plugins),
}
PLACES = WITH_PLUGINS | {
    "player": lambda word, _: policies.player(word),
    "seated": lambda word, _: policies.seated([word] * 2).policies[0],
    "an analysis": lambda word, _: policy_of(ENV, word),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_word_means_the_same_in_every_place(place):
    def actor(word):
        return PLACES[place](word, Plugins()).weights.actor

    final, kept = (
        weights.read(Path("a", name))["actor"] for name in ("weights.npz", "earlier_weights/64.npz")
    )
    assert not np.array_equal(final, kept)
    Path("grim").mkdir()  # A folder that holds no run takes no name.
    assert PLACES[place]("grim", Plugins()) == PLAYERS["grim"]
    shutil.copytree("a", "grim", dirs_exist_ok=True)
    assert (np.array_equal(actor("grim"), final), np.array_equal(actor("grim@64"), kept)) == (True, True)
    if place in WITH_PLUGINS:
        Path("mine.py").write_text("from jaxstaghunt.acting.scripted import PLAYERS\ngrim = PLAYERS['still']")
        assert PLACES[place]("grim", Plugins("mine.py")) == PLAYERS["still"]


def test_all_is_the_kept_weights_and_the_final_ones_once_and_a_sweep_is_its_runs():
    assert names("a@all", "still", "a@6.4e1") == ["a@64", "a", "still", "a@6.4e1"]
    assert look_up("a/@6.4e1") == RunFolder(Path("a"), steps=64)
    assert names("s") == ["s/run-000", "s/run-001"]
    assert names("s@64") == ["s/run-000@64", "s/run-001@64"]
    assert names("s@all") == ["s/run-000@64", "s/run-000", "s/run-001@64", "s/run-001"]
    assert len(as_partner("s@all", Plugins()).members) == len(in_a_suite("s@all", Plugins())) == 4
    assert len(partners_of(ENV, "s", 0, Plugins()).policies[0].members) == 2
    assert in_words({"partners": "a@64"}) == {"partners": str(Path("a@64").absolute())}


def test_a_sweeps_unfinished_runs_stay_out_of_a_pool():
    Path("s/run-000/weights.npz").unlink()
    with pytest.warns(UserWarning, match="have not finished, and are left out: s/run-000$"):
        assert names("s@all") == ["s/run-001@64", "s/run-001"]
    Path("s/run-001/weights.npz").unlink()
    with pytest.raises(ValueError, match="no run has finished in s"):
        names("s")


def test_a_folder_whose_name_holds_an_at_sign_is_that_folder():
    shutil.copytree("s/run-001", "a@64")
    assert look_up("a@64") == RunFolder(Path("a@64"))
    assert names("a@64@all") == ["a@64@64", "a@64"]
    assert look_up("a@64@64") == RunFolder(Path("a@64"), steps=64)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("a@all", "a@all gives 2 players, and one is needed here; write a@64, or a for its final weights"),
        ("s@64", "s is a sweep, and one player is needed here; name one of its runs, such as s/run-000@64"),
        ("a@32", r"a kept no weights at 32 steps; .* \[64, 128\], so write a@128, or write a for its final"),
        ("a@last", "after the @, write a number of steps, or all"),
        ("b@64", "b@64 is not a run folder"),
    ],
)
def test_a_word_that_is_not_one_player_says_what_to_write(word, message):
    for use in (policies.player, lambda word: bandit.train(ENV, init_from=word, **BRIEF)):
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            use(word)


def test_a_run_starts_from_kept_weights_and_records_their_steps():
    plan = make_plan(BANDIT, ENV, 0, {"init_from": "a@64"})
    ((origin, arrays),) = warm_starts([plan])
    assert np.array_equal(arrays["actor"], policies.player("a@64").weights.actor)
    assert (Path(plan.record.init_from).name, origin.steps) == ("a@64", 64)


def test_defaults_shipped_files_and_stored_records_keep_their_built_in_players(monkeypatch):
    made_up("stored", make_plan(BANDIT, ENV, 0, BRIEF | {"partners": {1: "still"}}))
    for name in PLAYERS:
        shutil.copytree("a", name)
    assert jsh.load("stored").policy.partners[1] == PLAYERS["still"]
    assert seated_policy({"plugin": Plugins()})[1] == PLAYERS["random"]
    assert partners_of(ENV, None, 0, Plugins()) == PLAYERS["reciprocator"]
    assert read_scene("choice").players == (BuiltIn("still"),)
    assert read_suite("village-v0", Plugins()).scenarios[0].partners[0] in PLAYERS.values()

    def intercept(env, match, *_):
        raise LookupError(match.first, *match.others)

    monkeypatch.setattr("jaxstaghunt.analysis.dilemmas.play_matches", intercept)
    for ask in (lambda: analysis.dilemma(ENV), lambda: main(["dilemma"])):
        with pytest.raises(LookupError) as call:
            ask()
        assert call.value.args == (PLAYERS["stag_hunter"], PLAYERS["hare_hunter"])


def test_kept_weights_are_conditions_of_their_own_and_meet_in_cross_play(capsys):
    report = analysis.compare("s@all", episodes=8)
    assert [(row["name"], row["seeds"]) for row in report["conditions"]] == [
        ("weights_at 64", 2),
        ("weights_at final", 2),
    ]
    (by_option,) = analysis.compare("s", steps=64, episodes=8)["conditions"]
    assert by_option["values"] == report["conditions"][0]["values"]
    rows = analysis.crossplay(ENV, ["a@all"], episodes=8)
    assert main(["crossplay", "a@all", "--episodes", "8", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["crossplay"] == rows
    assert [row["player"] for row in rows] == ["a@64", "a@64", "a", "a"]
    suite = SUITE | {
        "scenarios": [{"name": "a", "partners": ["still"], "random_return": 0, "best_return": 3}]
    }
    assert analysis.score("a@64", suite, episodes=8)["steps"] == 64
    assert [row["run"] for row in analysis.score("s@64", suite, episodes=8)["runs"]] == names("s@64")
    assert main(["evaluate", "a@64", "--steps", "128"]) == 2
    assert "steps cannot be given with a@64" in capsys.readouterr().err
