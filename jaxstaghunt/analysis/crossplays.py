"""What players earn when they meet others than those they trained with."""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp

from jaxstaghunt.analysis.matches import play_matches
from jaxstaghunt.analysis.players import Player, policies_of
from jaxstaghunt.analysis.statistics import Row, means
from jaxstaghunt.env import Env
from jaxstaghunt.options import complaint
from jaxstaghunt.policies.rollouts import DEFAULT_EPISODES, EPISODES, episode_keys


def crossplay(
    env: Env,
    players: Mapping[str, Player] | Sequence[str],
    *,
    seed: int = 0,
    episodes: int = DEFAULT_EPISODES,
) -> list[Row]:
    """A row for each ordered pair: the `mean_return` of one agent of `player` among agents of `partner`.

    `players` maps a name to a policy or a `Run`, or lists built-in players.
    """
    if isinstance(players, list | tuple) and all(isinstance(name, str) for name in players):
        players = {name: name for name in players}
    if not isinstance(players, Mapping) or not players:
        raise TypeError(
            complaint("players", "a dict of policies or runs by name, or a list of names", players)
        )
    if env.game.num_agents_to_spawn < 2:
        raise ValueError("num_agents_to_spawn is 1, so no two players can meet")
    keys, policies = episode_keys(seed, EPISODES("episodes", episodes)), policies_of(env, players)

    def meet(player: str, partner: str) -> Row:
        sides, anyone = (policies[player], policies[partner]), jnp.ones(env.num_agents, bool)
        own, theirs = play_matches(env, sides, anyone, 1, keys)
        names = {"player": player, "partner": partner, "episodes": len(keys)}
        return names | means({"mean_return": own, "partner_return": theirs})

    return [meet(player, partner) for player in policies for partner in policies]
