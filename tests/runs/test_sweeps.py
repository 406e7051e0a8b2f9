import csv
import json
import shutil
import signal
import threading

import chex
import jax
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt._core.files import as_csv
from jaxstaghunt.analysis import evaluate
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.runs import loop, sweeps
from jaxstaghunt.runs.folder import SweepFolder
from jaxstaghunt.runs.plan import bytes_needed
from jaxstaghunt.runs.sweeps import plan_members, side_by_side
from jaxstaghunt.training.learner import make_experiment
from jaxstaghunt.training.updates import advance, begin
from tests import toys
from tests.bandit import BANDIT, BRIEF, GAME, bandit
from tests.scenes import KEY
from tests.toys import brief_run, learning

ENV, OPTIONS = jsh.make(**GAME), BRIEF | {"total_steps": 90}
VARY = {"hare_reward": [6, 100], "step_size": [30, 1]}


def sweep(out, vary=VARY, **options):
    """Eight members in groups of three, so that the last group has a place to spare."""
    budget = 3.5 * bytes_needed(make_experiment(BANDIT, ENV, OPTIONS)) / 1e9
    return bandit.sweep(ENV, vary, out=out, **OPTIONS | {"seeds": [1, 0], "memory_budget": budget} | options)


def planned(*arguments):
    return plan_members(BANDIT, *arguments)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    return folder, sweep(folder)


def test_a_member_is_an_ordinary_run_and_matches_the_same_run_made_alone(swept):
    for at, hare_reward, step_size, seed in [(0, 6, 30, 1), (7, 100, 1, 0)]:
        member, env = jsh.load(swept[0] / f"run-00{at}"), ENV.replace(hare_reward=hare_reward)
        alone = bandit.train(env, seed=seed, step_size=step_size, **OPTIONS)
        chex.assert_trees_all_close((member.env, member.policy), (alone.env, alone.policy), atol=1e-5)
        assert swept[1][at]["mean_return"] == evaluate(member.env, member.policy, seed=seed)["mean_return"]


