"""`examples/ppo.py`, which researchers copy: its arithmetic, its learning, and its final score."""

import json
import re

import numpy as np

import jaxstaghunt as jsh
from examples import ppo
from jaxstaghunt import registry


def test_advantages_stop_at_the_end_of_an_episode():
    def column(*values):
        return np.float32(values)[:, None, None]

    rollout = ppo.Transition(*[None] * len(ppo.Transition._fields))._replace(
        reward=column(1, 2, 4), value=column(2, 4, 8), ended=np.array([[False], [True], [False]])
    )
    config = ppo.Config(discount=0.5, gae_lambda=0.5)
    assert ppo.advantages(config, rollout, np.float32([[16]])).ravel().tolist() == [0.5, -2, 4]


def test_it_learns_to_hunt_and_scores_what_it_learnt(tmp_path, monkeypatch, capsys, optimised):
    monkeypatch.setattr(registry, "REGISTRY", dict(registry.REGISTRY))
    monkeypatch.setattr(registry, "LISTENERS", [])
    game = {"height": 7, "width": 9, "max_turns": 32, "vision_radius": 2, "resource_density": 0.3}
    jsh.register("Little-v0", **game, agent_config=[{}, {}], stag_probability=0)
    alone = {"name": "alone", "focal": 2, "random_return": 0, "best_return": 1, "anchors": "chosen"}
    (suite := tmp_path / "suite.json").write_text(json.dumps({"env": "Little-v0", "scenarios": [alone]}))
    flags = "--env Little-v0 --total-steps 60000 --num-envs 32 --hidden-size 32"
    monkeypatch.setattr("sys.argv", ["ppo.py", *flags.split(), "--suite", str(suite)])
    ppo.main()
    printed = capsys.readouterr().out
    first, *_, last = map(float, re.findall(r"return +(\S+)", printed))
    (score,) = map(float, re.findall(r"json: (\S+),", printed))
    assert last > 2 * first
    assert 0.8 < score / last < 1.25  # On this scale, a score is a return.
