"""A `onehot` observation in words, for an agent that reads. It says nothing that the observation lacks."""

import math

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxstaghunt.game.constants import FACINGS, Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations.onehot import (
    AGENT,
    BLANK,
    HARE,
    NO_FACING,
    PARTS,
    STAG,
    WOUNDED_STAG,
    OneHot,
)

LEGEND = {
    "@": "you", "A": "another agent", "S": "stag", "s": "wounded stag", "H": "hare", "#": "wall",
    ".": "floor", "P": "spawn point", ":": "sand", "*": "attack beam", "x": "punishing beam",
}  # fmt: skip
MARKS = ".#PSsH:*xA"  # By entity.
PREY = {STAG: "Stags", WOUNDED_STAG: "Wounded stags", HARE: "Hares"}
TURNS = "the same way as you", "to your right", "the opposite way", "to your left"


def in_words(
    game: Game,
    encoder: OneHot,
    field: Int[np.ndarray, "V*V"],
    status: Float[np.ndarray, "status"],
    action_mask: Bool[np.ndarray, "9"],
) -> str:
    """Describe one agent's compact observation, and the actions that it may take."""
    allowed = "Allowed actions: " + ", ".join(
        f"{each.value} {each.name}" for each in Action if action_mask[each]
    )
    if np.all(field == BLANK):
        return f"You are off the grid, and see nothing.\n{allowed}"
    side, centre = math.isqrt(len(field)), len(field) // 2
    parts = {name: field >> shift & mask for name, (shift, mask) in PARTS.items()}
    facing, marks = parts["facing"][centre], np.take(list(MARKS), parts["entity"])
    marks[centre] = "@"

    def nearest_first(entity: int) -> list[tuple[int, str]]:
        spots = [spot for spot in np.flatnonzero(parts["entity"] == entity).tolist() if spot != centre]
        offsets = {spot: _turned(spot // side - side // 2, spot % side - side // 2, facing) for spot in spots}
        return [
            (spot, _place(*offsets[spot]))
            for spot in sorted(spots, key=lambda at: sum(map(abs, offsets[at])))
        ]

    legend = ", ".join(f"{mark} {name}" for mark, name in LEGEND.items() if mark in marks)
    lines = [
        f"You are {_who(game, parts, centre)}{_pose(game, encoder, status, facing)}.",
        f"Stags that you have felled: {status[0]:.0f}. Hares: {status[1]:.0f}."
        + " You have just collected a share of another's catch." * bool(status[3]),
        f"Your view, with {'forward' if encoder.rotate_view else 'north'} at the top ({legend}):",
        *map(" ".join, marks.reshape(side, side)),
    ]
    for spot, place in nearest_first(AGENT):
        theirs = parts["facing"][spot]
        turned = "" if theirs == NO_FACING else f", facing {TURNS[(theirs - facing) % 4]}"
        lines.append(f"You see {_who(game, parts, spot)}, {place}{turned}.")
    for entity, name in PREY.items():
        if seen := nearest_first(entity):
            lines.append(f"{name}: {'; '.join(place for _, place in seen)}.")
    return "\n".join([*lines, allowed])


def _who(game: Game, parts: dict[str, np.ndarray], spot: int) -> str:
    """Name an agent by as much as the observation shows. A hidden part has the value past the last."""
    id, kind, kinds = parts["id"][spot], parts["kind"][spot], game.agent_config.kind_names
    is_frozen = game.freezes and parts["frozen"][spot] == 0
    words = f"agent {id}" if id < game.num_agents else "an agent"
    return words + (f" of kind {kinds[kind]}" if kind < len(kinds) else "") + " (frozen)" * bool(is_frozen)


def _pose(game: Game, encoder: OneHot, status: Float[np.ndarray, "status"], facing: int) -> str:
    """Read the row and the column from the lowest frequency of the position code."""
    words = "" if encoder.rotate_view else f", facing {FACINGS[facing]}"
    if not encoder.embedding_size:
        return words
    sines, cosines = status[4:].reshape(2, -1)[:, :2].T
    sizes = np.array([game.height, game.width])
    row, col = np.rint(np.arctan2(sines, cosines) / (2 * np.pi) * sizes).astype(int) % sizes
    return f", in row {row} and column {col}{words}"


def _turned(down: int, right: int, facing: int) -> tuple[int, int]:
    """Return how far ahead of the viewer an offset in its view lies, and how far to its right."""
    return [(-down, right), (right, down), (down, -right), (-right, -down)][facing]


def _place(ahead: int, right: int) -> str:
    along = f"{abs(ahead)} {'ahead' if ahead > 0 else 'behind'}" * bool(ahead)
    across = f"{abs(right)} to your {'right' if right > 0 else 'left'}" * bool(right)
    return " and ".join(filter(None, (along, across)))
