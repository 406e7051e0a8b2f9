"""The scale, the seats and the intervals, on suites so small that the answers are known."""

import csv
import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

import jaxstaghunt as jsh
from jaxstaghunt import analysis, policies
from jaxstaghunt.analysis import plots
from jaxstaghunt.analysis.players import Swapped
from jaxstaghunt.analysis.suites import held_out
from jaxstaghunt.analysis.suites.scenarios import read_suite
from jaxstaghunt.cli import main
from jaxstaghunt.learners import LEARNERS
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.training.learner import Actors
from jaxstaghunt.training.policy import TrainedPolicy, input_shapes
from tests.bandit import BANDIT, BRIEF, GAME, Bandit, bandit
from tests.manual import ROOT
from tests.scenes import ATTACK, NOOP, PUNISH

# Nothing to hunt, and each shot costs 1: so a return counts what a player did.
BARE = {
    "map": ["PPP"], "num_agents": 3, "max_turns": 4, "attack_cost": 1, "attack_cooldown": 0, "punish_cost": 2,
    "beam_cooldown": 0, "agent_health": 99, "vision_radius": 1,
}  # fmt: skip


def attacker(key, env, state):
    return jnp.full(env.num_agents, ATTACK)


def punisher(key, env, state):
    return jnp.full(env.num_agents, PUNISH)


def first_seat_attacks(key, env, state):
    return jnp.where(jnp.arange(env.num_agents) == 0, ATTACK, NOOP)


def suite(*scenarios, **shared):
    usual = {"partners": ["still"], "random_return": -8, "best_return": 0}
    listed = [{"name": f"s{number}"} | usual | each for number, each in enumerate(scenarios or [{}])]
    return {"env": "StagHunt-v0", "params": BARE | {"num_agents_to_spawn": 3}, "scenarios": listed} | shared


def score(policy, source, **options):
    return analysis.score(policy, source, **{"episodes": 256} | options)


def test_a_score_is_the_return_per_focal_head_between_the_anchors_and_a_suites_is_the_mean():
    report = score(attacker, suite({"partners": [punisher]}, {"focal": 2, "random_return": -2}))
    assert [(row["mean_return"], row["partner_return"], row["score"]) for row in report["scenarios"]] == [
        (-4, -8, 0.5),
        (-4, 0, -1),
    ]
    assert (report["score"], report["score_interval"], report["name"]) == (-0.25, [-0.25, -0.25], "attacker")


def with_parts(*parts):
    listed = [
        {"name": f"s{number}", "partners": ["still"], "part": part, "floor": floor, "ceiling": 0}
        for number, (part, floor) in enumerate(parts)
    ]
    return suite() | {"scenarios": listed, "anchors": "chosen"}


def test_a_part_is_the_mean_of_its_scenarios_and_the_score_is_their_sum_less_1():
    report = score(attacker, with_parts(("cooperation", -8), ("safety", -16), ("cooperation", -4)))
    assert [report[name] for name in ("cooperation", "safety", "score")] == [0.25, 0.75, 0]
    assert [(row["part"], row["floor"], row["ceiling"]) for row in report["scenarios"]][1] == (
        "safety",
        -16,
        0,
    )
    point = plots.scores(report).axes[0].containers[0][0]
    assert point.get_xydata().tolist() == [[0.25, 0.75]]
    alone = score(attacker, with_parts(("safety", -16)))
    assert [alone[name] for name in ("cooperation", "safety", "score")] == [None, 0.75, 0.75]


def test_a_floor_and_a_ceiling_are_measured_with_the_players_that_the_suite_names():
    scenario = {
        "name": "a",
        "partners": ["still"],
        "floor_player": [punisher],
        "ceiling_players": [punisher, attacker],
    }
    (row,) = analysis.anchors(suite() | {"scenarios": [scenario]}, episodes=256)
    assert (row["floor"], row["ceiling"], row["best_player"]) == (-8, -4, "attacker")


