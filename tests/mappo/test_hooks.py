"""A user's changes to PPO, and the two that we ship."""

import dataclasses
import inspect
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, mappo
from jaxstaghunt.cli import main
from jaxstaghunt.mappo import methods
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.mappo.methods import Alignment
from jaxstaghunt.runs import sweeps
from jaxstaghunt.runs.plan import make_plan
from tests.scenes import ATTACK
from tests.toys import BRIEF, BRIEF_FLAGS, SMALL, brief_run

ENV = jsh.make("StagHunt-Pair-v0", **SMALL)


def rollout_of(*advantages, first=(0,)):
    """One environment. Each argument is an agent's advantages, and None is one that did not spawn."""
    turns = len(advantages[0])
    values = np.array([each or [99] * turns for each in advantages], np.float32).T[:, None]
    spawned = np.broadcast_to([each is not None for each in advantages], values.shape)
    is_first = np.broadcast_to(np.isin(np.arange(turns), first)[:, None, None], values.shape)
    return mappo.Rollout(values, None, None, None, None, spawned, spawned, is_first)


def aligned(alignment, *rollouts):
    """The first agent's advantages, over rollouts that follow one another."""
    sums, results = np.full((1, rollouts[0].first.shape[-1], 2), 7, np.float32), []
    for rollout in rollouts:
        values, sums = alignment(rollout, sums)
        results += values[:, 0, 0].tolist()
    return pytest.approx(results, abs=1e-5)


A, B = [1, -2, 3], [0.5, 1, -1]
PAPER = Alignment(weight=0.5, discount=0.9, past="discounted")


def test_alignment_is_the_papers_formula_with_the_sum_of_the_others_that_spawned():
    assert aligned(PAPER, rollout_of(A, B)) == [1, -1.595, 3.4455]
    assert aligned(PAPER, rollout_of(A, [0.5, 3, 0], None, [0, -2, -1])) == [1, -1.595, 3.4455]


def test_its_past_lasts_across_rollouts_and_ends_with_the_episode():
    assert aligned(PAPER, rollout_of(A[:2], B[:2]), rollout_of(A[2:], B[2:], first=())) == [1, -1.595, 3.4455]
    assert aligned(PAPER, rollout_of(A + A, B + B, first=(0, 3))) == [1, -1.595, 3.4455] * 2


def test_its_mean_is_of_standardised_advantages(monkeypatch):
    # All four have the mean 1 and the deviation 2, so the first turn's 3 counts as 1.
    assert aligned(Alignment(weight=0.5), rollout_of([3, -1], [-1, 3])) == [3, -1 + 0.5 * 1 * 3]
    monkeypatch.setattr(methods, "standardised", lambda values, counts: values)
    assert aligned(Alignment(weight=1), rollout_of(A, B)) == [1, -1, 3.5]


def learnt(run):
    return [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(run.policy.weights[:2])]


def trained(**options):
    return mappo.train(ENV, **BRIEF | options)


@pytest.mark.parametrize("options", [{}, {"net_architecture": "gru", "partners": {1: ["random", "self"]}}])
def test_a_weight_of_0_is_ppo_to_the_bit_and_any_other_is_not(options):
    plain = learnt(trained(**options))
    assert learnt(trained(advantage="alignment", alignment_weight=0, **options)) == plain
    assert learnt(trained(advantage="alignment", **options)) != plain


def test_the_shipped_methods_need_only_public_names():
    """A copy of their file, with its three imports of the package made public, trains alike."""
    source = inspect.getsource(methods)
    for inner in ".env", ".mappo.hooks", ".training.sharding":
        source = source.replace(
            f"from jaxstaghunt{inner} ", f"from jaxstaghunt{'.mappo' * (inner != '.env')} "
        )
    copy = types.ModuleType("copy_of_methods")
    exec(compile(source, "copy_of_methods", "exec", dont_inherit=True), vars(copy))
    assert "from jaxstaghunt." not in source.replace("from jaxstaghunt.mappo import", "")
    own = trained(advantage=copy.Alignment(), auxiliary=copy.PartnerAction())
    assert learnt(own) == learnt(trained(advantage="alignment", auxiliary="partner_action"))


def attacker(key, env, state):
    return jnp.full(env.num_agents, ATTACK)


# Nothing to hunt, and nothing cools down. An attack costs 1, which is the unit of rewards.
BARE = jsh.make(
    "StagHunt-Pair-v0", map=["P.P"], max_turns=4, vision_radius=1, attack_cost=1, attack_cooldown=0,
    beam_cooldown=0, agent_health=99, stag_reward=0, hare_reward=0,
)  # fmt: skip
LONGER = BRIEF | {"num_envs": 32, "total_steps": 32 * 4 * 120, "learning_rate": 0.02, "discount": 0.5}


@pytest.mark.parametrize(("partner", "loss"), [("still", 0), ("random", np.log(9))])
def test_the_partners_action_is_predicted_as_well_as_it_can_be(partner, loss, training_seed):
    options = {"auxiliary": "partner_action", "auxiliary_weight": 1, "partners": {1: partner}}
    rows = mappo.train(BARE, seed=training_seed, **LONGER | options).metrics
    assert rows[0]["auxiliary_loss"] > 1
    assert np.mean([row["auxiliary_loss"] for row in rows[-10:]]) == pytest.approx(loss, abs=0.03)


