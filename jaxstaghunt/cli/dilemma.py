"""Test whether a game is a stag hunt, by seating stag hunters and hare hunters in every proportion."""

from jaxstaghunt import analysis
from jaxstaghunt.cli import flags, players, results
from jaxstaghunt.cli.arguments import variations
from jaxstaghunt.cli.output import print_rows
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.options import option, text

FLAGS = {
    "cooperator": option("stag_hunter", text, players.WHO),
    "defector": option("hare_hunter", text, players.WHO),
    "vary": option(None, variations, "a swept parameter, and its values; may be repeated"),
    **flags.ANALYSIS,
    **flags.ENVIRONMENT,
}
CAPTION = "R: stag with stag, S: stag with hare, T: hare with stag, P: hare with hare"


def run(settings: Settings) -> None:
    results.optional_file(settings)
    words = {side: settings.get(side, FLAGS[side].default) for side in ("cooperator", "defector")}
    found, vary = players.find(list(words.values())), settings.get("vary") or {}
    for name in vary.keys() & settings.keys():
        raise ValueError(f"{name} is both varied and given one value")
    # Runs may differ in what is varied.
    firsts = {name: values[0] for name, values in vary.items() if isinstance(values, list) and values}
    env = players.game_of(found, {**settings, **firsts})
    sides = {side: found[word] for side, word in words.items()}
    rows = analysis.dilemma_sweep(env, vary, **sides, **flags.sampling(settings))

    def show() -> None:
        print_rows(rows, [*vary, *"RSTP"], CAPTION)
        print_rows(rows, [*vary, "is_stag_hunt", "game", "risk_dominant"])
        if not vary and rows[0]["players"] > 2:
            print_rows(rows[0]["schelling"], ["other_cooperators", "cooperator", "defector"])

    results.deliver(settings, {"dilemmas": rows} if vary else rows[0], rows, show)
