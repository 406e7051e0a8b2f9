"""What the first release stored still opens after fields have really been added to the package."""

import json
import shutil

import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.acting.scripted import PLAYERS
from jaxstaghunt.runs import checkpoints
from jaxstaghunt.runs.folder import RunFolder
from jaxstaghunt.runs.loop import find_start
from jaxstaghunt.runs.migrations import is_newer_array
from jaxstaghunt.runs.plan import stored_plan
from tests.manual import ROOT
from tests.scenes import KEY
from tests.toys import FULL, FULL_GAME, finished, spawn

OLD = ROOT / "tests" / "data" / "format_1"
ADDITIONS = {
    "game/parameters.py": ("    random_max_turns:", '    gravity: Array = swept(0.0, CHANCE, "new")\n'),
    "game/roster.py": ("    hare_reward: float", '    is_tall: bool = swept(False, Boolean(), "new")\n'),
    "game/state.py": ("    interacted: Bool", '    bruises: Int[Array, "N"]\n'),
    "observations/onehot.py": (
        "    embedding_size:",
        '    is_blurred: bool = option(False, Boolean(), "new")\n',
    ),
    "training/setup.py": ("    rollout_length:", '    naps: int = option(0, Integer(0, 9), "new")\n'),
    "mappo/config.py": ("    discount:", '    momentum: Array = swept(0.0, FRACTION, "new")\n'),
    "runs/migrations.py": ('    r"episodes/fault",', '    r"episodes/state/bruises",\n'),
    "runs/record.py": ("    tensorboard:", '    is_loud: bool = option(False, Boolean(), "new")\n'),
}
SCRIPT = """
import json, sys
import jaxstaghunt as jsh
from jaxstaghunt import analysis, mappo

out, game, options, stored = map(json.loads, sys.argv[1:])
updates, env = [], jsh.make(**game)
note = lambda _, row: updates.append(row["update"])
mappo.sweep(env, {"hare_reward": [3]}, out=out, on_update=note, **options)
run, state = jsh.load(out + "/run-000"), jsh.make(**stored["params"]).from_dict(stored["snapshot"])
curve = analysis.learning_curves(out, "entropy")
params = run.env.params
print(json.dumps([updates, params["gravity"], params["is_blurred"], state.bruises.tolist(), len(curve)]))
"""


def insert(path, before, line):
    text = path.read_text()
    assert text.count(before) == 1
    path.write_text(text.replace(before, line + before))


def test_an_old_sweep_is_recognised_resumed_and_loaded_by_a_package_with_new_fields(tmp_path):
    package = shutil.copytree(ROOT / "jaxstaghunt", tmp_path / "jaxstaghunt")
    for name, (before, line) in ADDITIONS.items():
        insert(package / name, before, line)
    insert(package / "game/state.py", "        interacted=flags,", "        bruises=counts,\n")
    insert(package / "game/roster.py", '"exclusive_reward")\nVALUES', '"is_tall", ')
    insert(package / "game/roster.py", "    own_values: Float", '    is_tall: Bool[Array, "N"]\n')
    sweep = shutil.copytree(OLD / "sweep", tmp_path / "sweep")
    (sweep / "run-000" / "weights.npz").unlink()
    shutil.rmtree(sweep / "run-000" / "checkpoints" / "320")
    (tmp_path / "script.py").write_text(SCRIPT)

    options = FULL | {"checkpoint_every": 256, "keep_weights_every": 256}
    arguments = str(sweep), FULL_GAME, options, json.loads((OLD / "snapshot.json").read_text())
    out, _ = finished(spawn(tmp_path / "script.py", *map(json.dumps, arguments)))
    assert json.loads(out) == [[9, 10], 0, False, [0, 0, 0], 10]
    with np.load(sweep / "run-000/weights.npz") as now, np.load(OLD / "sweep/run-000/weights.npz") as then:
        assert max(np.abs(now[name] - then[name]).max() for name in then if name.startswith("actor/")) < 1e-5


