"""The commands `play` and `record`."""

import warnings
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxstaghunt import channels, policies
from jaxstaghunt._core.indexing import with_axis
from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.options import Boolean, Integer, option, text
from jaxstaghunt.acting import recordings, turns
from jaxstaghunt.acting.agents import RestartingAgents
from jaxstaghunt.acting.interface import Actions
from jaxstaghunt.acting.play import EPISODES
from jaxstaghunt.acting.turns import Guest
from jaxstaghunt.analysis.provenance import provenance
from jaxstaghunt.cli import keyboard, output, players
from jaxstaghunt.cli.flags import COMMON, ENVIRONMENT, Settings, command
from jaxstaghunt.env import Env, TimeStep
from jaxstaghunt.game.constants import MAX_AGENTS, Action
from jaxstaghunt.game.state import State
from jaxstaghunt.render import as_text, film
from jaxstaghunt.render.films import refuse_too_long
from jaxstaghunt.render.text import FROZEN, LEGEND

RECORDED_EPISODES = 128
HEADINGS = {"w": 0, "up": 0, "d": 1, "right": 1, "s": 2, "down": 2, "a": 3, "left": 3}
# By quarter turns from the facing.
STEPS = Action.FORWARD, Action.STEP_RIGHT, Action.BACKWARD, Action.STEP_LEFT
OTHERS = {
    "j": Action.TURN_LEFT,
    "l": Action.TURN_RIGHT,
    " ": Action.ATTACK,
    "p": Action.PUNISH,
    ".": Action.NOOP,
}
QUIT = ("q", "\x04")
HELP = "arrows or w a s d move   j l turn   space attacks   p punishes   . waits   q quits"
OF_CHOICES = "digits choose, for your next move   tab goes on to the next rule"


@command(
    players.SEATS,
    {
        "seat": option(0, Integer(0, MAX_AGENTS - 1), "the agent that you play"),
        "see_all": option(False, Boolean(), "see the whole grid, and not only what your agent sees"),
    },
    COMMON,
    {
        "out": option(None, text, "also film the game in this new GIF file"),
        "record": option(None, text, "also save all observations and actions in this new .npz file"),
    },
    ENVIRONMENT,
)
def play(settings: Settings) -> None:
    """Take a seat by keyboard, beside a trained or scripted partner."""
    out, seed = output.optional_file(settings, suffixes=[".gif"]), settings.get("seed", 0)
    recording = output.optional_file(settings, "record", [".npz"])
    env, partners, _ = players.seated_policy(settings, "reciprocator", has_guest=True)
    guest = Guest.seated(env, partners, settings.get("seat", 0))
    if out:
        _warn_if_too_long(env)
    if recording:
        recordings.refuse_too_large(env, 1)
    with keyboard.whole_screen() as keys:
        agents = Guest.python_agents(env, partners, guest.seat)
        played = list(_episode(guest, agents, jax.random.key(seed), keys, settings.get("see_all", False)))
    states, actions = jax.tree.map(lambda *leaves: np.stack(leaves), *played)
    turns, returns = len(played) - 1, states.last_reward.sum(axis=0, dtype=float).tolist()
    report = {"seat": guest.seat, "turns": turns, "return": returns[guest.seat], "returns": returns}
    report |= provenance([env], seed)
    try:
        if recording:
            arrays = recordings.of_episode(guest.env, states, actions[1:])
            output.write(recording, output.as_arrays(arrays | {"seat": guest.seat}))
        if out:
            output.write(out, film(env, states).gif)
    finally:
        output.announce(
            settings, report, lambda: print(f"Your return in {turns} turns: {report['return']:,.1f}")
        )


@command(
    players.SEATS,
    COMMON,
    {
        "out": option(None, text, "the new .npz file to write"),
        "episodes": option(RECORDED_EPISODES, Integer(1, EPISODES.high), "episodes to record"),
    },
    ENVIRONMENT,
)
def record(settings: Settings) -> None:
    """Save what each agent saw, chose and was paid, as arrays by episode, turn and agent."""
    if not (out := output.optional_file(settings, suffixes=[".npz"])):
        raise ValueError("give --out, the .npz file to write")
    (env, policy, _), seed = players.seated_policy(settings), settings.get("seed", 0)
    episodes = settings.get("episodes", RECORDED_EPISODES)
    output.write(out, output.as_arrays(policies.record(env, policy, episodes=episodes, seed=seed)))
    report = {"out": str(out), "episodes": episodes} | provenance([env], seed)
    output.announce(settings, report, lambda: output.say(f"Recorded {episodes:,} episodes in {out}."))


def _warn_if_too_long(env: Env) -> None:
    """Warn if a whole episode is too long to film. That is no reason to refuse, since the player may quit."""
    try:
        refuse_too_long(env, int(env.game.max_turns))
    except ValueError as error:
        warnings.warn(f"a whole episode could not be filmed: {error}", stacklevel=2)


def _episode(
    guest: Guest, agents: RestartingAgents | None, key: PRNGKeyArray, keys: Iterator[str], sees_all: bool
) -> Iterator[tuple[State, Actions]]:
    """Yield each state, with the actions that led to it."""
    (episode, timestep), score = guest.reset(key), 0.0
    legend = LEGEND + (f"  A{FROZEN} frozen" if guest.env.game.freezes else "")
    yield episode.state, episode.actions
    while not timestep.truncated:
        grid = as_text(guest.env, episode.state, viewer=guest.seat, fog=not sees_all)
        screen = [grid, _status(guest.seat, score, timestep), "", legend, HELP]
        pressed, choices = _ask(guest.env, screen, keys)
        if pressed in QUIT:
            return
        action = guest.env.action(_action(pressed, int(episode.state.facing[guest.seat])).value, **choices)
        forced = agents and agents.choose(with_axis(fetched(episode.state)))[0]
        episode, timestep = guest.step(episode, action, forced)
        turns.refuse_faults(fetched(episode.fault))
        score += float(timestep.reward)
        yield episode.state, episode.actions


def _ask(env: Env, screen: list[str], keys: Iterator[str]) -> tuple[str, dict[str, int]]:
    """Show a screen, and return the key of a move or of quitting, with the choices that were typed before."""
    choices, place = {each.rule: 0 for each in channels.choosing(env.channels)}, 0
    known = *HEADINGS, *OTHERS, *QUIT, *("\t0123456789" if choices else ())
    while True:
        shown = [f"{'>' * (at == place)}{name} {choices[name]}" for at, name in enumerate(choices)]
        keyboard.show("\n".join(screen + [OF_CHOICES, f"Your choices: {'  '.join(shown)}"] * bool(choices)))
        pressed = next((key for key in keys if key in known), QUIT[0])
        if pressed == "\t":
            place = (place + 1) % len(choices)
        elif pressed.isdigit():
            rule, count, _ = channels.choosing(env.channels)[place]
            longer = 10 * choices[rule] + int(pressed)
            choices[rule] = longer if longer < count else int(pressed) if int(pressed) < count else 0
        else:
            return pressed, choices


def _action(pressed: str, facing: int) -> Action:
    return OTHERS[pressed] if pressed in OTHERS else STEPS[(HEADINGS[pressed] - facing) % 4]


def _status(seat: int, score: float, timestep: TimeStep) -> str:
    ready = [
        action.name.lower() for action in (Action.ATTACK, Action.PUNISH) if timestep.action_mask[action.value]
    ]
    return f"You are @, agent {seat}. Return {score:,.1f}. Ready: {', '.join(ready) or 'nothing'}."
