"""Take a seat by keyboard, beside a trained or scripted partner."""

import json
from collections.abc import Iterator

import jax
import numpy as np

from jaxstaghunt.cli import flags, keyboard, players, results
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.env import Env
from jaxstaghunt.game.constants import MAX_AGENTS, Action
from jaxstaghunt.game.state import State
from jaxstaghunt.options import Boolean, Integer, option, text
from jaxstaghunt.policies.guests import Guest
from jaxstaghunt.render import as_text, film
from jaxstaghunt.render.lettering import LEGEND

FLAGS = {
    **players.SEATS,
    "seat": option(0, Integer(0, MAX_AGENTS - 1), "the agent that you play"),
    "see_all": option(False, Boolean(), "see the whole grid, and not only what your agent sees"),
    **flags.COMMON,
    "out": option(None, text, "also film the game in this new GIF file"),
    **flags.ENVIRONMENT,
}
HEADINGS = {"w": 0, "up": 0, "d": 1, "right": 1, "s": 2, "down": 2, "a": 3, "left": 3}
STEPS = (
    Action.FORWARD,
    Action.STEP_RIGHT,
    Action.BACKWARD,
    Action.STEP_LEFT,
)  # By quarter turns from the facing.
OTHERS = {
    "j": Action.TURN_LEFT,
    "l": Action.TURN_RIGHT,
    " ": Action.ATTACK,
    "p": Action.PUNISH,
    ".": Action.NOOP,
}
QUIT = ("q", "\x04")
HELP = "arrows or w a s d move   j l turn   space attacks   p punishes   . waits   q quits"


def run(settings: Settings) -> None:
    out = results.new_file(settings)
    if out and out.suffix.lower() != ".gif":
        raise ValueError(f"out must end in .gif, not {out}")
    env, partners, _ = players.at_table(settings, "reciprocator")
    guest = Guest.seated(env, partners, settings.get("seat", 0))
    with keyboard.whole_screen():
        states = list(
            _episode(guest, jax.random.key(settings.get("seed", 0)), settings.get("see_all", False))
        )
    whole = jax.tree.map(lambda *leaves: np.stack(leaves), *states)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        film(env, whole).save(out)
    returns = whole.last_reward.sum(axis=0).tolist()
    report = {"seat": guest.seat, "turns": len(states) - 1, "return": returns[guest.seat], "returns": returns}
    print(
        json.dumps(report)
        if settings.get("json")
        else f"Your return in {report['turns']} turns: {returns[guest.seat]:,.1f}"
    )


def _episode(guest: Guest, key: jax.Array, sees_all: bool) -> Iterator[State]:
    (sitting, timestep), keys, score = guest.reset(key), keyboard.keys(), 0.0
    yield sitting.state
    while not timestep.truncated:
        keyboard.show(
            _screen(guest.env, sitting.state, guest.seat, sees_all, score, np.asarray(timestep.action_mask))
        )
        pressed = next((key for key in keys if key in (*HEADINGS, *OTHERS, *QUIT)), QUIT[0])
        if pressed in QUIT:
            return
        facing = int(sitting.state.facing[guest.seat])
        sitting, timestep = guest.step(
            sitting, int(OTHERS[pressed] if pressed in OTHERS else STEPS[(HEADINGS[pressed] - facing) % 4])
        )
        score += float(timestep.reward)
        yield sitting.state


def _screen(env: Env, state: State, seat: int, sees_all: bool, score: float, allowed: np.ndarray) -> str:
    ready = [action.name.lower() for action in (Action.ATTACK, Action.PUNISH) if allowed[action]]
    you = f"You are @, agent {seat}. Return {score:,.1f}. Ready: {', '.join(ready) or 'nothing'}."
    return "\n".join([as_text(env, state, viewer=seat, fog=not sees_all), you, "", LEGEND, HELP])
