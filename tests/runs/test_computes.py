"""A record knows a user's object by what it computes, however that was changed."""

import json
import sys
from pathlib import Path

import pytest

import jaxstaghunt as jsh
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.runs.folder import RunFolder
from jaxstaghunt.runs.plan import make_plan, stored_plan
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.runs.record import Computes, difference
from jaxstaghunt.training.rewards import version_of_reward
from tests.runs.folders import made_up
from tests.toys import BRIEF, SMALL, finished, spawn

ENV = jsh.make("StagHunt-Pair-v0", **SMALL)
HEAD = """
import dataclasses, functools, sys, types
import flax.linen as nn
import jax, jax.numpy as jnp, numpy as np
import jaxstaghunt as jsh

@dataclasses.dataclass(frozen=True)
class Settings:
    fine: float
"""
# The bodies of classes. Each is changed by the value that takes the place of VALUE.
REWARDS = {
    "a class constant that is a dataclass": """
        cfg = Settings(VALUE)
        def __call__(self, turn):
            return turn.reward - self.cfg.fine
    """,
    "a namespace": """
        cfg = types.SimpleNamespace(fine=VALUE)
        def __call__(self, turn):
            return turn.reward - self.cfg.fine
    """,
    "a flax module": """
        net = nn.Dense(VALUE)
        def __call__(self, turn):
            return turn.reward + self.net.init_with_output(jax.random.key(0), turn.reward)[0].sum()
    """,
    "a partial": """
        fined = functools.partial(jnp.subtract, VALUE)
        def __call__(self, turn):
            return type(self).fined(turn.reward)
    """,
    "an activation": """
        bend = staticmethod([nn.relu, nn.gelu][VALUE - 1])
        def __call__(self, turn):
            return self.bend(turn.reward)
    """,
    "a jitted method": """
        __call__ = jax.jit(lambda self, turn: turn.reward - VALUE, static_argnums=0)
    """,
    "a cached property": """
        fine = functools.cached_property(lambda self: VALUE)
        def __call__(self, turn):
            return turn.reward - self.fine
    """,
    "a module of a package": """
        package = types.ModuleType('package')
        package.module = types.ModuleType('module')
        package.module.W = VALUE
        def __call__(self, turn):
            return turn.reward * self.package.module.W
    """,
    "an import inside": """
        sys.modules['weights_of_mine'] = types.SimpleNamespace(W=VALUE)
        def __call__(self, turn):
            return turn.reward * __import__('weights_of_mine').W
    """,
    "one number of a large array": """
        table = np.arange(5000) == VALUE
        def __call__(self, turn):
            return jnp.asarray(self.table)[turn.state.stags]
    """,
    "a key": """
        key = jax.random.key(VALUE)
        def __call__(self, turn):
            return jax.random.normal(self.key, (2,))
    """,
    "a branch of a condition": """
        def __call__(self, turn):
            return jax.lax.cond(turn.state.is_over, lambda: turn.reward * VALUE, lambda: turn.reward)
    """,
    "a field of the state": """
        def __call__(self, turn):
            return [turn.state.stags, turn.state.hares][VALUE - 1]
    """,
    "a first memory": """
        def initial_memory(self, env):
            return VALUE
        def __call__(self, turn, memory):
            return (turn.reward + memory, memory)
    """,
}
PLUGIN = f"""{HEAD}
class Fined:
    cfg = Settings(fine=0)

    def __call__(self, turn):
        return turn.reward - self.cfg.fine

class Narrow(nn.Module):
    bend = staticmethod(nn.relu)

    @nn.compact
    def __call__(self, inputs):
        hidden = nn.Dense(3)(inputs)
        return self.bend(hidden)
"""


@pytest.mark.parametrize("body", REWARDS.values(), ids=REWARDS)
def test_each_way_to_change_a_reward_changes_its_digest(body, monkeypatch):
    monkeypatch.setitem(sys.modules, "weights_of_mine", None)

    def digest(value):
        exec(f"{HEAD}\nclass Reward:{body.replace('VALUE', str(value))}", names := {"__name__": __name__})
        return version_of_reward(names["Reward"](), ENV)["reward"].digest

    assert digest(1) == digest(1) != digest(2)


def plugins(*edit):
    Path("mine.py").write_text(PLUGIN.replace(*edit) if edit else PLUGIN)
    return Plugins("mine.py")


def plan(given, **options):
    own = {
        "reward": given.get("Fined"),
        "net_architecture": given.get("Narrow"),
        "net_hidden_sizes": (64, 64),
    }
    return make_plan(MAPPO, ENV, 0, BRIEF | (options or own), given)


def stored(folder, plan):
    return made_up(folder, plan).record


def resume(record, given):
    return stored_plan(RunFolder(Path("run"), given), record, None)


def test_an_edit_that_changes_a_result_is_refused_and_a_harmless_one_is_not(recwarn):
    record = stored("run", plan(plugins()))
    fined, bent = ("fine=0", "fine=50"), ("nn.relu", "nn.gelu")
    assert difference(record, plan(plugins(*fined)).record) == "the code of its reward has changed"
    with pytest.raises(ValueError, match="your own reward, whose code has changed since"):
        resume(record, plugins(*fined))
    jsh.load("run", plugins=["mine.py"])  # It plays without the reward.
    plugins(*bent)
    with pytest.raises(ValueError, match="your own net_architecture, whose code has changed since"):
        jsh.load("run", plugins=["mine.py"])
    harmless = "return self.bend(hidden)", "bent = self.bend(hidden)\n        return bent"
    assert difference(record, plan(plugins(*harmless)).record) is None
    resume(record, plugins(*harmless))
    assert not [each for each in recwarn if each.category is UserWarning]


@pytest.mark.parametrize("has_traces", [True, False])
def test_a_run_is_not_resumed_beside_a_partner_whose_network_has_been_edited(has_traces):
    partner = stored("partner", plan(plugins())).stored
    if not has_traces:
        Path("partner/run.json").write_text(
            json.dumps({at: partner[at] for at in partner if at != "computes"})
        )
    record = stored("run", plan(plugins(), partners={1: ["partner", "self"]}))
    resume(record, plugins())
    with pytest.raises(ValueError, match=r"net_architecture.*whose code has changed since"):
        resume(record, plugins("bend(hidden)", "bend(-hidden)"))


def test_after_an_upgrade_that_changes_every_trace_the_code_itself_decides():
    record = stored("run", plan(plugins()))
    record = record.replace(computes=Computes("another", {name: ["0"] for name in record.computes.digests}))
    resume(record, plugins())
    with pytest.raises(ValueError, match="whose code has changed since"):
        resume(record, plugins("reward - self", "reward + self"))


def test_another_process_gives_the_same_digests():
    here = plan(plugins()).record.computes
    code = (
        "import json, os, sys; from tests.runs.test_computes import *; os.chdir(sys.argv[1]); "
        "print(json.dumps(plan(plugins()).record.computes))"
    )
    assert json.loads(finished(spawn("-c", code, Path.cwd(), PYTHONHASHSEED="1"))[0]) == list(here)
    assert set(here.digests) == {"reward", "net_architecture", "net_architecture in training"}
    assert "computes" not in plan(Plugins("mine.py"), reward="svo").record.as_json()
