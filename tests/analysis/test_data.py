"""Data that comes out: rows for each episode, recordings, and outside agents beside the published rows."""

import csv
import json
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, mappo, policies
from jaxstaghunt.analysis import plots
from jaxstaghunt.analysis.statistics import grouped
from jaxstaghunt.analysis.suites import baselines
from jaxstaghunt.analysis.suites.scenarios import read_suite
from jaxstaghunt.cli import main
from tests.analysis.test_scores import attacker, punisher, suite
from tests.scenes import ATTACK, KEY, NOOP
from tests.toys import BRIEF, SMALL, brief_run

ENV = jsh.make("StagHunt-Pair-v0", **SMALL)


def mean(rows, **where):
    return np.mean([row["episode_return"] for row in rows if row.items() >= where.items()])


def test_a_score_has_a_row_for_each_episode_and_agent_with_who_played_it():
    source = suite({"partners": [punisher, "still"]}, {"focal": 2})
    table = analysis.score(attacker, source, episodes=256, per_episode=True)["per_episode"]
    assert (
        len({(row["scenario"], row["episode"], row["agent"]) for row in table}) == len(table) == 2 * 256 * 3
    )
    assert {(row["scenario"], row["player"], row["is_focal"], row["episode_return"]) for row in table} == {
        ("s0", "attacker", True, -4), ("s0", "punisher", False, -8), ("s0", "still", False, 0),
        ("s1", "attacker", True, -4), ("s1", "still", False, 0),
    }  # fmt: skip


def test_the_rows_of_crossplay_and_evaluate_add_up_to_their_reports():
    tables = analysis.crossplay(ENV, ["random", "still"], episodes=8, per_episode=True)
    assert tables["crossplay"] == analysis.crossplay(ENV, ["random", "still"], episodes=8)
    for row in tables["crossplay"]:
        own = mean(tables["per_episode"], focal=row["player"], partner=row["partner"], is_focal=True)
        assert own == pytest.approx(row["mean_return"])
    report = analysis.evaluate(ENV, policies.seated(["random", "still"]), episodes=8, per_episode=True)
    assert mean(report["per_episode"], player="random") == pytest.approx(report["agents"][0]["mean_return"])


def test_compare_names_the_partner_that_a_run_drew(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    mappo.train(ENV, out="run", partners={1: ["still", "self"]}, **BRIEF)
    assert main(["compare", "run", "--episodes", "64", "--per-episode", "rows.csv", "--json"]) == 0
    assert "per_episode" not in json.loads(capsys.readouterr().out)
    rows = list(csv.DictReader(Path("rows.csv").read_text(encoding="utf-8-sig").splitlines()))
    second = {label["player"]: own for label, own in grouped(rows[1::2], ["player"])}
    assert (len(rows), len(second), {row["run"] for row in rows}) == (128, 2, {"run"})
    paid = {name: {float(row["costs"]) > 0 for row in own} for name, own in second.items()}
    assert (paid.pop("still"), True in paid.popitem()[1]) == ({False}, True)


def test_what_is_too_large_is_refused_before_any_play():
    def never():
        raise AssertionError

    agent = policies.from_python(never)
    for call in (
        lambda: analysis.evaluate(ENV, agent, episodes=10**6 + 1, per_episode=True),
        lambda: analysis.crossplay(ENV, {"a": agent, "b": agent}, episodes=10**6, per_episode=True),
        lambda: analysis.score(agent, suite(), episodes=10**6, per_episode=True),
    ):
        with pytest.raises(ValueError, match="rows of per_episode; at most 2,000,000 fit"):
            call()
    with pytest.raises(ValueError, match="whose recording takes"):
        policies.record(jsh.make(), agent, episodes=10**7)


def test_a_recorded_action_is_the_one_chosen_on_its_observation_in_the_episodes_of_evaluate():
    def act(key, observation, action_mask, memory):
        return (observation == 1) @ np.arange(observation.shape[-1]) % 9, memory

    policy = policies.from_observations(act)
    recording = policies.record(ENV, policy, episodes=8, seed=3)
    assert recording["counts"].all()
    assert np.array_equal(recording["action"], act(KEY, recording["observation"], None, None)[0])
    rows = analysis.evaluate(ENV, policy, episodes=8, seed=3, per_episode=True)["per_episode"]
    assert recording["reward"].sum(axis=1).ravel() == pytest.approx([row["episode_return"] for row in rows])


def test_a_greedy_player_takes_its_likeliest_action():
    policy, state = brief_run().policy, ENV.reset(KEY)[0]
    memory, greedy = policy.initial_memory(ENV), policies.greedy(policy)
    likeliest = policy.log_probabilities(ENV, state, memory)[0].argmax(axis=-1).tolist()
    actions = jax.vmap(lambda key: greedy.act(key, ENV, state, memory)[0])(jax.random.split(KEY, 20))
    assert actions.tolist() == [likeliest] * 20
    with pytest.raises(TypeError, match="greedy needs log_probabilities"):
        policies.greedy(attacker)
    with pytest.raises(ValueError, match="greedy has no effect"):
        analysis.score("random", suite(), greedy=True)


def attacking(turns):
    return lambda key, env, state: jax.numpy.full(
        env.num_agents, jax.numpy.where(state.turn < turns, ATTACK, NOOP)
    )


def test_outside_agents_are_pooled_over_seeds_and_set_against_the_published_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(baselines, "FOLDER", tmp_path)
    (tmp_path / "own.csv").write_text(
        "name,evaluation_seed,total_steps,score,score_margin,s0\n"
        "old,1,96,0.1,0.01,0.1\nold,2,96,0.2,0.01,0.2\nold,3,96,0.3,0.01,0.3\n"
    )
    agents = {"mine": [attacking(turns) for turns in (0, 2, 4)], "one": attacker}
    report = analysis.score(
        agents, read_suite(suite())._replace(is_built_in=True), episodes=256, baselines=True
    )
    # Student's t for 2 degrees is 4.303, and the standard errors are 0.25 and 0.1 over the root of 3.
    assert [(row["name"], row["score"], *row["score_interval"]) for row in report["conditions"]] == [
        ("mine", 0.75, pytest.approx(0.129, abs=1e-3), pytest.approx(1.371, abs=1e-3)),
        ("one", 0.5, 0.5, 0.5),
        ("old (published)", *(pytest.approx(each, abs=1e-3) for each in (0.2, -0.048, 0.448))),
    ]
    assert report["conditions"][-1]["total_steps"] == 96
    gap = next(
        row for row in report["differences"] if (row["name"], row["versus"]) == ("mine", "old (published)")
    )
    assert (gap["difference"], *gap["difference_interval"]) == pytest.approx((0.55, -0.119, 1.219), abs=1e-3)
    legend = plots.scores(report).legends[0]
    assert [text.get_text() for text in legend.get_texts()] == ["mine", "one", "old (published)"]


@pytest.mark.parametrize(
    ("agents", "options", "message"),
    [
        ({"mine": [attacker, attacker]}, {}, "lists one player twice"),
        ({"mine": []}, {}, "at least one policy under each name"),
        ([attacker, punisher], {}, "a dict such as"),
        (attacker, {"baselines": True}, "published only for built-in suites"),
    ],
)
def test_what_cannot_be_compared_is_refused(agents, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        analysis.score(agents, suite(), **options)
