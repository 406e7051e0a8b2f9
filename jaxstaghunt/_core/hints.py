"""The name that a user probably meant. A wrong hint is worse than none: it sets another option."""

import difflib
import re
from collections.abc import Iterable

# What other programs call our options.
OTHER_NAMES = {
    "punish_cooldown": "beam_cooldown", "num_seeds": "seeds", "max_steps": "max_turns",
    "max_cycles": "max_turns", "episode_length": "max_turns", "total_timesteps": "total_steps",
    "num_steps": "rollout_length", "n_steps": "rollout_length", "update_epochs": "epochs",
    "num_minibatches": "minibatches", "lr": "learning_rate", "gamma": "discount",
    "ent_coef": "entropy_weight", "clip_eps": "clip_range", "env_name": "env",
}  # fmt: skip


def close_name(name: str, known: Iterable[str]) -> str | None:
    """Another program's word for one of the known names, a misspelling of one, or one with words left out."""
    words, by_words = _words(name[:100]), {_words(each): each for each in known}
    if other := OTHER_NAMES.get("_".join(words)):
        return by_words.get(_words(other))
    misspelt = [each for each in by_words if _is_misspelling(words, each)]
    longer = [each for each in by_words if len(words) > 1 and set(words) < set(each)]
    if misspelt:
        return by_words[max(misspelt, key=lambda each: _likeness("".join(words), "".join(each)))]
    return by_words[longer[0]] if len(longer) == 1 else None


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name.lower()))


def _is_misspelling(words: tuple[str, ...], of: tuple[str, ...]) -> bool:
    """Word by word, since `respawn_rate` looks much like `respawn_lag` as a whole."""
    if sorted(words) == sorted(of) or _likeness("".join(words), "".join(of)) >= 0.9:
        return True
    return len(words) == len(of) and min(map(_likeness, words, of), default=0) >= 0.65


def _likeness(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one, other).ratio()
