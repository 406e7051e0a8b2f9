"""A user's own object as plain values: its name, its settings, and a digest of its code.

This names an object in tables, finds it again in a plugin, and recognises it after an upgrade has changed
every trace. It cannot see all that an object reads, so a record also says what the object `computes`.
Stored records hold these digests, so the way in which they are made must not change.
"""

import argparse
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
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxstaghunt import rules
from jaxstaghunt._core.options import plain, refuse_unknown, subset
from jaxstaghunt.acting.interface import Adapted, UsersPolicy
from jaxstaghunt.acting.lineup import Lineup
from jaxstaghunt.rule import Rule, name_of, read_rules
from jaxstaghunt.runs import migrations
from jaxstaghunt.runs.migrations import FIRST_DEFAULTS, FORMER_NAMES, Json
from jaxstaghunt.training.policy import TrainedPolicy

Description = Json

PYTHON = "{}.{}".format(*sys.version_info)  # Each compiles the same source to other code.
SHIPPED_RULES = {name: getattr(rules, name) for name in vars(rules)["__all__"]}
LIBRARIES = {"jaxstaghunt", "jax", "jaxlib", "flax", "optax", "chex", "numpy", "scipy"}
LIBRARIES |= sys.stdlib_module_names
DATA = bool | int | float | str | tuple | list | dict | set | frozenset | np.ndarray | np.generic | jax.Array
LONGEST = 1000  # Characters of JSON. A longer setting is replaced by its digest.


def describe(own: object) -> Description:
    own = unwrapped(own)
    reader = _Reader(_qualified_name(own).partition(".")[0])
    return {
        "custom": _qualified_name(own),
        "settings": reader.settings(own),
        "code": f"{PYTHON}:{_digest(repr(reader.code).encode())}",
    }


def describe_rule(rule: Rule) -> Description:
    """Describe any rule. A shipped one never changes, so its name and its fields say all."""
    (rule,) = read_rules([rule])
    if SHIPPED_RULES.get(name_of(rule)) is not type(rule):
        return describe(rule)
    settings = {name: plain(value) for name, value in vars(rule).items()}
    return {"custom": f"{rules.__name__}.{name_of(rule)}", "settings": settings, "code": None}


def shipped_rule(stored: Description) -> Rule | None:
    """Build the shipped rule that was described, or return None for one of the user's."""
    if not is_own(stored) or not isinstance(stored.get("settings"), dict):
        raise ValueError(f"{stored!r} is not the record of a rule")
    if not str(stored["custom"]).startswith(f"{rules.__name__}."):
        return None
    refuse_unknown([short_name(stored)], SHIPPED_RULES, "rule")
    return SHIPPED_RULES[short_name(stored)](**stored["settings"])


def is_own(value: object) -> bool:
    """Tell whether a recorded value is the description of an object."""
    return isinstance(value, dict) and "custom" in value


def is_run(value: object) -> bool:
    """Tell whether a recorded value stands for a partner from a run folder."""
    return isinstance(value, dict) and value.keys() == {"run", "digest"}


def short_name(description: Description) -> str:
    return str(description["custom"]).rpartition(".")[2]


def brief(value: Any) -> str:
    """Write any recorded value for a label or a message."""
    if is_own(value):
        settings = ", ".join(f"{name}={brief(each)}" for name, each in value.get("settings", {}).items())
        return short_name(value) + (f"({settings})" if settings else "")
    if is_run(value):
        return f"{Path(value['run']).name}@{value['digest'][:6]}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {brief(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(brief, value)) + "]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value)


class Match(enum.IntEnum):
    """How an object compares with a description, from the best fit to the worst."""

    SAME = 0
    UNKNOWN = 1  # The description has no settings, or its code is another Python's.
    EDITED = 2  # Only the code has changed.
    OTHER = 3


