"""Film one episode of a run, or of scripted players, as a GIF."""

from jaxstaghunt.cli import flags, players, results
from jaxstaghunt.cli.output import say
from jaxstaghunt.cli.pictures import FILM
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.game.constants import MAX_AGENTS
from jaxstaghunt.options import Boolean, Integer, option, take, text
from jaxstaghunt.policies.rollouts import length_of, rollout
from jaxstaghunt.render import film, films, frames

OF_FILM: flags.Flags = {
    "viewer": option(None, Integer(0, MAX_AGENTS - 1), "dim what this agent cannot see"),
    "caption": option(True, Boolean(), "show the turn and the scores"),
    "tile": option(None, frames.TILE, "pixels for a cell (default: 32, or fewer on a large grid)"),
    "fps": option(6, films.FPS, "turns a second"),
}
FLAGS = {
    **players.SEATS,
    **flags.COMMON,
    "out": option(FILM, text, "new GIF file to write"),
    **OF_FILM,
    **flags.ENVIRONMENT,
}


def run(settings: Settings) -> None:
    out = results.new_file(settings.get("out") or FILM, [".gif"])
    env, policy, _ = players.at_table(settings, "reciprocator")
    seed = settings.get("seed", 0)
    films.refuse_too_long(env, length_of(env, seed), **take(settings, ("caption", "tile")))
    states = rollout(env, policy, seed=seed).states
    if (viewer := settings.get("viewer")) in range(env.num_agents) and not states.spawned[0, viewer]:
        raise ValueError(f"viewer {viewer} did not spawn in this episode; choose another, or another seed")
    results.write(out, film(env, states, **take(settings, OF_FILM)).gif)
    turns, returns = int(states.turn[-1]), states.last_reward.sum(axis=0, dtype=float).tolist()
    report = {"out": str(out), "turns": turns, "returns": returns}
    results.announce(settings, report, lambda: say(f"Filmed {turns} turns in {out}."))
