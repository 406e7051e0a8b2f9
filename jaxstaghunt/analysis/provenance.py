"""What a report says of itself: which games were played, with which seed, and by which version."""

from collections.abc import Iterable

from jaxstaghunt._core.options import SEED
from jaxstaghunt.analysis.statistics import Row
from jaxstaghunt.env import Env
from jaxstaghunt.policies import sight
from jaxstaghunt.registry import DEFAULT_ID, REGISTRY, make
from jaxstaghunt.runs.record import package_version
from jaxstaghunt.runs.user_code import brief, describe, describe_rule

KEY = "provenance"
# `make` derives the second of each pair from the first, unless it is given too.
DERIVED = {"agent_config": "num_agents_to_spawn", "map": "resource_respawn"}


def provenance(envs: Iterable[Env], seed: int) -> Row:
    """Return the entry `provenance` of a report on episodes of these games. Each game is listed once."""
    return _entry(map(game_of, envs), SEED("seed", seed))


def shared_provenance(reports: Iterable[Row]) -> Row:
    """Return the entry for a report that sums up others, which all had one seed."""
    entries = [report[KEY] for report in reports]
    return _entry((game for entry in entries for game in entry["games"]), entries[0]["seed"])


def game_of(env: Env) -> Row:
    """Return the id as `env`, and as `params` the keywords of `make` that turn it into this game.

    An id that is not registered here says nothing of its rules, so the default one stands in for it.
    """
    id = env.id if env.id in REGISTRY else DEFAULT_ID
    ours, usual = _params(env), _params(make(id))
    changed = {name for name in ours.keys() - sight.OPTIONS if ours[name] != usual[name]}
    changed |= {DERIVED[name] for name in changed & DERIVED.keys()} | sight.changes_to_encoder(env).keys()
    return {"env": id, "params": {name: value for name, value in ours.items() if name in changed}}


def in_words(game: Row) -> str:
    """Describe a game in a line, such as `StagHunt-Pair-v0 with stag_reward=12`."""
    params = ", ".join(f"{name}={brief(value)}" for name, value in game["params"].items())
    return f"{game['env']} with {params}" if params else game["env"]


def _entry(games: Iterable[Row], seed: int) -> Row:
    distinct = list({repr(game): game for game in games}.values())
    return {KEY: {"games": distinct, "seed": seed, "version": package_version("jaxstaghunt")}}


def _params(env: Env) -> Row:
    """Return a game's parameters as JSON values, with a description for each of the user's objects."""
    params = env.params | {"rules": list(map(describe_rule, env.rules))}
    if not isinstance(params["observation"], str):
        params["observation"] = describe(env.encoder)
    return params
