"""Film one player beside each kind of partner in `dilemma-v1`. The panels take the seeds from 0 on."""

import argparse
from pathlib import Path

import jax
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jaxstaghunt import policies, render
from jaxstaghunt._core.files import write_atomically
from jaxstaghunt.analysis.suites.scenarios import Scenario, read_suite
from jaxstaghunt.render.films import as_gif

COLUMNS, TILE, TITLE, GAP = 4, 16, 20, 6  # The last three are in pixels.
MILLISECONDS = 250


def panels(scenario: Scenario, player: policies.Policy, seed: int) -> list[Image.Image]:
    """Draw each turn of an episode in which the player holds the first seat."""
    partner = scenario.partners[0] if scenario.partners else player
    states = jax.device_get(
        policies.rollout(scenario.env, policies.seated([player, partner]), seed=seed).states
    )
    returns = np.cumsum(states.last_reward, axis=0)
    turns = (jax.tree.map(lambda leaf, at=at: leaf[at], (states, returns)) for at in range(len(returns)))
    return [
        titled(render.picture(scenario.env, state, scores=so_far, tile=TILE), scenario.name)
        for state, so_far in turns
    ]


def titled(picture: Image.Image, title: str) -> Image.Image:
    panel = Image.new("RGB", (picture.width + GAP, picture.height + TITLE + GAP), "white")
    panel.paste(picture, (GAP // 2, TITLE))
    ImageDraw.Draw(panel).text((GAP, 3), f"beside {title}", "black", ImageFont.load_default(13))
    return panel


def tiled(of_turn: tuple[Image.Image, ...]) -> Image.Image:
    arrays = [np.asarray(panel) for panel in of_turn]
    rows = [np.hstack(arrays[first : first + COLUMNS]) for first in range(0, len(arrays), COLUMNS)]
    return Image.fromarray(np.vstack(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("player", nargs="?", default="generalist-v1")
    parser.add_argument("--out", type=Path, default=Path("runs", "partners.gif"))
    arguments = parser.parse_args()
    player, scenarios = policies.player(arguments.player), read_suite("dilemma-v1").scenarios
    turns = zip(*(panels(each, player, seed) for seed, each in enumerate(scenarios)), strict=True)
    frames = list(map(tiled, turns))
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(arguments.out, as_gif(frames.__getitem__, len(frames), MILLISECONDS))


if __name__ == "__main__":
    main()
