"""Options, declared once as dataclass fields: each has a default, a check and a line of help.

Keywords, config files, flags and run folders all go through these declarations.
"""

import dataclasses
import difflib
import numbers
import re
import reprlib
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, ClassVar, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

Check = Callable[[str, Any], Any]
"""Takes an option's name and value. Returns the value in its one canonical form, or raises."""

Value = TypeVar("Value")

# What other programs call our options.
OTHER_NAMES = {
    "punish_cooldown": "beam_cooldown", "num_seeds": "seeds", "max_steps": "max_turns",
    "max_cycles": "max_turns", "episode_length": "max_turns", "total_timesteps": "total_steps",
    "num_steps": "rollout_length", "n_steps": "rollout_length", "update_epochs": "epochs",
    "num_minibatches": "minibatches", "lr": "learning_rate", "gamma": "discount",
    "ent_coef": "entropy_weight", "clip_eps": "clip_range", "env_name": "env",
}  # fmt: skip

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80
_BRIEF.maxlevel = 2


class Word(str):
    """Text from a file or a flag. An option that wants a number or a truth value reads it as one."""

    @property
    def number(self) -> int | float | None:
        if re.fullmatch(r"[-+]?\d[\d_]{0,99}", self, re.ASCII):
            return int(self.replace("_", ""))
        if re.fullmatch(r"[-+]?0x[\da-fA-F]{1,99}", self, re.ASCII):
            return int(self, 16)
        is_real = re.fullmatch(r"[-+]?(\d[\d_]*(\.[\d_]*)?|\.\d[\d_]*)([eE][-+]?\d+)?", self, re.ASCII)
        return float(self.replace("_", "")) if is_real else None

    @property
    def truth(self) -> bool | None:
        truths = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
        return truths.get(self.lower())


def option(default: Any, check: Check, help: str, *, unset: str = "") -> Any:
    """Declare a static option: another value means another compilation.

    If a default of None stands for a value that is worked out later, `unset` says in words which.
    """
    metadata = {"check": check, "help": help, "unset": unset}
    return struct.field(pytree_node=False, default=default, metadata=metadata)


def swept(default: Any, check: Check, help: str, *, unset: str = "") -> Any:
    """Declare an option that is a leaf of its pytree, so that it can be traced."""
    return struct.field(default=default, metadata={"check": check, "help": help, "unset": unset})


def accepts(words: str) -> Callable[[Value], Value]:
    """Note on a check that is a plain function what it accepts, for lists of options."""

    def noted(check: Value) -> Value:
        vars(check)["accepts"] = words
        return check

    return noted


def options_of(owner: object) -> dict[str, dataclasses.Field]:
    """The options that a class declares, by name."""
    fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
    return {field.name: field for field in fields if "check" in field.metadata}


def is_swept(field: dataclasses.Field) -> bool:
    return bool(field.metadata["pytree_node"])


