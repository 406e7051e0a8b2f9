"""Film a typical episode of a run, or of scripted players, as a GIF."""

import numpy as np

from jaxstaghunt._core.options import Boolean, Integer, option, subset, text
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.play import EPISODES, in_batches, length_of, new_episodes, play_episodes, trajectory
from jaxstaghunt.analysis.provenance import provenance
from jaxstaghunt.cli import flags, players, results
from jaxstaghunt.cli.output import say
from jaxstaghunt.cli.pictures import FILM, median_place
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.env import Env, with_encoder
from jaxstaghunt.game.constants import MAX_AGENTS
from jaxstaghunt.policies.sight import encoder_in_seat
from jaxstaghunt.render import film, films, frames
from jaxstaghunt.render.text import checked_agent

CANDIDATES = 31
OF_FILM: flags.Flags = {
    "viewer": option(None, Integer(0, MAX_AGENTS - 1), "dim what this agent cannot see"),
    "fog": option(False, Boolean(), "leave out all that the viewer cannot know"),
    "caption": option(True, Boolean(), "show the turn and the scores"),
    "tile": option(None, frames.TILE, "pixels for a cell (default: 32, or fewer on a large grid)"),
    "fps": option(6, films.FPS, "turns a second"),
}
FLAGS = {
    **players.SEATS,
    **flags.COMMON,
    "out": option(FILM, text, "new GIF file to write"),
    "episode": option(
        None, Integer(0, EPISODES.high), "which of evaluate's episodes (default: a typical one)"
    ),
    **OF_FILM,
    **flags.ENVIRONMENT,
}


def run(settings: Settings) -> None:
    out = results.new_file(settings.get("out") or FILM, [".gif"])
    env, policy, _ = players.at_table(settings, "reciprocator")
    seed, episode, viewer = settings.get("seed", 0), settings.get("episode"), settings.get("viewer")
    if viewer is None and settings.get("fog"):
        raise ValueError("fog needs a viewer")
    seen = (
        env
        if viewer is None
        else with_encoder(env, encoder_in_seat(env, policy, checked_agent(env, "viewer", viewer)))
    )
    films.refuse_too_long(env, length_of(env, seed, episode or 0), **subset(settings, ("caption", "tile")))
    episode = _typical(env, policy, seed, viewer) if episode is None else episode
    states = trajectory(env, policy, seed, episode).states
    if viewer is not None and not states.spawned[0, viewer]:
        raise ValueError(f"viewer {viewer} did not spawn in episode {episode}; choose another of either")
    results.write(out, film(seen, states, **subset(settings, OF_FILM)).gif)
    turns, returns = int(states.turn[-1]), states.last_reward.sum(axis=0, dtype=float).tolist()
    report = {"out": str(out), "episode": episode, "turns": turns, "returns": returns}
    message = f"Filmed the {turns} turns of episode {episode} in {out}."
    results.announce(settings, report | provenance([env], seed), lambda: say(message))


def _typical(env: Env, policy: Policy, seed: int, viewer: int | None) -> int:
    """Of the first episodes in which any viewer spawned, the one with the median return."""
    numbers = np.arange(CANDIDATES)
    if viewer is not None:
        spawned = in_batches(
            env, CANDIDATES, lambda batch: new_episodes(env, seed, batch).state.spawned[:, viewer]
        )
        numbers = numbers[np.concatenate(list(spawned))]
    if not len(numbers):
        return 0
    return int(numbers[median_place(play_episodes(env, policy, seed, CANDIDATES).mean_return[numbers])])