def test_seats_and_each_seats_partner_are_drawn_in_each_episode():
    (row,) = score(first_seat_attacks, suite({"partners": ["still", punisher]}))["scenarios"]
    assert (row["mean_return"], row["partner_return"]) == pytest.approx((-4 / 3, -4), abs=0.5)
    # Two seats that draw for themselves average 0, -4 or -8. One draw for both would make the spread 4.
    spread = np.ptp(row["partner_return_interval"]) / 2 / 1.97 * 256**0.5
    assert spread == pytest.approx(8**0.5, rel=0.12)


def test_scenarios_play_other_episodes_so_the_interval_of_their_mean_is_narrower():
    report = score(first_seat_attacks, suite({}, {}, {}, {}))
    assert len({row["score"] for row in report["scenarios"]}) > 1
    spread = (2 / 9) ** 0.5 / 2  # It scores 0.5 in a third of the episodes, and else 1.
    assert np.ptp(report["score_interval"]) / 2 == pytest.approx(1.97 * spread / (4 * 256) ** 0.5, rel=0.05)
    assert report != score(first_seat_attacks, suite({}, {}, {}, {}), seed=1)


def test_a_scenario_may_be_all_focal():
    (row,) = score(attacker, suite({"focal": 3, "partners": []}))["scenarios"]
    assert (row["score"], row["partner_return"]) == (0.5, None)


def test_an_outside_policy_is_scored_through_its_own_encoder():
    def act(key, observation, action_mask, memory):
        return jnp.where(observation["step_count"] < 1, ATTACK, NOOP), memory

    outsider = policies.from_observations(act, encoder=jsh.make(observation="board").encoder)
    assert score(outsider, suite())["score"] == 7 / 8


def test_anchors_that_a_suite_lacks_are_measured(monkeypatch):
    monkeypatch.setattr("jaxstaghunt.analysis.suites.scales.ANCHOR_EPISODES", 256)
    source = suite()
    (frozen,) = analysis.anchors(source, episodes=256)
    assert (frozen["best_return"], frozen["frozen_random"], frozen["frozen_best"]) == (0, -8, 0)
    assert frozen["random_return"] == pytest.approx(-4 * 3 / 9, abs=0.25)
    source["scenarios"] = [{"name": "bare", "partners": ["still"]}]
    assert score(attacker, source)["score"] == pytest.approx(1 + 4 / frozen["random_return"])
    source["params"] |= {"attack_cost": 0, "punish_cost": 0}
    with pytest.raises(ValueError, match="bare has no scale"):
        score(attacker, source)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("partners: [stil]", "line 4: stil is not a run folder"),
        ("partners: []", "line 4: partners must list at least one"),
        ("partners: [still]\n    focal: 2", "line 4: no seat is left"),
        ("partners: [still]\n    focal: 3", "line 5: focal must be a whole number from 1 to 2"),
        ("partner: [still]", "line 4: unknown key 'partner'; did you mean 'partners'"),
        ("partners: [still]\n    best_return: 1", "line 5: give a random_return and a greater"),
        ("partners: [still]\n    best_return: 1\n    random_return: 1", "line 5: give a random_return"),
        ("partners: [still]\n    params: {hieght: 5}", "line 5: unknown parameter 'hieght'"),
        ("partners: [still]\n    env: Nowhere-v0", "line 5: unknown environment id"),
        ("partners: [still]\n  - {name: a, partners: [still]}", "line 5: two scenarios are named a"),
        ("partners: [still]\n  - {partners: [still]}", "line 5: name must be text"),
    ],
)
def test_a_fault_in_a_suite_is_named_with_its_line(tmp_path, lines, message):
    (tmp_path / "s.yaml").write_text(f"env: StagHunt-Pair-v0\nscenarios:\n  - name: a\n    {lines}\n")
    with pytest.raises((ValueError, TypeError), match=f"s.yaml, {message}"):
        analysis.score("still", tmp_path / "s.yaml")


