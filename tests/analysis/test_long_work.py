"""Long or large work is cut into parts that change no result, and what is too large is refused first."""

import contextlib
import gc
import itertools
import signal
import sys
import tracemalloc

import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, policies
from jaxstaghunt._core import memory, progress
from jaxstaghunt.acting import play

ENV = jsh.make(map=["P2P", "1.."], max_turns=9, random_max_turns=True, vision_radius=0)
ANALYSES = {
    "evaluate": lambda: analysis.evaluate(ENV, episodes=10),
    "events": lambda: analysis.events(ENV, episodes=10),
    "occupancy": lambda: analysis.occupancy(ENV, episodes=10),
    "dilemma": lambda: analysis.dilemma(ENV, cooperator="random", defector="still", episodes=10),
}


def rounded(value):
    if isinstance(value, dict | list):
        return [rounded(each) for each in (value.values() if isinstance(value, dict) else value)]
    return round(value, 9) if isinstance(value, float) else value


@pytest.mark.parametrize("name", ANALYSES)
def test_batches_of_any_size_give_the_same_result(monkeypatch, name):
    whole = ANALYSES[name]()
    monkeypatch.setattr(play, "DEFAULT_EPISODES", 4)  # Three batches, with two episodes too many.
    monkeypatch.setattr(play, "SECONDS_A_CALL", 0)
    monkeypatch.setattr(play, "RECORDED_AT_ONCE", 2)
    assert rounded(ANALYSES[name]()) == rounded(whole)


def test_memory_does_not_grow_with_the_episodes(monkeypatch):
    monkeypatch.setattr(play, "DEFAULT_EPISODES", 10)
    batches, prepared, held, in_cycles = itertools.count(), play._prepared, [], []

    def measuring(*arguments):
        if next(batches) in (9, 99):
            # These empty Python's spare objects and its cache of names, whose sizes are a matter of luck.
            in_cycles.append(gc.collect())
            sys._clear_type_cache()
            held.append(tracemalloc.get_traced_memory()[0])
        return prepared(*arguments)

    analysis.evaluate(ENV, episodes=20)  # It compiles.
    monkeypatch.setattr(play, "_prepared", measuring)
    tracemalloc.start()
    analysis.evaluate(ENV, episodes=1000)
    tracemalloc.stop()
    few, many = held
    assert many - few < 900 * 100  # An episode's metrics alone take 500 bytes.
    assert in_cycles[1] == 0  # What a batch left in a cycle would pile up until the next collection.


def test_ctrl_c_is_heard_within_an_episode_of_a_billion_turns(monkeypatch):
    shares, play_until, stages = [], play._play_until, []

    def interrupting(*arguments):
        shares.append(progress.share_done(stages[0]))
        if len(shares) == 3:
            signal.raise_signal(signal.SIGINT)
        assert len(shares) < 5, "it played on"
        return play_until(*arguments)

    monkeypatch.setattr(play, "_play_until", interrupting)
    watching = progress.watching(lambda shown: contextlib.nullcontext(stages.append(shown)))
    with watching, pytest.raises(KeyboardInterrupt):
        analysis.evaluate(ENV.replace(max_turns=10**9), episodes=10)
    assert shares[0] == 0 < shares[1] < shares[2] < 1e-6


def test_what_cannot_fit_is_refused_before_any_turn_is_played(monkeypatch):
    monkeypatch.setattr(play, "_next_turn", None)
    crowd = jsh.make(agent_config=[{"kind": f"K{kind}"} for kind in range(256)], num_agents_to_spawn=2)
    with pytest.raises(ValueError, match="a report has room for only 1,521"):
        analysis.evaluate(crowd, episodes=2000)
    monkeypatch.setattr(memory, "of_host", lambda: 1000)
    with pytest.raises(ValueError, match="max_turns is too large"):
        policies.rollout(ENV.replace(max_turns=1000))