@pytest.mark.parametrize(
    ("example", "newer", "required"),
    [
        ("sweep/run-000", {"episodes/returns_excess"}, ["episodes/returns", "learners/critic_adam/count"]),
        ("iqn", set(), ["episodes/replay/cursor", "episodes/episode/memory/partners/1/drawn", "updates"]),
    ],
)
def test_a_stored_checkpoint_has_todays_keys_and_may_lack_only_the_newer(tmp_path, example, newer, required):
    run = RunFolder(OLD / example)
    fresh, stored = (
        find_start(stored_plan(run, run.record, None), None).training,
        checkpoints.read(run.path, 256),
    )
    checkpoints.save(tmp_path, 0, fresh)
    assert checkpoints.read(tmp_path, 0).keys() ^ stored.keys() == newer
    assert checkpoints.restored(stored, fresh, run.path).updates == 8
    for key in required:
        with pytest.raises(ValueError, match=f"the checkpoint in .* does not fit .* at .*{key[-6:]}"):
            checkpoints.restored({at: stored[at] for at in stored.keys() - {key}}, fresh, run.path)


def test_the_first_checkpoints_had_only_reputations_in_a_scripted_partners_memory():
    names = named_leaves(
        {"episodes/memory/partners/1": PLAYERS["grim"].initial_memory(jsh.make(**FULL_GAME))}
    )
    required = [name.rpartition("/")[2] for name in names if not is_newer_array(name)]
    assert required == ["hunts_hares", "attack_is_for_hare", "could_strike_stag"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(OLD / "sweep" / "run-000", tmp_path / "run")


def change(folder, section, **values):
    record = json.loads((folder / "run.json").read_text())
    record[section] = {name: value for name, value in (record[section] | values).items() if value is not ...}
    (folder / "run.json").write_text(json.dumps(record))


@pytest.mark.parametrize(
    ("section", "name"),
    [
        ("params", "stag_reward"),
        ("params", "vision_radius"),
        ("params", "observation"),
        ("hyperparameters", "discount"),
    ],
)
def test_a_value_that_every_release_stored_may_not_be_missing(folder, section, name):
    change(folder, section, **{name: ...})
    with pytest.raises(ValueError, match=rf"run\.json is damaged: it lacks '{name}'"):
        jsh.load(folder)


def test_a_trait_may_not_be_missing_and_an_unknown_parameter_points_to_a_newer_release(folder):
    change(folder, "params", gravity=1)
    with pytest.raises(ValueError, match="may need a newer one: unknown parameter 'gravity'"):
        jsh.load(folder)
    change(folder, "params", agent_config=[{"kind": kind} for kind in "AAB"])
    with pytest.raises(ValueError, match="agent_config is not whole"):
        jsh.load(folder)


def test_an_option_that_would_be_refused_as_pointless_does_not_stop_a_run_from_opening(folder):
    change(folder, "hyperparameters", net_channels=[4], final_entropy_weight=0.5)
    assert len(mappo.resume(folder).metrics) == len(jsh.load(folder).metrics) == 10


@pytest.mark.parametrize("critic", ["absent", "of another shape"])
def test_a_policy_plays_without_its_critic(folder, critic):
    whole, arrays = jsh.load(folder), dict(np.load(folder / "weights.npz"))
    actors = {name: array for name, array in arrays.items() if name.startswith("actor/")}
    np.savez(
        folder / "weights.npz", **actors if critic == "absent" else arrays | {"critic/bias": np.zeros(1)}
    )
    policy, state = jsh.load(folder).policy, whole.env.reset(KEY)[0]
    assert policy.weights.critic is None
    one, other = (
        each.log_probabilities(whole.env, state, each.initial_memory(whole.env))[0]
        for each in (policy, whole.policy)
    )
    np.testing.assert_array_equal(one, other)
