"""Every public name is documented in full, and `help` leads to the options."""

import dataclasses
import inspect
import pickle
import pydoc

import pytest

import jaxstaghunt as jsh
from docs.docstrings import KEYWORDS, Entry, all_entries, faults
from jaxstaghunt import custom, iqn, mappo
from jaxstaghunt.adapters import gymnasium
from jaxstaghunt.cli import main


def test_every_public_docstring_says_what_it_does_takes_and_returns():
    entries = all_entries()
    assert {"jsh.make", "Env.step", "State.grid", "Env.encoder.num_dropped"} < {each.name for each in entries}
    assert [f"{entry.name} {fault}" for entry in entries for fault in faults(entry)] == []


@pytest.mark.parametrize(
    ("docstring", "expected"),
    [
        ("Add.\n\nArgs:\n    one: A number.\n    **rest: More.\n\nReturns:\n    The sum: a number.", []),
        (
            "Add.\n\nArgs:\n    one: One.\n    **rest: More.\n\nReturns:\n    A sum.\n\nNote:\n    Slow.",
            ["has the section Note, which the reference cannot show"],
        ),
        (None, ["has no docstring"]),
        ("Add.\n\nArgs:\n    one: A number.\n\nReturns:\n    The sum.", ["leaves out the argument rest"]),
        ("Add.\n\nArgs:\n    one: A number.\n    **rest: More.", ["does not say what it returns"]),
        (
            "Add\n\nArgs:\n    one: A number.\n    two: Another.\n    **rest: More.\n\nReturns:\n    A sum.",
            ["does not start with a sentence on one line", "has no argument two"],
        ),
    ],
)
def test_each_fault_of_a_functions_docstring_is_found(docstring, expected):
    def add(one, **rest): ...

    add.__doc__ = docstring
    assert list(faults(Entry("add", add))) == expected


def test_each_fault_of_a_classs_docstring_is_found():
    @dataclasses.dataclass
    class Point:
        row: int

    assert list(faults(Entry("Point", Point))) == ["has no docstring"]
    Point.__doc__ = "A cell.\n\nAttributes:\n    col: Its column."
    assert list(faults(Entry("Point", Point))) == ["leaves out the attribute row", "has no attribute col"]


def test_the_keywords_of_a_seat_are_those_that_it_takes():
    taken = inspect.signature(gymnasium._Seat).parameters.keys() - {"game", "_rules", "params"}
    assert Entry("SeatEnv", gymnasium.SeatEnv).items(KEYWORDS).keys() == taken


def shown(function):
    return " ".join(pydoc.render_doc(function, renderer=pydoc.plaintext).split())


@pytest.mark.parametrize(
    ("function", "present", "absent"),
    [
        (
            mappo.train,
            [
                "Train agents with MAPPO",
                "seed: int = 0",
                "learning_rate=0.002 (0 to 1; swept) Adam's learning rate",
                "num_envs=128 (integer, 1 to 16,777,216)",
                "envy, by default 0.05",
                "tensorboard=False",
                'preset="quick": total_steps=1600000',
            ],
            ["replay_capacity", "$"],
        ),
        (mappo.sweep, ["vary", 'critic="central" ("central", "local")', "checkpoint_every"], []),
        (mappo.learn, ["gae_lambda=0.8"], ["tensorboard"]),
        (iqn.train, ["with IQN", "learning_rate=0.001", "net_hidden_sizes=[64, 64]"], ["epochs", "preset"]),
        (custom.train, ["(a custom.Learner)", "total_steps=3000000", "net_identity"], ["learning_rate"]),
        (jsh.make, ["stag_reward=100.0", "can_hunt=True", 'observation="tokens": vision_radius=5'], []),
    ],
)
def test_help_shows_the_options_that_a_function_takes_with_their_defaults(function, present, absent):
    text = shown(function)
    assert [words for words in present if words not in text] == []
    assert [words for words in absent if words in text] == []


def test_help_lists_every_parameter_that_a_game_has():
    text = shown(jsh.make)
    names = jsh.make().params.keys() - {"observation"}
    assert [name for name in names if f" {name}=" not in text and f" {name}, by default" not in text] == []


def test_a_command_gives_a_default_that_is_worked_out_later(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help"])
    text = " ".join(capsys.readouterr().out.split())
    assert "between checkpoints (default: one a minute)" in text
    assert "backpropagates (mappo) (default: rollout_length)" in text


def test_a_learners_function_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(iqn.train)) is iqn.train