def match(stored: Description, given: Description) -> Match:
    """Compare two descriptions. Modules do not count, since a script's `__main__` may return as a plugin."""
    if migrations.has_only_a_name(stored) or migrations.has_only_a_name(given):
        is_named_alike = short_name(stored) in (short_name(given), *migrations.NAMES_OF_PARTIALS)
        return Match.UNKNOWN if is_named_alike else Match.OTHER
    theirs, ours, has_same_code = stored["settings"], given["settings"], stored.get("code") == given["code"]
    names = theirs.keys() | ours.keys() if has_same_code else theirs.keys() & ours.keys()
    has_same_settings = all(theirs.get(name, ...) == ours.get(name, ...) for name in names)
    if short_name(stored) != short_name(given) or not has_same_settings:
        return Match.OTHER
    if has_same_code:
        return Match.SAME
    return Match.EDITED if str(stored.get("code")).startswith(f"{PYTHON}:") else Match.UNKNOWN


class _Reader:
    """A walk over all that an object refers to, which collects the user's code on its way."""

    def __init__(self, package: str = "") -> None:
        self._package = package  # Its code counts even if it has been installed.
        self.code: list[Any] = []
        self._open: list[int] = []  # What is being read, so that a cycle ends.

    def settings(self, own: Any) -> dict[str, Any]:
        return {name: _shortened(self.value(value)) for name, value in self._parts(own).items()}

    def value(self, value: Any) -> Any:
        if hasattr(value, "__array__") and not isinstance(value, type):
            return _of_array(value)
        is_finite_float = type(value) is float and math.isfinite(value)
        if value is None or type(value) in (bool, int, str) or is_finite_float:
            return value
        if isinstance(value, float | complex | bytes | range | slice | enum.Enum | np.dtype):
            return repr(value)
        if id(value) in self._open:
            return "..."
        self._open.append(id(value))
        result = self._of_compound(value)
        self._open.pop()
        return result

    def _is_users(self, own: object) -> bool:
        module = _module_of(own)
        is_installed = "-packages" in str(getattr(sys.modules.get(module), "__file__", ""))
        return not _is_library(own) and (not is_installed or module.partition(".")[0] == self._package)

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
            parts = {"encoder": own.encoder, "actor": own.weights.actor, "config": own.config}
            return parts | {"greedy": True} if own.is_greedy else parts
        if isinstance(own, Lineup):
            return {"policies": list(own.policies.values()), "holders": own.holders}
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
        """Return a function's closure and, if it is the user's, its defaults and the globals it reads."""
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        closure = {
            name: cell.cell_contents for name, cell in cells if name != "__class__" and _is_filled(cell)
        }
        if not self._is_users(function):
            return closure
        if (code := _instructions(function.__code__, function.__doc__)) in self.code:
            return {**closure, **_defaults(function)}
        self.code.append(code)
        names = dict.fromkeys(_global_names(function.__code__))
        read = {name: function.__globals__[name] for name in names if name in function.__globals__}
        for module in filter(self._is_users, filter(inspect.ismodule, list(read.values()))):
            read |= {f"{module.__name__}.{at}": vars(module)[at] for at in code[1] if at in vars(module)}
        helpers = {name: value for name, value in read.items() if callable(value) or inspect.ismodule(value)}
        self.code.append(self.value(helpers))
        return subset(read, read.keys() - helpers.keys()) | closure | _defaults(function)

    def _of_class(self, kind: type) -> dict[str, Any]:
        """Return a class's constants, and what its methods read. A rule's bounds only check its settings."""
        parts: dict[str, Any] = {}
        for base in (base for base in reversed(kind.__mro__) if self._is_users(base)):
            for name, member in vars(base).items():
                member = getattr(member, "fget", None) or getattr(member, "__func__", member)
                is_generated = name.startswith("_") and (name.endswith("__") or hasattr(base, "_fields"))
                if isinstance(member, DATA) and not is_generated and not _is_empty(member):
                    parts[name] = member
                elif inspect.isfunction(member) and (
                    not is_generated or name in ("__call__", "__post_init__")
                ):
                    parts |= self._parts(method) if self._is_users(method := unwrapped(member)) else {}
        return subset(parts, parts.keys() - {"bounds"}) if issubclass(kind, Rule) else parts