def test_what_cannot_be_scored_is_refused_before_any_play(monkeypatch):
    monkeypatch.setattr("jaxstaghunt.analysis.matches.play_matches", None)
    pair = ROOT / "tests" / "data" / "format_1" / "sweep" / "run-000"
    with pytest.raises(ValueError, match=r"run-000 cannot play this game.*net_neighbours"):
        analysis.score(["still", pair], "village-v0")
    with pytest.raises(ValueError, match="there is no suite dilemma; give a file, or one of dilemma-v0"):
        analysis.score("still", "dilemma")
    with pytest.raises(TypeError, match="one policy, or a list of folders and names"):
        analysis.score([attacker, attacker], suite())
    with pytest.raises(ValueError, match="steps needs a run folder"):
        analysis.score("still", suite(), steps=5)


def test_a_files_partners_come_from_beside_it_or_from_a_plugin_and_never_from_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("still").mkdir()
    shutil.copytree(ROOT / "jaxstaghunt" / "policies" / "pretrained" / "defector-v0", "suites/old")
    Path("mine.py").write_text("def grim(key, env, state):\n    return 0 * state.facing + 8\n")
    source = suite({"partners": ["grim"]}, {"partners": ["still"]}, {"partners": ["old"]})
    Path("suites/dilemma-v0.yaml").write_text(json.dumps(source))
    report = score(attacker, "suites/dilemma-v0.yaml", plugins=["mine.py"])
    assert [row["partner_return"] for row in report["scenarios"][:2]] == [-8, 0]
    assert report["suite"] == "dilemma-v0.yaml"  # It does not pass for the built-in one.


def test_the_plot_has_each_scenario_and_the_mean_and_names_stay_text():
    (axes,) = plots.scores(score(attacker, suite({"name": "$x^$"}, {"random_return": -2}))).axes
    axes.figure.draw_without_rendering()
    assert [label.get_text() for label in axes.get_yticklabels()] == [r"\$x^\$", "s1", "score"]
    assert [dot[0].get_xdata()[0] for dot in axes.containers] == [0.5, -1, -0.25]


class Roaming(struct.PyTreeNode):
    """The config of a policy that fits any roster."""

    net_neighbours: int = struct.field(pytree_node=False, default=1)


class KnowsItsId(Bandit):
    """Only under the id 0 does it do what it has learnt."""

    def act(self, env, config, groups, actors, state, memory):
        return jnp.where(np.arange(env.num_agents)[:, None] == 0, actors[groups], certain([NOOP])), memory


def certain(actions):
    return np.where(np.eye(9, dtype=bool)[list(actions)], np.float32(0), np.float32(-99))


def trained(actions, kinds, sharing="none", partners=(), learner=BANDIT, config=Roaming()):  # noqa: B008
    """Each group always takes one action."""
    env = jsh.make(**BARE | ({} if config else {"agent_config": [{}, {}, {}]}))
    held = {seat: policies.player("still") for seat in partners}
    seen = env.encoder, input_shapes(env, config)
    return TrainedPolicy(
        learner, sharing, tuple(kinds), *seen, False, config, Actors(certain(actions)), held, []
    )


@pytest.mark.parametrize(("kinds", "sharing"), [("AAAAAA", "none"), ("ABCDEF", "kind")])
@pytest.mark.parametrize("place", [0, 5])
def test_every_member_of_a_population_plays_wherever_it_sits(kinds, sharing, place):
    population = trained(np.where(np.arange(6) == place, ATTACK, NOOP), kinds, sharing)
    (row,) = score(population, suite())["scenarios"]
    assert (row["mean_return"], row["partner_return"]) == (pytest.approx(-4 / 6, abs=0.25), 0)


def test_members_that_never_learnt_stay_out_and_no_member_meets_itself_while_there_are_others():
    population = trained([PUNISH, ATTACK, PUNISH, NOOP], "AAAA", partners=[0, 2])
    (row,) = score(population, suite({"focal": 2}))["scenarios"]
    assert row["mean_return_interval"] == [-2, -2]


def test_a_run_sees_itself_under_an_id_that_it_has_had():
    policy = trained([ATTACK], "AAA", "all", [1, 2], KnowsItsId(), config=None)
    source = suite({"focal": 2})
    source["params"] |= {"agent_config": [{}, {}, {}]}
    assert score(policy, source)["scenarios"][0]["mean_return_interval"] == [-4, -4]
    source["params"] |= {"agent_config": [{}, {}, {"can_hunt": False}]}
    with pytest.raises(ValueError, match="never learnt as an agent of the kind and traits of seat 2"):
        score(policy, source)