def checked(owner: Any, values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Check `values` against the options of a dataclass, or a dict of its fields.

    None passes for an option whose default is None. `prefix` goes before the name in any error.
    """
    fields = owner if isinstance(owner, Mapping) else options_of(owner)
    refuse_unknown(values, fields, f"{prefix}option")
    for name, value in values.items():
        if is_traced(value) and not is_swept(fields[name]):
            raise TypeError(f"{prefix}{name} is not swept, so it cannot be traced")
    return {
        name: None
        if value is None and fields[name].default is None
        else fields[name].metadata["check"](prefix + name, value)
        for name, value in values.items()
    }


def with_leaves(owner: Any) -> Any:
    """Turn swept values into strongly typed arrays, so that `1` and `1.0` share one trace."""
    leaves = {
        name: jnp.asarray(getattr(owner, name), field.metadata["check"].dtype)
        for name, field in options_of(owner).items()
        if is_swept(field) and hasattr(field.metadata["check"], "dtype")
    }
    return dataclasses.replace(owner, **leaves)


def plain(value: Any) -> Any:
    """Convert a value to what JSON holds. A float32 gets its shortest exact digits: 0.15, not 0.150000006."""
    if isinstance(value, jax.Array | np.ndarray):
        value = np.asarray(value)
        return [plain(item) for item in value] if value.ndim else plain(value[()])
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, np.floating):
        return float(str(value))
    return value.item() if isinstance(value, np.generic) else value


def plain_options(owner: Any) -> dict[str, Any]:
    return {name: plain(getattr(owner, name)) for name in options_of(owner)}


def refuse_unknown(names: Iterable[object], known: Iterable[str], what: str) -> None:
    """Raise for the first name that is not known, with a hint at the one that was meant."""
    known = list(known)
    for name in names:
        if name not in known:
            close = close_name(str(name), known)
            hint = f"did you mean {close!r}?" if close else f"choose from {', '.join(known)}"
            hint = hint if close or len(known) < 20 else "the manual and --help list them"
            raise ValueError(f"unknown {what} {_BRIEF.repr(name)}; {hint}")


def subset(values: Mapping[str, Value], names: Container[str]) -> dict[str, Value]:
    """The entries of a dict whose keys are among `names`."""
    return {name: value for name, value in values.items() if name in names}


def is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


def complaint(name: str, allowed: str, value: object) -> str:
    """The message for a bad value. It starts with the option's name, by which a config's line is found."""
    return f"{name} must be {allowed}, not {_BRIEF.repr(value)}"


def _as_scalar(value: Any) -> Any:
    is_scalar_array = isinstance(value, jax.Array | np.ndarray | np.generic) and not np.ndim(value)
    return plain(value) if is_scalar_array else value


@dataclasses.dataclass(frozen=True)
class Real:
    """A number from `low` to `high`. A traced one cannot be refused, so it is clipped."""

    low: float = -1e9
    high: float = 1e9
    dtype: ClassVar[np.dtype] = np.dtype("float32")
    noun: ClassVar[str] = "a number"

    def __call__(self, name: str, value: Any) -> Any:
        allowed = f"{self.noun} from {self.low:,.10g} to {self.high:,.10g}"
        if is_traced(value):
            if value.shape or not np.can_cast(value.dtype, self.dtype, "same_kind"):
                raise TypeError(f"{name} must be {allowed}, not a traced {value.dtype}{list(value.shape)}")
            return jnp.clip(value.astype(self.dtype), self.low, self.high)
        value = _as_scalar(value)
        if isinstance(value, Word) and value.number is not None:
            value = value.number
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(complaint(name, allowed, value))
        number: Any = value
        whole = self.dtype.kind == "i"
        if not self.low <= number <= self.high or (whole and number != int(number)):
            raise ValueError(complaint(name, allowed, value))
        return int(number) if whole else float(number)


class Radians(Real):
    noun = "an angle in radians"


class Integer(Real):
    """A whole number, which may be written as `2.0` or `1e6`."""

    dtype = np.dtype("int32")
    noun = "a whole number"


SEED = Integer(0, 2**32 - 1)
FRACTION = Real(0, 1)


class Boolean:
    """True or false, which a file or a flag may also spell as yes, no, on or off."""

    dtype = np.dtype("bool")

    def __call__(self, name: str, value: Any) -> Any:
        if is_traced(value) and value.dtype == bool and not value.shape:
            return value
        if isinstance(value, Word) and value.truth is not None:
            return value.truth
        if is_traced(value) or not isinstance(_as_scalar(value), bool):
            raise TypeError(complaint(name, "true or false", value))
        return bool(value)


class Choice:
    """One of some words, in any letter case."""

    def __init__(self, *words: str) -> None:
        self.choices = words

    def __call__(self, name: str, value: object) -> str:
        means_off = value is False or (isinstance(value, Word) and value.truth is False)
        text = "off" if means_off else value  # Most YAML readers take a bare `off` for false.
        for word in self.choices:
            if isinstance(text, str) and text.lower() == word.lower():
                return word
        raise ValueError(complaint(name, f"one of {', '.join(self.choices)}", value))


class ChoiceOrOwn(Choice):
    """One of some words, or an object of the user's own. It is static under `jit`, so it must hash."""

    def __init__(self, words: Iterable[str], noun: str, is_own: Callable[[Any], bool]) -> None:
        self.choices, self.noun, self.is_own = tuple(words), noun, is_own

    def __call__(self, name: str, value: Any) -> Any:
        if isinstance(value, str) and self.choices:
            return super().__call__(name, value)
        if not self.is_own(value):
            words = f" or one of {', '.join(self.choices)}" if self.choices else ""
            raise TypeError(complaint(name, self.noun + words, value))
        return hashable(name, value)


@dataclasses.dataclass(frozen=True)
class ListOf:
    """A list of items, kept as a tuple. A lone word is a list of one."""

    item: Check

    def __call__(self, name: str, value: Any) -> tuple:
        if isinstance(value, str):
            value = [value]
        elif isinstance(value, set | frozenset):
            value = sorted(value, key=str)
        elif isinstance(value, jax.Array | np.ndarray):
            value = plain(value)
        if not isinstance(value, list | tuple):
            raise TypeError(complaint(name, "a list", value))
        return tuple(self.item(f"{name}[{index}]", item) for index, item in enumerate(value))


@dataclasses.dataclass(frozen=True)
class OneOrEach:
    """One number for all agents, or a list with one for each. A traced vector is such a list."""

    item: Real

    def __call__(self, name: str, value: Any) -> Any:
        if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
            return tuple(self.item(f"{name}[{index}]", item) for index, item in enumerate(value))
        return self.item(name, value)


@dataclasses.dataclass(frozen=True)
class OrNone:
    """None, or a value that passes another check."""

    check: Check

    def __call__(self, name: str, value: Any) -> Any:
        return None if value is None else self.check(name, value)


@accepts("text")
def text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise TypeError(complaint(name, "text", value))
    return str(value)


@accepts("a dict")
def mapping(name: str, value: object) -> Mapping:
    if not isinstance(value, Mapping):
        raise TypeError(complaint(name, "a dict", value))
    return value


def hashable(name: str, value: Value) -> Value:
    try:
        hash(value)
    except TypeError:
        raise TypeError(f"{name} must be hashable: use a frozen dataclass, with tuples for lists") from None
    return value


def close_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that a user probably meant, or None: a wrong hint would set another option.

    `name` may be another program's word for it, a misspelling of it, or the name with words left out.
    """
    words, by_words = _words(name[:100]), {_words(each): each for each in known}
    if other := OTHER_NAMES.get("_".join(words)):
        return by_words.get(_words(other))
    misspelt = [each for each in by_words if _is_misspelling(words, each)]
    longer = [each for each in by_words if len(words) > 1 and set(words) < set(each)]
    if misspelt:
        return by_words[max(misspelt, key=lambda each: _similarity("".join(words), "".join(each)))]
    return by_words[longer[0]] if len(longer) == 1 else None


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name.lower()))


def _is_misspelling(words: tuple[str, ...], of: tuple[str, ...]) -> bool:
    """Compare word by word, since `respawn_rate` looks much like `respawn_lag` as a whole."""
    if sorted(words) == sorted(of) or _similarity("".join(words), "".join(of)) >= 0.9:
        return True
    return len(words) == len(of) and min(map(_similarity, words, of), default=0) >= 0.65


def _similarity(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one, other).ratio()
