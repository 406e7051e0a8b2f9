"""Runs with rules and a learner of the user's own: swept, stored, resumed, and opened by the commands."""

import json
import signal

import chex
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import custom, mappo
from jaxstaghunt.analysis import conditions
from jaxstaghunt.cli import main
from jaxstaghunt.rules import Commons
from tests import bandit
from tests.rules import examples
from tests.rules.examples import Habit, Tax, Wage
from tests.scenes import ATTACK, KEY
from tests.toys import traces_of_updates

GAME = bandit.GAME | {"max_turns": 3}
RULES = [Wage(2), Tax(0.5), Commons(0.1)]
OPTIONS = bandit.BRIEF | {"learner": Habit(30)}
PLUGIN = ["--plugin", "tests.rules.examples"]
pytestmark = pytest.mark.usefixtures("brief_results")


def output(capsys, *words):
    assert main([*map(str, words), "--json"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)


def test_a_run_resumes_to_the_bit_with_its_rules_memories_and_tasks(tmp_path):
    tasks = {"Wage.amount": {"uniform": [0, 4]}, "rules": {"choice": [RULES, [Wage(), Tax(0), Commons()]]}}
    env, options = jsh.make(rules=RULES, **GAME), OPTIONS | {"tasks": tasks, "reward": examples.resentful}
    with pytest.raises(SystemExit):
        custom.train(env, out=tmp_path, on_update=lambda _: signal.raise_signal(signal.SIGTERM), **options)
    with pytest.raises(
        ValueError, match=r"your own rules\[0\], Wage\(amount=2\); give its --plugin .* rules="
    ):
        custom.resume(tmp_path)
    with pytest.raises(
        ValueError, match=r"trained with the rules\[1\] Tax\(.*rate=0.5\), not Tax\(.*rate=0.25\)"
    ):
        custom.resume(tmp_path, rules=[Wage(2), Tax(0.25), Commons(0.1)])
    with pytest.raises(ValueError, match="so rules must list 3"):
        custom.resume(tmp_path, rules=RULES[:2])
    resumed, straight = custom.resume(tmp_path, plugins=[examples]), custom.train(env, **options)
    chex.assert_trees_all_equal(resumed.policy, straight.policy)
    assert [row["mean_return"] for row in resumed.metrics] == [row["mean_return"] for row in straight.metrics]
    assert resumed.policy.weights.actor.argmax() == ATTACK
    assert 0 < resumed.metrics[-1]["task_Wage.amount"] < 4
    assert jsh.load(tmp_path, rules=RULES, learner=Habit(30)).env.params["rules"] == RULES


def test_the_commands_sweep_a_rules_number_in_one_program_and_open_the_runs(tmp_path, capsys, monkeypatch):
    (tmp_path / "config.json").write_text(
        json.dumps(GAME | bandit.BRIEF | {"rules": ["Wage(2)", "Tax", "commons(0.1)"]})
    )
    words = (
        "sweep",
        "--config",
        tmp_path / "config.json",
        "--learner",
        "Habit(0)",
        "--out",
        tmp_path / "s",
        *PLUGIN,
    )
    traces = traces_of_updates(monkeypatch)
    rows = output(capsys, *words, "--vary", "Tax.rate=[0.25,1]")["runs"]
    assert ([row["tax.rate"] for row in rows], len(traces)) == ([0.25, 1], 1)
    assert rows[0]["mean_return"] > rows[1]["mean_return"] + 3
    assert output(capsys, "sweep", "--resume", tmp_path / "s", *PLUGIN)["runs"] == rows

    compared = output(capsys, "compare", tmp_path / "s", "--metric", "taxes", "--episodes", 8, *PLUGIN)
    assert [(row["name"], row["mean"]) for row in compared["conditions"]] == [
        ("tax.rate 0.25", 1.5),
        ("tax.rate 1", 6),
    ]
    first, second = (str(tmp_path / "s" / f"run-00{member}") for member in range(2))
    report = output(capsys, "evaluate", first, "--metrics", "taxes", "--episodes", 8, *PLUGIN)
    assert [row["taxes"] for row in (report, *report["agents"])] == [1.5] * 3
    assert main(["evaluate", first]) == main(["crossplay", first, second, *PLUGIN]) == 2
    missing, different = capsys.readouterr().err.splitlines()[-2:]
    assert "give its --plugin" in missing
    assert "was trained with rules" in different
    assert conditions.replicates([first, second])[1].name.endswith("+Tax(rate=1)+Commons(rate=0.1)")


def test_what_cannot_work_is_refused_before_a_folder_is_made(tmp_path, capsys):
    class Broken(jsh.Rule):
        def after_turn(self, key, env, state, events):
            return env.edit(state, helth=state.health)

    with pytest.raises(ValueError, match="did you mean 'health'"):
        mappo.train(jsh.make(rules=[Broken()], **GAME), out=tmp_path / "run")
    env = jsh.make(rules=RULES, **GAME)
    with pytest.raises(ValueError, match=r"Tax\.rate is varied, but tasks would override it"):
        custom.sweep(
            env, {"Tax.rate": [0, 1]}, tasks={"rules": {"choice": [RULES]}}, out=tmp_path / "run", **OPTIONS
        )
    with pytest.raises(ValueError, match="use choice or per_env, or name one number"):
        custom.learn(env, KEY, tasks={"rules": {"schedule": [RULES] * 2}}, **OPTIONS)
    with pytest.raises(TypeError, match="learner must be given"):
        custom.learn(env, KEY)
    assert main(["train", "--rules", "Drought", "--out", str(tmp_path / "run")]) == 2
    assert (
        "rules: Drought is not Commons, Gifts, Reputation, Rounds, Talk, WanderingPrey, or"
        in capsys.readouterr().err
    )
    assert list(tmp_path.iterdir()) == []
