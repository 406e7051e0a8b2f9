"""An encoder's option reaches a trained player or is refused: in Python, as a flag, and in a scenario."""

import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, policies
from jaxstaghunt.acting.interface import as_policy
from jaxstaghunt.analysis.players import policies_of, policy_of
from jaxstaghunt.analysis.suites.scenarios import read_suite
from jaxstaghunt.cli.players import seated_policy
from jaxstaghunt.observations import OneHot
from jaxstaghunt.policies.sight import encoder_in_seat
from jaxstaghunt.runs.folder import PRETRAINED_GAME
from jaxstaghunt.runs.plugins import Plugins

HIDDEN, BLIND = {"hidden_identity": ["kind"]}, OneHot(hidden_identity=("kind",))
UNREADABLE = [{"vision_radius": 0}, {"observation": "tokens"}]
PLAYER = policies.player("cooperator-v0")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def mine(key, env, state):
    return state.facing


def suite(params, partner):
    return read_suite(
        {"env": PRETRAINED_GAME, "params": params, "scenarios": [{"name": "a", "partners": [partner]}]},
        Plugins(),
    )


def by_flags(flags, *words, **options):
    return seated_policy({"players": list(words), "plugin": Plugins(), **flags}, **options)[:2]


def test_an_option_that_keeps_the_layout_is_applied():
    env, scenarios = jsh.make(PRETRAINED_GAME, **HIDDEN), suite(HIDDEN, PLAYER)
    assert policy_of(env, "cooperator-v0").encoder == BLIND
    assert encoder_in_seat(env, policy_of(env, policies.seated(["still", PLAYER])), 1) == BLIND
    assert policy_of(*by_flags(HIDDEN, "cooperator-v0")).encoder == BLIND
    assert scenarios.scenarios[0].side_of("it", PLAYER).encoder == BLIND
    assert scenarios.scenarios[0].partners[0].encoder == BLIND


@pytest.mark.parametrize("params", UNREADABLE, ids=str)
def test_one_that_changes_it_is_refused_by_name(params):
    refusal = pytest.raises(ValueError, match=f"{next(iter(params))} would change the layout")
    for ask in (
        lambda: analysis.evaluate(jsh.make(PRETRAINED_GAME, **params), PLAYER),
        lambda: analysis.crossplay(
            jsh.make(PRETRAINED_GAME, **params), {"it": PLAYER, "other": "stag_hunter"}
        ),
        lambda: by_flags(params, "cooperator-v0", "still"),
        lambda: suite(params, mine).scenarios[0].side_of("it", PLAYER),
        lambda: suite(params, PLAYER).scenarios[0].side_of("it", policies.player("random")),
    ):
        with refusal:
            ask()


@pytest.mark.parametrize("params", UNREADABLE, ids=str)
def test_unless_it_is_there_for_another_at_the_table(params):
    assert (
        policies_of(jsh.make(PRETRAINED_GAME, **params), {"it": PLAYER, "mine": mine})["it"].encoder
        == OneHot()
    )
    assert by_flags(params, "cooperator-v0", has_guest=True)[1].encoder == OneHot()
    scenarios = suite(params, PLAYER)
    assert scenarios.scenarios[0].side_of("mine", own := as_policy(mine)) is own
    assert scenarios.scenarios[0].partners[0].encoder == OneHot()


def test_the_encoder_that_an_id_brings_is_no_option_until_a_flag_asks_for_it():
    teams = "StagHunt-Teams-TeamObs-v0"
    assert policy_of(jsh.make(teams), PLAYER).encoder == OneHot()
    with pytest.raises(ValueError, match="observation would change the layout"):
        by_flags({"env": teams, "observation": "team"}, "cooperator-v0")
