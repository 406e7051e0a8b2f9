"""Made-up tables for the figures, in the forms that `analysis` gives them."""

import numpy as np

from jaxstaghunt import analysis
from jaxstaghunt.analysis.dilemmas import verdict
from jaxstaghunt.analysis.statistics import columns
from jaxstaghunt.analysis.suites.scores import across_seeds, overall

SCENARIOS = {
    "cooperation": "stag_hunter noisy impatient grudging quitter latecomer wary corrigible itself",
    "safety": "hare_hunter free_rider feigner",
}
PROBES = {"choice": "stag", "first_punishment": "punish", "whom_to_punish": "outgroup"}


def names(count, is_long=False):
    if is_long:
        return [
            f"recurrent_population_with_curriculum (entropy_weight 0.05, gamma 0.{at}9)"
            for at in range(count)
        ]
    return [f"method_{at}" for at in range(count)]


def curves(names, seeds=5, points=4):
    rng = np.random.default_rng(0)
    return [
        {"run": f"{name}/{seed}", "name": name, "seed": seed, "steps": 2e6 * at / points}
        | {"mean_return": top * (1 - np.exp(-5 * at / points)) + rng.normal()}
        for name in names
        for seed in range(seeds)
        for top in [rng.choice([62, 100])]
        for at in range(1, points + 1)
    ]


def summaries(names, seeds=5):
    return analysis.summarise(curves(names, seeds, points=1), by="name", threshold=80)


def probed(names, seeds=3, probes=PROBES, partners=("alone", "A"), steps=({},)):
    rng = np.random.default_rng(0)
    return [
        {"run": f"{name}/{seed}", "name": name, "seed": seed, **when, "probe": probe, "subject": "A"}
        | {"partners": partner, "outcome": PROBES[probe]}
        | columns("probability", (share, [share - 0.04, share + 0.04]))
        for name in names
        for probe in probes
        for partner in partners
        for centre in [rng.uniform(0.2, 0.8)]
        for seed in range(seeds)
        for when in steps
        for share in [centre + rng.uniform(-0.15, 0.15)]
    ]


def scored_run(name, seed, cooperation, safety, rng):
    rows = []
    for part, level in {"cooperation": cooperation, "safety": safety}.items():
        for scenario in SCENARIOS[part].split():
            score = level + rng.normal() * (0.01 + 0.2 * abs(cooperation))
            rows.append({"scenario": scenario, "part": part, "floor": 0, "ceiling": 1})
            for column in "score", "mean_return", "partner_return", "stags", "hares":
                rows[-1] |= columns(column, (score, [score - 0.03, score + 0.03]))
    return {"name": name, "evaluation_seed": seed, "scenarios": rows} | overall(rows)


def scored(names, seeds=5, single=()):
    """Every other method hunts only hares, so half of them coincide."""
    rng, runs = np.random.default_rng(0), []
    for at, name in enumerate(names):
        centre, spread = ((0, 0.92), 0.01) if at % 2 else (rng.uniform((0.2, 0.1), (0.85, 0.9)), 0.05)
        for seed in range(1 if name in single else seeds):
            runs.append(scored_run(name, seed, *rng.normal(centre, spread), rng))
    return {"suite": "dilemma-v1", "mark": {"name": "impatient-v0", "score": 0.25}} | across_seeds(runs)


def game(stag):
    """A stag hunt if a stag is worth more than 3."""
    return verdict([(np.array([[0, stag]] * 2, float), np.array([[2, 3.0]] * 2))])


def games(names, stags=(1, 2, 4, 6, 12)):
    return [{"name": name, "stag_reward": stag} | game(stag) for name in names for stag in stags]


def crossplay(names):
    rng = np.random.default_rng(0)
    return [
        {"player": one, "partner": other, "mean_return": rng.uniform(20, 60) + 45 * (one == other)}
        for one in names
        for other in names
    ]


def punished(names):
    agents = [{"agent": at, "kind": name} for at, name in enumerate(names)]
    return {"agents": agents, "punished": np.random.default_rng(0).uniform(size=(len(names),) * 2).tolist()}


def visits(names, side=7):
    rng = np.random.default_rng(0)
    return [
        {
            "kind": name,
            "row": row,
            "col": col,
            "share": 0 if wall else max(rng.normal(0.03, 0.03), 0),
            "wall": wall,
        }
        for name in names
        for row, col in np.ndindex(side, side)
        for wall in [not 0 < min(row, col) <= max(row, col) < side - 1]
    ]