@pytest.fixture(params=[True, False], ids=["on threads", "under vmap"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(loop, "takes_a_core_each", lambda _: request.param)


def test_a_member_of_mappo_matches_the_same_run_made_alone(monkeypatch, either_way):
    monkeypatch.setattr(sweeps, "_result", lambda *_: {})
    vary = {"stag_reward": [6, 100], "learning_rate": [0.01, 0.002]}
    mappo.sweep(jsh.make("StagHunt-Pair-v0", **toys.SMALL), vary, out="s", **toys.BRIEF)
    member, alone = mappo.load("s/run-003"), brief_run()
    chex.assert_trees_all_close(member.policy, alone.policy, atol=1e-5)
    assert learning(member.metrics) == [pytest.approx(row, abs=1e-4) for row in learning(alone.metrics)]


def test_the_csv_has_a_row_for_each_member(swept):
    with (swept[0] / "results.csv").open() as file:
        header, *rows = csv.reader(file)
    assert " ".join(header) == "run hare_reward step_size seed status steps mean_return stags hares"
    assert rows[2][:6] == ["run-002", "6.0", "1.0", "1", "finished", "96"]
    assert rows == [[str(value) for value in row.values()] for row in swept[1]]


def test_with_an_id_a_member_plays_what_make_gives_for_the_same_keywords():
    vary = {"map": [None, ["P1P", "P.P"]], "num_agents": [3, 4], "observation": ["tokens"]}
    plans = planned("StagHunt-v0", vary, [0], BRIEF | {"num_agents_to_spawn": 2, "vision_radius": 1})
    params = [plan.experiment.env.params for plan in plans]
    assert [each["resource_respawn"] for each in params] == ["elsewhere", "elsewhere", "in_place", "in_place"]
    assert {(each["num_agents_to_spawn"], each["vision_radius"]) for each in params} == {(2, 1)}


def test_with_an_env_a_varied_roster_keeps_its_number_of_spawned_agents():
    roster = [{}, {"can_hunt": False}, {"kind": "B"}]
    (plan,) = planned(jsh.make(), {"agent_config": [roster]}, [0], BRIEF)
    assert (
        plan.experiment.env.game.num_agents_to_spawn,
        plan.experiment.env.game.agent_config.can_hunt.tolist(),
    ) == (
        2,
        [True, False, True],
    )


def test_text_in_a_csv_stays_text():
    table = as_csv([{"a": "=1+1", "b": -1, "c": ["x", True], "d": None}])
    assert table.decode().replace("\r", "") == 'a,b,c,d\n\'=1+1,-1,"[""x"", true]",\n'


def test_swept_values_share_one_compilation_and_static_ones_get_one_each(swept, tmp_path, monkeypatch):
    traces = toys.traces_of_updates(monkeypatch)
    rows = sweep(tmp_path, {"hare_reward": [1, 2], "step_size": [0.1, 0.2], "reward": ["own", "all"]})
    assert (len(rows), len(traces)) == (16, 1)  # `swept` compiled the other.


def test_on_a_cpu_members_share_out_the_cores_and_keep_the_callers_settings(tmp_path, monkeypatch):
    advance, meeting = loop._Stack.advance, threading.Barrier(2, timeout=60)
    monkeypatch.setattr(loop.hosts, "num_cores", lambda: 2)
    monkeypatch.setattr(
        loop._Stack, "advance", lambda *given, **more: (meeting.wait(), advance(*given, **more))[1]
    )
    with jax.threefry_partitionable(False):
        sweep(tmp_path, {})
        meeting.wait = lambda: None
        alone = bandit.train(ENV, seed=0, **OPTIONS)
    chex.assert_trees_all_equal(jsh.load(tmp_path / "run-001").policy.weights, alone.policy.weights)


@pytest.mark.parametrize(("fit", "expected"), [(1, [1] * 8), (3, [3, 3, 2]), (5, [4, 4]), (100, [8])])
def test_groups_fit_the_budget_and_are_as_even_as_can_be(fit, expected):
    plans = planned(ENV, {}, range(8), BRIEF)
    found = list(side_by_side(plans, fit * bytes_needed(plans[0].experiment), max_width=8))
    assert [len(members) for members, _ in found] == expected
    assert {width for _, width in found} == {expected[0]}


@pytest.mark.parametrize("architecture", ["gru", "convolutional"])
def test_the_estimate_of_memory_covers_what_the_compiler_asks_for(architecture):
    env = jsh.make("StagHunt-Pair-v0")
    experiment = make_experiment(MAPPO, env, {"num_envs": 512, "net_architecture": architecture})
    program = (
        jax.jit(advance).lower(experiment, jax.eval_shape(begin, experiment, KEY)).compile().memory_analysis()
    )
    asked = program.temp_size_in_bytes + program.argument_size_in_bytes + program.output_size_in_bytes
    assert asked < bytes_needed(experiment) < 4 * asked


@pytest.mark.parametrize("by", ["the same call", "its folder"])
def test_a_stopped_sweep_resumes_though_its_members_are_not_equally_far_on(swept, tmp_path, by):
    def stop(member, row):
        if (member, row["update"]) == (4, 1):
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SystemExit, match="jaxstaghunt sweep --resume"):
        sweep(tmp_path, on_update=stop)
    shutil.rmtree(tmp_path / "run-004/checkpoints")  # As a kill between two members' checkpoints leaves it.
    shutil.rmtree(tmp_path / "run-007")
    made = []
    if by == "the same call":
        rows = sweep(tmp_path, on_update=lambda member, row: made.append(member))
    else:
        rows = sweeps.train_sweep(
            sweeps.stored_sweep(SweepFolder(tmp_path), None, None), lambda member, row: made.append(member)
        )
    assert [made.count(member) for member in range(8)] == [0, 0, 0, 1, 3, 1, 3, 3]
    assert rows == swept[1]
    for name in ("run-003", "run-004"):
        resumed, straight = jsh.load(tmp_path / name), jsh.load(swept[0] / name)
        chex.assert_trees_all_equal(resumed.policy, straight.policy)
        assert learning(resumed.metrics) == learning(straight.metrics)


def test_a_member_that_diverges_does_not_stop_the_others(swept, tmp_path, monkeypatch, either_way):
    advance = loop._Stack.advance

    def poisoned(stack, program):
        config = stack.experiments.config
        for place, job in enumerate(stack.jobs):
            if int(job.folder.path.name[-1]) % 3 == 1:
                config = config.replace(step_size=config.step_size.at[place].set(float("nan")))
        stack.experiments = stack.experiments.replace(config=config)
        return advance(stack, program)

    monkeypatch.setattr(loop._Stack, "advance", poisoned)
    with pytest.warns(UserWarning, match="training diverged in update 1"):
        rows = sweep(tmp_path)
    assert [row["run"] for row in rows if row["status"] == "diverged"] == ["run-001", "run-004", "run-007"]
    assert (rows[0], rows[1]["mean_return"]) == (swept[1][0], None)


def test_another_sweep_in_the_same_folder_is_refused(swept):
    before = json.loads((swept[0] / "sweep.json").read_text())
    with pytest.raises(FileExistsError, match="holds a different sweep"):
        sweep(swept[0], seeds=[1, 2])
    assert json.loads((swept[0] / "sweep.json").read_text()) == before


@pytest.mark.parametrize(
    ("vary", "options", "message"),
    [
        ({"stag_rewrd": [1]}, {}, "did you mean 'stag_reward'"),
        ({"map": [["P1P"]]}, {}, "give sweep an id and keywords"),
        ({"stag_reward": 1}, {}, "must be a list"),
        ({"stag_reward": []}, {}, "must be a list"),
        ({"stag_health": [1, 0]}, {}, "stag_health must be"),
        ({"stag_reward": [1, 1.0]}, {}, "members 0 and 2 would be recorded alike"),
        ({}, {"seeds": [3, 3]}, "recorded alike"),
        ({"num_envs": [8, 16]}, {}, "both varied and given one value"),
        ({"stag_reward": [1]}, {"tasks": {"stag_reward": {"choice": [2]}}}, "tasks would override it"),
        ({}, {"memory_budget": 1e-6}, "needs about .* GB, and memory_budget is 1e-06"),
    ],
)
def test_a_bad_sweep_is_named_before_anything_is_written(tmp_path, vary, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sweep(tmp_path / "sweep", vary, **options)
    assert not list(tmp_path.iterdir())
