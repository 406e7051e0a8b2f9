"""What a built-in encoder gives to networks, and what it gives once a user has subclassed it.

Its `perceive`, `features`, `planes` and `global_features` are shortcuts, which are right only for its own
observation. Where a subclass overrides what they stand for, they fall back on the methods of `Encoder`.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from jaxtyping import Array, Float, PyTree

from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations.encoder import Encoder

Method = TypeVar("Method", bound=Callable)


def shortcut(method: Method) -> Method:
    """Mark a built-in method as a shortcut, which gives way to its fallback if it has one."""

    @functools.wraps(method)
    def chosen(self: Encoder, *arguments: Any, **keywords: Any) -> Any:
        return fallback_methods(self).get(method.__name__, method)(self, *arguments, **keywords)

    return cast(Method, chosen)


def features(encoder: Encoder, game: Game, percept: PyTree, count: int | None) -> Float[Array, "*batch F"]:
    """A network's features: the encoder's own, or with a `count` those of so many nearest agents.

    The latter hold no ids and no named kinds, so they fit any roster.
    """
    if count is None:
        return encoder.features(game, percept)
    # The class that first defined its `features` decides, so a subclass is served unless it has its own.
    kind = type(encoder)
    owner = next(base for base in reversed(kind.__mro__) if vars(base).get("features") is kind.features)
    of_nearest = vars(owner).get("_features_of_nearest")
    if of_nearest is None or "features" in fallback_methods(encoder):
        raise ValueError(
            f"net_neighbours needs a built-in encoder's features, and {kind.__name__} has its own "
            "features or observation"
        )
    return of_nearest(encoder, game, percept, count)


def fallback_methods(encoder: Encoder) -> dict[str, Callable]:
    """The methods that take the place of this encoder's shortcuts, by name.

    A user's `features` or `planes` need the built-in percept, so with those `perceive` has no fallback.
    """
    own, methods = _overridden(encoder), dict[str, Callable]()
    if bypassed_method(encoder) and own.isdisjoint({"features", "planes"}):
        methods |= {"perceive": Encoder.perceive, "features": _all_features, "planes": Encoder.planes}
    if "global_state" in own and "global_features" not in own:
        methods["global_features"] = Encoder.global_features
    return methods


def with_shortcuts(encoder: Encoder) -> Encoder:
    """A copy of an encoder that keeps the shortcuts of its built-in base, whatever it overrides."""
    if not is_extended(encoder):
        return encoder
    twin = copy.copy(encoder)
    object.__setattr__(twin, "__class__", _built_in_subclass(type(encoder)))
    return twin


def takes_shortcuts(encoder: Encoder, wanted: bool | None) -> bool:
    """Settle the option `net_shortcuts`. Unless it is asked for, shortcuts hide nothing from the networks."""
    general = fallback_methods(encoder)
    if not wanted and (method := bypassed_method(encoder)) and "perceive" not in general:
        raise ValueError(
            f"observation {type(encoder).__qualname__} overrides {method}, which networks would never see: "
            "it has features or planes of its own, but inherits perceive. Define all three, or none of them"
        )
    if wanted is False and not general:
        raise ValueError(
            "net_shortcuts has no effect unless a subclass changes what a built-in encoder gives"
        )
    return wanted or not general


def is_extended(encoder: Encoder) -> bool:
    """Whether a class of the user's lies on top of a built-in encoder."""
    return bool(_overridden(encoder))


def _is_ours(owner: type) -> bool:
    return owner.__module__.startswith("jaxstaghunt.")


def _overridden(encoder: Encoder) -> set[str]:
    """The names that a user's classes define on top of a built-in encoder. Any other encoder has none."""
    bases = type(encoder).__mro__
    first = next(at for at, base in enumerate(bases) if _is_ours(base))
    return set() if bases[first] is Encoder else {name for base in bases[:first] for name in vars(base)}


def bypassed_method(encoder: Encoder) -> str | None:
    """The overridden method that shortcuts would keep from the networks, unless the user has a `perceive`."""
    own = _overridden(encoder)
    if "perceive" in own:
        return None
    if "observe" in own and not ("features" in own and getattr(encoder, "_percept_is_whole", False)):
        return "observe"
    return "flatten" if "flatten" in own and "features" not in own else None


def _all_features(encoder: Encoder, game: Game, observation: PyTree) -> Float[Array, "*batch F"]:
    """Flatten every array. A built-in `flatten` follows another program's format, which may leave one out."""
    if "flatten" in _overridden(encoder):
        return encoder.flatten(game, observation)
    return Encoder.flatten(encoder, game, observation)


@functools.cache
def _built_in_subclass(owner: type) -> type:
    """A subclass that counts as ours, so that no class of the user's lies on top of it."""
    return type(owner.__name__, (owner,), {"__slots__": (), "__module__": __name__})