def test_under_another_id_an_agent_still_acts_on_its_own_state():
    def first_tells_its_column(key, env, state):
        return jnp.where(jnp.arange(3) == 0, 1 + state.position[:, 1], 0)

    env, key = jsh.make(**BARE, num_agents_to_spawn=3, random_agent_spawning=False), jax.random.key(0)
    swapped = Swapped(policies.seated([first_tells_its_column] * 3), np.array([2, 1, 0]))
    assert swapped.act(key, env, env.reset(key)[0], swapped.initial_memory(env))[0].tolist() == [0, 0, 3]


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Trains the toy learner, beside a suite of its game in `suite.json`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(LEARNERS, "bandit", "tests.bandit:BANDIT")
    scenarios = {"seeds": "still", "a": "random", "a_interval": "hare_hunter"}
    source = suite(*({"name": name, "partners": [each]} for name, each in scenarios.items()), params=GAME)
    Path("suite.json").write_text(json.dumps(source))
    return lambda out, **options: bandit.train(jsh.make(**GAME), out=out, **BRIEF | options)


def test_a_report_names_the_partners_that_a_run_or_its_parent_has_met(toy, capsys):
    toy("friend")
    run = toy("parent", partners={1: ["still", "friend", "self"]})
    toy("child", init_from="parent")
    source = suite({}, {"partners": ["random"]}, {"partners": ["random", "friend"]}, params=GAME)

    def met(player):
        report = score(player, source, episodes=8)
        return report["partners_met"], [row["partners_met"] for row in report["scenarios"]]

    assert met("parent") == met("child") == (["still", "friend"], [["still"], [], ["friend"]])
    assert met("friend") == met("still") == ([], [[], [], []])
    assert met(jsh.load("child")) == met("child")
    assert met(run.policy) == (["still", "a run"], [["still"], None, ["a run"]])  # It knows of no parent.
    assert main(["score", "child", "--suite", "suite.json", "--episodes", "8"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines() if "still" in line] == ["seeds"]


def test_the_generalist_has_met_all_of_its_suite_but_the_learned_partners():
    partners = held_out.partners_of_policy(policies.player("generalist-v0"))
    scenarios = read_suite("dilemma-v0", Plugins()).scenarios
    assert [each.name for each in scenarios if partners.among(each.partners) == []] == [
        "learned_cooperator",
        "learned_defector",
    ]
    assert partners.among([policies.player("defector-v0")]) == ["defector-v0"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_unfinished_runs_are_marked_and_each_scenario_has_its_own_line(toy, capsys):
    for seed in range(3):
        toy(f"r{seed}", seed=seed, name="mine")
    Path("r2/weights.npz").unlink()
    report = score("r2", "suite.json", episodes=8)
    assert (report["status"], report["steps"], report["evaluation_seed"]) == ("unfinished", 128, 0)
    few = ["--suite", "suite.json", "--episodes", "8"]
    assert (main(["score", "r2", *few]), "the run is unfinished" in capsys.readouterr().out) == (0, True)
    assert main(["score", "r0", "r1", "r2", *few, "--out", "s.csv"]) == 0
    lines = {words[0]: words[1:] for words in map(str.split, capsys.readouterr().out.splitlines()) if words}
    assert (lines["seeds"], lines["unfinished"], lines["r2"]) == (["2"], ["1"], ["mine", "2", "unfinished"])
    assert [lines[name][1] for name in ('"seeds"', "a", '"a_interval"')] == ["±"] * 3
    with Path("s.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["status"] for row in rows] == ["finished"] * 8 + ["unfinished"]
    assert len({row["evaluation_seed"] for row in rows[:8]}) == 2


def test_two_reports_are_not_drawn_as_one(tmp_path, capsys):
    for name in "ab":
        (tmp_path / f"{name}.json").write_text("{}")
    assert main(["plot", str(tmp_path / "a.json"), str(tmp_path / "b.json")]) == 2
    assert "a.json is a file, and a report is drawn by itself; plot each" in capsys.readouterr().err
