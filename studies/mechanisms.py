"""Three small games in which a learner must use talk, reputation, or the choice of its partners."""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import yaml
from jaxtyping import Array, PRNGKeyArray

import jaxstaghunt as jsh
from benchmarks import machine
from jaxstaghunt import analysis, mappo, policies
from jaxstaghunt.analysis.statistics import grouped
from jaxstaghunt.rules import Reputation, Rounds, Talk
from studies.common import EVALUATION_SEED, HERE, Row, print_table

EPISODES = 256  # For each way to seat the partners.
TURNS, ROUNDS = 5, 10
FORK = ["1...P...2"] * 4  # Stags lie to the west and hares to the east, and agents start between them.


class Market(jsh.Rule):
    """In each episode one species pays, and the other costs as much. The `informed` are told which."""

    informed: tuple[int, ...] = (0,)

    def initial_memory(self, env: jsh.Env, state: jsh.State) -> Array:
        return jnp.bool_(False)  # Whether stags pay.

    def after_reset(self, key: PRNGKeyArray, env: jsh.Env, state: jsh.State) -> jsh.State:
        return self.remember(state, jax.random.bernoulli(key))

    def after_turn(self, key: PRNGKeyArray, env: jsh.Env, state: jsh.State, events: jsh.Events) -> jsh.State:
        wrong = jnp.where(self.recall(state), events.hares, events.stags)
        return env.edit(state, last_reward=state.last_reward - 2 * env.game.hare_reward * wrong)

    def observe(self, env: jsh.Env, state: jsh.State) -> Array:
        is_told = np.isin(np.arange(env.num_agents), self.informed)
        return jnp.stack([self.recall(state), ~self.recall(state)]) * is_told[:, None]


def market(*rules: jsh.Rule) -> jsh.Env:
    """The two species are alike but for the market, and nobody shares, so no reward gives the answer away."""
    return jsh.make(
        agent_config=[{"exclusive_reward": True}] * 2, stag_health=1, stag_reward=3, rules=list(rules)
    )


def meetings(agents: int, *rules: jsh.Rule) -> jsh.Env:
    game: Row = {"map": FORK, "site_cooldown": 1, "stag_reward": 25, "max_turns": TURNS * ROUNDS}
    return jsh.make(agent_config=[{}] * agents, rules=list(rules), **game)


def trained(env: jsh.Env, out: Path, seeds: Sequence[int], options: Row) -> Iterator[mappo.Run]:
    for row in mappo.sweep(env, {}, out=out, seeds=seeds, **options):
        yield mappo.load(out / row["run"], rules=env.rules)


def talk(out: Path, seeds: Sequence[int], options: Row) -> None:
    def report(env: jsh.Env, run: mappo.Run) -> Row:
        return analysis.evaluate(env, run, seed=EVALUATION_SEED)

    games = {
        "blind": market(Market(())),
        "one_told": market(Market()),
        "talking": market(Market(), Talk()),
        "informed": market(Market((0, 1))),
    }
    runs = {name: list(trained(env, out / name, seeds, options)) for name, env in games.items()}
    reports = {name: [report(env, run) for run in runs[name]] for name, env in games.items()}
    reports["muted"] = [report(market(Market(), Talk(mute=(0, 1))), run) for run in runs["talking"]]
    lines = [[name, *(f"{row['mean_return']:z.1f}" for row in rows)] for name, rows in reports.items()]
    lines.append(["bits", *(f"{row['choices'][0]['information']:.2f}" for row in reports["talking"])])
    print_table(["pair", *(f"seed {seed}" for seed in seeds)], lines)


def rounds_of_learner(env: jsh.Env, run: mappo.Run) -> Iterator[Row]:
    """Seat one stag hunter among hare hunters in every way, and describe each round of the learner's."""
    for place in range(1, env.num_agents):
        partners = ["stag_hunter" if seat == place else "hare_hunter" for seat in range(1, env.num_agents)]
        table = policies.seated([run, *partners])
        rows = analysis.events(env, table, seed=EVALUATION_SEED + place, episodes=EPISODES)
        for _, episode in grouped((row for row in rows if not row["waiting"]), ["episode"]):
            on_record = set[int]()
            for labels, turns in grouped(episode, ["round"]):
                first, partner = turns[:2]
                if first["agent"] == 0:
                    steps = (row["col"] - FORK[0].index("P") for row in turns if row["agent"] == 0)
                    step = next(filter(None, steps), 0)  # The first to the west or the east.
                    facts = {"of_stags": partner["agent"] == place, "is_known": partner["agent"] in on_record}
                    yield labels | facts | {"step": step, "stags": sum(row["stags"] for row in turns)}
                on_record |= {row["agent"] for row in turns if row["stag_hits"] or row["hare_hits"]}


def among_hunters(
    agents: int, rounds: Rounds, out: Path, seeds: Sequence[int], options: Row
) -> Iterator[tuple[list, list[Row]]]:
    """Train seat 0 beside hunters whose prey is drawn for each episode. Yield labels and rounds.

    As a control, each run also plays without the rule that tells of reputations.
    """
    partners = {seat: ["stag_hunter", "hare_hunter"] for seat in range(1, agents)}
    games = {"yes": meetings(agents, rounds, Reputation()), "no": meetings(agents, rounds)}
    runs = trained(games["yes"], out, seeds, options | {"partners": partners})
    for (seed, run), is_told in itertools.product(zip(seeds, runs, strict=True), games):
        yield [seed, is_told], list(rounds_of_learner(games[is_told], run))


def share(flags: list[bool]) -> str:
    return f"{np.mean(flags):.2f}" if flags else "none"


def reputation(out: Path, seeds: Sequence[int], options: Row) -> None:
    lines = []
    for labels, rows in among_hunters(3, Rounds(TURNS), out, seeds, options):
        known = [row for row in rows if row["is_known"]]
        to_stags = [row["step"] < 0 for row in known if row["of_stags"]]
        to_hares = [row["step"] > 0 for row in known if not row["of_stags"]]
        lines.append([*labels, share(to_stags), share(to_hares)])
    print_table(["seed", "told", "to the stags beside a stag hunter", "to the hares beside the other"], lines)


def choice(out: Path, seeds: Sequence[int], options: Row) -> None:
    lines = []
    for labels, rows in among_hunters(4, Rounds(TURNS, by_choice=True, hosts=(0,)), out, seeds, options):
        picked = [row for row in rows if row["round"]]
        fells = [row["stags"] > 0 for row in picked if row["of_stags"]]
        lines.append([*labels, share([row["of_stags"] for row in picked]), share(fells)])
    print_table(["seed", "told", "picks the one stag hunter among three", "and fells a stag with it"], lines)


PARTS = {"talk": talk, "reputation": reputation, "choice": choice}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs", "mechanisms"), help="folder for the runs")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--total-steps", type=float, help="of each run, in place of the config's")
    parser.add_argument("--seeds", type=int, nargs="+", help="in place of the config's")
    arguments, config = parser.parse_args(), yaml.safe_load((HERE / "mechanisms.yaml").read_text())
    print(machine.describe(), flush=True)
    for part in arguments.parts:
        options = config[part] | ({"total_steps": arguments.total_steps} if arguments.total_steps else {})
        PARTS[part](arguments.out / part, arguments.seeds or config["seeds"], options)


if __name__ == "__main__":
    main()
