"""A user's own object as plain values: its name, its settings, and a digest of its code.

Its code is never stored. What a library defines is known by name, since its insides change with its version.
"""

import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import json
import math
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxstaghunt.options import plain
from jaxstaghunt.policies.interface import Adapted
from jaxstaghunt.training.policy import TrainedPolicy

Description = dict[str, Any]

LIBRARIES = {
    "jaxstaghunt",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "chex",
    "numpy",
    "scipy",
    *sys.stdlib_module_names,
}
DATA = bool | int | float | str | tuple | list | dict | set | frozenset | np.ndarray | np.generic | jax.Array
PYTHON = "{}.{}".format(*sys.version_info)  # Each compiles the same source to other code.
LONGEST = 1000  # Characters of JSON. A longer setting is replaced by its digest.


def describe(own: Any) -> Description:
    reader = _Reader()
    own = unwrapped(own)
    return {
        "custom": _qualified_name(own),
        "settings": reader.settings(own),
        "code": f"{PYTHON}:{_digest(repr(reader.code).encode())}",
    }


def is_own(value: Any) -> bool:
    return isinstance(value, dict) and "custom" in value


def short_name(description: Description) -> str:
    return str(description["custom"]).rpartition(".")[2]


def brief(value: Any) -> str:
    """Any recorded value, for a label or a message."""
    if is_own(value):
        settings = ", ".join(f"{name}={brief(each)}" for name, each in value.get("settings", {}).items())
        return short_name(value) + (f"({settings})" if settings else "")
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {brief(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(brief, value)) + "]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value)


class Match(enum.IntEnum):
    """How an object compares with a description."""

    SAME = 0
    UNKNOWN = 1  # The description has no settings, or its code is another Python's.
    EDITED = 2  # Only the code has changed.
    OTHER = 3


def match(stored: Description, given: Description) -> Match:
    """The module does not count where the code is the same: a script's `__main__` may return as a plugin."""
    if "settings" not in stored:
        is_named_alike = stored["custom"] in (short_name(given), "partial", "Partial")
        return Match.UNKNOWN if is_named_alike else Match.OTHER
    theirs, ours, has_same_code = stored["settings"], given["settings"], stored.get("code") == given["code"]
    names = theirs.keys() | ours.keys() if has_same_code else theirs.keys() & ours.keys()
    if short_name(stored) != short_name(given) or any(
        theirs.get(at, ...) != ours.get(at, ...) for at in names
    ):
        return Match.OTHER
    if has_same_code:
        return Match.SAME
    return Match.EDITED if str(stored.get("code")).startswith(f"{PYTHON}:") else Match.UNKNOWN


class _Reader:
    """It walks all that an object refers to, and collects the user's code on its way."""

    def __init__(self) -> None:
        self.code: list[Any] = []
        self._open: list[int] = []  # What is being read, so that a cycle ends.

    def settings(self, own: Any) -> dict[str, Any]:
        return {name: _shortened(self.value(value)) for name, value in self._parts(own).items()}

    def value(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            return _of_array(value)
        if (
            value is None
            or type(value) in (bool, int, str)
            or (type(value) is float and math.isfinite(value))
        ):
            return value
        if isinstance(value, float | complex | bytes | range | slice | enum.Enum | np.dtype):
            return repr(value)
        if id(value) in self._open:
            return "..."
        self._open.append(id(value))
        result = self._of_compound(value)
        self._open.pop()
        return result

    def _of_compound(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {brief(self.value(key)): self.value(each) for key, each in value.items()}
        if type(value) in (tuple, list):
            return list(map(self.value, value))
        if isinstance(value, set | frozenset):
            return sorted(map(self.value, value), key=str)
        if isinstance(value, str):
            return str(value)
        value = unwrapped(value)
        return {"custom": _qualified_name(value).rpartition(".")[2], "settings": self.settings(value)}

    def _parts(self, own: Any) -> dict[str, Any]:
        if isinstance(own, TrainedPolicy):
            return {"encoder": own.encoder, "actor": own.weights.actor, "config": own.config}
        if isinstance(own, functools.partial):
            positions = {f"argument {place}": value for place, value in enumerate(own.args)}
            return self._parts(unwrapped(own.func)) | positions | own.keywords
        if isinstance(own, types.MethodType):
            return self._parts(own.__func__) | {"self": own.__self__}
        if isinstance(own, types.FunctionType):
            return self._of_function(own)
        if isinstance(own, type):
            return self._of_class(own)
        if isinstance(own, types.ModuleType) or (_is_library(own) and hasattr(own, "__name__")):
            return {}
        return self._of_class(type(own)) | _attributes(own)

    def _of_function(self, function: types.FunctionType) -> dict[str, Any]:
        """Its closure and, if it is the user's, its defaults and the globals that it reads."""
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        closure = {
            name: cell.cell_contents for name, cell in cells if name != "__class__" and _is_filled(cell)
        }
        if _is_library(function):
            return closure
        if (code := _instructions(function.__code__, function.__doc__)) in self.code:
            return {**closure, **_defaults(function)}
        self.code.append(code)
        names = dict.fromkeys(_global_names(function.__code__))
        read = {name: function.__globals__[name] for name in names if name in function.__globals__}
        helpers = {name: value for name, value in read.items() if callable(value) or inspect.ismodule(value)}
        self.code.append(self.value(helpers))
        return {
            **{name: read[name] for name in read if name not in helpers},
            **closure,
            **_defaults(function),
        }

    def _of_class(self, kind: type) -> dict[str, Any]:
        """Its constants, and what its methods read."""
        parts: dict[str, Any] = {}
        for base in (base for base in reversed(kind.__mro__) if not _is_library(base)):
            for name, member in vars(base).items():
                member = getattr(member, "fget", None) or getattr(member, "__func__", member)
                is_generated = name.startswith("_") and (name.endswith("__") or hasattr(base, "_fields"))
                if isinstance(member, DATA) and not is_generated and not _is_empty(member):
                    parts[name] = member
                elif inspect.isfunction(member) and (not is_generated or name == "__call__"):
                    parts |= {} if _is_library(method := unwrapped(member)) else self._of_function(method)
        return parts


def _attributes(own: Any) -> dict[str, Any]:
    """A library's field is left out while it has its default, so that the library can gain fields."""
    if isinstance(own, tuple):
        return dict(zip(getattr(own, "_fields", map(str, range(len(own)))), own, strict=True))
    if dataclasses.is_dataclass(own):
        bases = filter(dataclasses.is_dataclass, filter(_is_library, type(own).__mro__))
        inherited = [field for base in bases for field in dataclasses.fields(base)]
        values = {
            field: getattr(own, field.name) for field in dataclasses.fields(own) if field.name != "parent"
        }
        return {
            field.name: value
            for field, value in values.items()
            if field not in inherited or _Reader().value(value) != _Reader().value(field.default)
        }
    if _is_library(type(own)) and not callable(own) and not isinstance(own, types.SimpleNamespace):
        return {} if " at 0x" in repr(own) else {"value": repr(own)}
    slots = {name: getattr(own, name, None) for name in getattr(own, "__slots__", ())}
    return {
        name: value
        for name, value in (getattr(own, "__dict__", {}) | slots).items()
        if not isinstance(getattr(type(own), name, None), functools.cached_property)
    }


def unwrapped(own: Any) -> Any:
    """Without what `as_policy`, `jit` or flax put round it. A decorator of the user's stays."""
    if isinstance(own, Adapted):
        own = unwrapped(own.choose)
        return getattr(own, "__self__", own) if getattr(own, "__name__", "") == "act" else own
    if isinstance(own, functools.partial) and not own.args and not own.keywords:
        return unwrapped(own.func)
    inner = getattr(own, "__wrapped__", None) or getattr(own, "fun", None) if _is_library(own) else None
    return unwrapped(inner) if callable(inner) else own


def _qualified_name(own: Any) -> str:
    if isinstance(own, functools.partial):
        return _qualified_name(unwrapped(own.func))
    if isinstance(own, types.ModuleType):
        return own.__name__
    name = getattr(own, "__qualname__", None) or getattr(own, "__name__", type(own).__qualname__)
    return f"{getattr(own, '__module__', type(own).__module__)}.{name}"


def _is_library(own: Any) -> bool:
    """`functools.wraps` gives a wrapper another's `__module__`, but not its globals."""
    if isinstance(own, types.FunctionType):
        module = own.__globals__.get("__name__")
    else:
        module = (own if isinstance(own, type) else type(own)).__module__
    return str(module).partition(".")[0] in LIBRARIES


def _is_filled(cell: types.CellType) -> bool:
    try:
        return cell.cell_contents is not cell
    except ValueError:
        return False


def _is_empty(value: Any) -> bool:
    return isinstance(value, tuple | list | dict) and not value


def _defaults(function: types.FunctionType) -> dict[str, Any]:
    parameters = inspect.signature(function, follow_wrapped=False).parameters
    return {name: each.default for name, each in parameters.items() if each.default is not each.empty}


def _instructions(code: types.CodeType, docstring: str | None = None) -> Any:
    """Without line numbers, so that comments and layout do not count."""

    def constant(value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return _instructions(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    return code.co_code, code.co_names, [constant(each) for each in code.co_consts if each is not docstring]


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _global_names(inner)


def _of_array(array: Any) -> Any:
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    array = np.asarray(array)
    if not array.ndim and array.dtype.kind in "biuf" and np.isfinite(array):
        return plain(array)
    return f"{array.dtype}{list(array.shape)} {_digest(array.tobytes())}"


def _shortened(value: Any) -> Any:
    text = json.dumps(value)
    return value if len(text) <= LONGEST else _digest(text.encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