def _attributes(own: Any) -> dict[str, Any]:
    """Return an object's fields. A library's is left out at its default, so that the library can add some."""
    if isinstance(own, tuple):
        return dict(zip(getattr(own, "_fields", map(str, range(len(own)))), own, strict=True))
    if dataclasses.is_dataclass(own):
        bases = filter(dataclasses.is_dataclass, filter(_is_library, type(own).__mro__))
        inherited = [field for base in bases for field in dataclasses.fields(base)]
        scope = "parent" if isinstance(own, nn.Module) else None
        fields = (field for field in dataclasses.fields(own) if field.compare or field not in inherited)
        values = {field: getattr(own, field.name) for field in fields if field.name != scope}
        return {
            field.name: value
            for field, value in values.items()
            if field not in inherited
            or _Reader().value(value) != _Reader().value(FIRST_DEFAULTS.get(field.name, field.default))
        }
    is_opaque = _is_library(own) or not (hasattr(own, "__dict__") or hasattr(own, "__slots__"))
    is_namespace = isinstance(own, types.SimpleNamespace | argparse.Namespace)
    if is_opaque and not is_namespace and " at 0x" not in repr(own):
        return {"value": repr(own)}
    slots = {name: getattr(own, name, None) for name in getattr(own, "__slots__", ())}
    return {
        name: value
        for name, value in (getattr(own, "__dict__", {}) | slots).items()
        if not isinstance(getattr(type(own), name, None), functools.cached_property)
    }


def unwrapped(own: Any) -> Any:
    """Take off what `as_policy`, `jit` or flax put round an object. A decorator of the user's stays."""
    if isinstance(own, UsersPolicy):
        return unwrapped(own.policy)
    if isinstance(own, Adapted):
        own = unwrapped(own.choose)
        return getattr(own, "__self__", own) if getattr(own, "__name__", "") == "act" else own
    if isinstance(own, functools.partial) and not own.args and not own.keywords:
        return unwrapped(own.func)
    inner = getattr(own, "__wrapped__", None) or getattr(own, "fun", None) if _is_library(own) else None
    return unwrapped(inner) if callable(inner) else own


def _qualified_name(own: object) -> str:
    if isinstance(own, functools.partial):
        return _qualified_name(unwrapped(own.func))
    if isinstance(own, types.ModuleType):
        return own.__name__
    if type(own) in FORMER_NAMES:
        return FORMER_NAMES[type(own)]
    name = getattr(own, "__qualname__", None) or getattr(own, "__name__", type(own).__qualname__)
    return f"{getattr(own, '__module__', type(own).__module__)}.{name}"


def _is_library(own: object) -> bool:
    return _module_of(own).partition(".")[0] in LIBRARIES


def _module_of(own: object) -> str:
    """Name the module that defines an object. `functools.wraps` changes `__module__`, but not the globals."""
    if isinstance(own, types.FunctionType):
        return str(own.__globals__.get("__name__"))
    if inspect.ismodule(own):
        return own.__name__
    return str((own if isinstance(own, type) else type(own)).__module__)


def _is_filled(cell: types.CellType) -> bool:
    try:
        return cell.cell_contents is not cell
    except ValueError:
        return False


def _is_empty(value: object) -> bool:
    return isinstance(value, tuple | list | dict) and not value


def _defaults(function: types.FunctionType) -> dict[str, Any]:
    parameters = inspect.signature(function, follow_wrapped=False).parameters
    return {name: each.default for name, each in parameters.items() if each.default is not each.empty}


def _instructions(code: types.CodeType, docstring: str | None = None) -> tuple:
    """Return the bytecode without its line numbers, so that comments and layout do not count."""

    def constant(value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return _instructions(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    constants = [constant(None if each is docstring else each) for each in code.co_consts]
    return code.co_code, code.co_names, constants


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _global_names(inner)


def _of_array(array: Any) -> Any:
    if isinstance(array, jax.Array) and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    array = np.asarray(array)
    if not array.ndim and array.dtype.kind in "biuf" and np.isfinite(array):
        return plain(array)
    if array.dtype == object:
        return repr(array.tolist())
    return f"{array.dtype}{list(array.shape)} {_digest(array.tobytes())}"


def _shortened(value: Any) -> Any:
    text = json.dumps(value)
    return value if len(text) <= LONGEST else _digest(text.encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
