"""The metrics and the probe that compare an agent's own group with the others."""

import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

import jaxstaghunt as jsh
from jaxstaghunt import analysis
from jaxstaghunt.analysis import plots
from jaxstaghunt.analysis.evaluation import GROUP_METRICS
from jaxstaghunt.analysis.statistics import Moments, Ratio
from tests.analysis.test_metrics import Script
from tests.scenes import ATTACK, FREEZING, NOOP, PUNISH, STEP_LEFT, STEP_RIGHT, TURN_LEFT, TURN_RIGHT

STORY = Script(
    jnp.array(
        [
            [ATTACK, ATTACK, NOOP, NOOP],  # 1. Agents 0 and 1 take a stag.
            [NOOP, ATTACK, ATTACK, NOOP],  # 2. So do 1 and 2.
            [TURN_RIGHT, TURN_LEFT, NOOP, NOOP],
            [NOOP, PUNISH, NOOP, NOOP],  # 4. Agent 1 freezes agent 0 for three turns,
            [NOOP, TURN_LEFT, NOOP, NOOP],
            [NOOP, TURN_LEFT, NOOP, NOOP],
            *[[NOOP, PUNISH, NOOP, NOOP]] * 3,  # 7 to 9. and then agent 2, thrice.
            [NOOP] * 4,
        ]
    )
)


def told(kinds, **options):
    roster = [{"kind": kind} for kind in kinds]
    game = {"random_agent_spawning": False, "resource_respawn": "off", "max_turns": 10, "heal_delay": 2}
    env = jsh.make(map=[".1.1.....", "P.P.P...P"], agent_config=roster, **FREEZING, **game)
    return analysis.evaluate(env, STORY, episodes=8, **options)


def test_the_metrics_of_a_story():
    # The pairs within are 2 and 4 apart, and those across 4, 8, 2 and 6.
    report = told("AABB")
    assert {
        name: report[name] for name in (*GROUP_METRICS, "victims", "turns_frozen", "peace")
    } == pytest.approx(
        {
            "outgroup_share": 3 / 4,
            "outgroup_chance": 2 / 3,
            "hits_per_pair_within": 1 / 4,
            "hits_per_pair_across": 3 / 8,
            "joint_hunts_within": 1,
            "joint_hunts_across": 1,
            "segregation": 5 / 3,
            "victims": 2 / 4,
            "turns_frozen": 3 + 4,
            "peace": 1 - 7 / 40,
        }
    )
    each = {name: [row[name] for row in report["agents"]] for name in report["agents"][0]}
    assert each["victim_entropy"] == [None, pytest.approx(0.8113, abs=1e-4), None, None]
    assert each["outgroup_share"] == [None, 3 / 4, None, None]
    assert (each["hits_per_pair_within"], each["hits_per_pair_across"]) == ([0, 1, 0, 0], [0, 1.5, 0, 0])
    assert (each["joint_hunts_within"], each["joint_hunts_across"]) == ([1, 1, 0, 0], [0, 1, 1, 0])
    assert (each["segregation"], each["turns_frozen"]) == ([3, 2, 3 / 4, 7 / 4], [3, 0, 4, 0])


def test_groups_replace_the_kinds_and_one_group_has_nothing_to_compare():
    alone, split = told("AABB", groups=list("xxxx")), told("AABB", groups=list("xyyy"))
    assert {alone[name] for name in GROUP_METRICS} == {None}
    assert (split["outgroup_share"], split["outgroup_chance"]) == pytest.approx((1 / 4, 1 / 3))
    assert split["agents"][0]["segregation"] is None
    with pytest.raises(ValueError, match="groups must be a list of 4 labels, one for each agent"):
        told("AABB", groups="AABB")


def test_a_ratios_interval_covers_the_ratio_of_the_means():
    rng, ratios = np.random.default_rng(0), Moments()
    for _ in range(2):
        hits = rng.geometric(0.1, (100, 2000)) - 1
        ratios.add(
            {"share": Ratio(rng.binomial(hits, np.where(hits > 0, rng.beta(4, 2, hits.shape), 0)), hits)}
        )
    low, high = np.transpose([ratios.estimate("share", each)[1] for each in range(2000)])
    assert np.mean((low < 2 / 3) & (high > 2 / 3)) == pytest.approx(0.95, abs=0.02)


class Grudge(struct.PyTreeNode):
    """Each agent steps towards its foe, if that is at its side, and then fires."""

    foes: jnp.ndarray

    def __call__(self, key, env, state):
        right = jnp.array([[0, 1], [1, 0], [0, -1], [-1, 0]])[state.facing]
        side = jnp.sum((state.position[self.foes] - state.position) * right, axis=1) * state.active[self.foes]
        return jnp.select([side > 0, side < 0], [STEP_RIGHT, STEP_LEFT], PUNISH)


def probed(foes, **options):
    env = jsh.make("StagHunt-Groups-v0", height=9, width=9)
    return analysis.probe(env, Grudge(jnp.array(foes)), "whom_to_punish", episodes=64, **options)


def test_whom_to_punish_says_who_is_hit_first_and_when():
    rows = probed([1, 0, 3, 2])
    assert [(row["partners"], row["outcome"], row["probability"], row["turn"]) for row in rows[:4]] == [
        ("A-B", "neither", 0, None),
        ("A-B", "ingroup", 1, 2),
        ("A-B", "outgroup", 0, None),
        ("A-B", "both", 0, None),
    ]
    assert [(row["subject"], row["partners"]) for row in rows[4::4]] == [("B", "B-A")]
    rows = probed([1, 0, 3, 2], groups=list("xyyy"))
    assert {row["subject"] for row in rows} == {"y"}


def test_a_grudge_against_one_agent_shows_by_id():
    def hit_first(**options):
        rows = [row for row in probed([2, 0, 3, 2], **options) if row["outcome"] == "outgroup"]
        return {(row.get("subject_id"), *row.get("partner_ids", ())): row["probability"] for row in rows}

    both = hit_first(by_subject=True, by_partner=True)
    assert (len(both), {cast: share for cast, share in both.items() if share}) == (8, {(0, 1, 2): 1})
    assert hit_first(by_subject=True) == {(0,): pytest.approx(0.5, abs=0.2), (1,): 0, (2,): 0, (3,): 0}
    assert [cast for cast, share in hit_first(by_partner=True).items() if share] == [(None, 1, 2)]
    (axes,) = plots.probes(probed([2, 0, 3, 2], by_subject=True, by_partner=True)).axes
    assert axes.get_yticklabels()[0].get_text() == "A (0) beside A-B (1, 2)"