def test_a_partners_seat_has_its_own_value_and_a_hook_decides_what_is_learnt(training_seed):
    seen = []

    def contrary(rollout):
        jax.debug.callback(seen.append, rollout)
        return -rollout.advantage

    run = mappo.train(BARE, seed=training_seed, advantage=contrary, partners={1: attacker}, **LONGER)
    last = jax.tree.map(lambda leaf: leaf[..., 1], seen[-1]._replace(action_mask=None))
    assert (last.spawned.all(), last.counts.any(), (last.reward == -1).all()) == (True, False, True)
    assert (last.value.mean(), last.advantage.mean()) == pytest.approx((-2, 0), abs=0.1)
    assert last.first[:, 0].tolist() == [True, False, False, False]
    assert run.metrics[-1]["learner_return"] < -3


@dataclasses.dataclass(frozen=True)
class Fading:
    """Advantages count for less with each update."""

    rate: float = 0.5

    def initial_memory(self, env):
        return jnp.ones(env.num_agents)

    def __call__(self, rollout, scale):
        return rollout.advantage + scale * rollout.value, scale * self.rate


@dataclasses.dataclass(frozen=True)
class Pay(mappo.Auxiliary):
    scale: float = 1.0

    def size(self, env):
        return 1

    def targets(self, rollout):
        return jnp.where(rollout.first, jnp.nan, rollout.reward), ~rollout.first

    def loss(self, prediction, target):
        return self.scale * (prediction[0] - target) ** 2


HOOKS = {"advantage": Fading(), "auxiliary": Pay()}
OWN = BRIEF | HOOKS | {"total_steps": 192, "partners": {1: ["random", "self"]}, "net_architecture": "mingru"}


def test_a_run_with_hooks_resumes_exactly_and_plays_and_is_inherited_without_them(tmp_path):
    def stop(row):
        if row["update"] == 4:
            raise LookupError

    with pytest.raises(LookupError):
        mappo.train(ENV, out=tmp_path / "run", checkpoint_every=96, on_update=stop, **OWN)
    with pytest.raises(ValueError, match=r"trained with your own advantage, Fading\(rate=0.5\)"):
        mappo.resume(tmp_path / "run")
    with pytest.raises(ValueError, match=r"Fading\(rate=0.5\), not Fading\(rate=0.6\)"):
        mappo.resume(tmp_path / "run", **HOOKS | {"advantage": Fading(0.6)})
    resumed, whole = mappo.resume(tmp_path / "run", **HOOKS), mappo.train(ENV, **OWN)
    assert jax.tree.all(jax.tree.map(np.array_equal, resumed.policy.weights, whole.policy.weights))
    assert np.isfinite([row["auxiliary_loss"] for row in whole.metrics]).all()
    assert learnt(jsh.load(tmp_path / "run")) == learnt(whole)
    make_plan(MAPPO, ENV, 0, BRIEF | {"partners": {1: [tmp_path / "run", resumed]}})
    child = trained(init_from=tmp_path / "run", net_architecture="mingru", learning_rate=0)
    assert learnt(child) == learnt(whole)


def test_a_sweep_over_a_hooks_numbers_has_one_program_and_each_member_gets_its_own(tmp_path):
    vary = {"advantage": [Fading(0), Fading(0.9)], "auxiliary": [Pay(), Pay(2)]}
    plans = sweeps.plan_members(MAPPO, ENV, vary, [0], BRIEF)
    assert list(sweeps.side_by_side(plans, 2**40, 99)) == [([0, 1, 2, 3], 4)]
    mappo.sweep(ENV, vary, out=tmp_path / "sweep", **BRIEF)
    runs = [jsh.load(folder) for folder in sorted((tmp_path / "sweep").glob("run-*"))]
    assert len({b"".join(learnt(run)) for run in runs}) == 4
    assert len(analysis.compare(tmp_path / "sweep", episodes=8)["conditions"]) == 4


def test_a_command_takes_a_plugins_hook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("def scaled(rollout, by=1):\n    return by * rollout.advantage\n")
    words = f"train {BRIEF_FLAGS} --plugin mine.py --advantage scaled(by=1) --out run --json"
    assert main(words.split()) == 0
    assert learnt(jsh.load("run")) == learnt(brief_run())


def test_an_edit_to_what_a_hook_reads_is_noticed():
    sign = [1]

    def signed(rollout):
        return sign[0] * rollout.advantage

    assert learnt(trained(advantage=signed)) == learnt(brief_run())
    sign[0] = -1
    assert learnt(trained(advantage=signed)) != learnt(brief_run())


class Shapeless(Pay):
    def targets(self, rollout):
        return rollout.reward


class Wordy(Pay):
    def loss(self, prediction, target):
        return prediction


class Forgetful(Fading):
    def __call__(self, rollout, scale):
        return rollout.advantage, scale[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"advantage": lambda rollout: rollout.advantage.sum(-1)}, r"must return the shape \(4, 8, 2\)"),
        ({"advantage": Forgetful()}, "must keep its memory"),
        ({"advantage": Fading}, "advantage must be a function or one of gae, alignment"),
        ({"advantage": Fading("x")}, "advantage.rate must be a number"),
        ({"auxiliary": Shapeless()}, r"must return \(targets, counts\)"),
        ({"auxiliary": Wordy()}, "loss must return one number"),
        ({"alignment_weight": 2}, "no effect with an advantage other than alignment"),
        ({"advantage": "alignment", "alignment_discount": 0.5}, "no effect with an alignment_past"),
        ({"auxiliary_weight": 2}, "no effect with no auxiliary"),
    ],
)
def test_a_faulty_hook_is_refused_before_training(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_plan(MAPPO, ENV, 0, BRIEF | options)
