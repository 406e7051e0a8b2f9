"""The user's own modules, and the objects that words or records name in them."""

import ast
import contextlib
import functools
import importlib
import inspect
import os
import runpy
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxstaghunt._core.options import refuse_unknown
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.runs import descriptions, objects
from jaxstaghunt.runs.descriptions import Description, Match
from jaxstaghunt.runs.stored_rules import SHIPPED

Source = str | os.PathLike | ModuleType


class Plugins:
    """Only what a user lists here is imported. A run folder or a config can only name what these define."""

    def __init__(self, sources: Sequence[Source] | Source = ()) -> None:
        listed: Any = sources if isinstance(sources, list | tuple) else [sources]
        self.sources, self._modules = list(listed), list(map(_imported, listed))
        self._calls: list[tuple[Any, str]] = []

    def __bool__(self) -> bool:
        return bool(self._modules)

    def defines(self, words: str) -> bool:
        """Plain data, and what it has imported from a library, such as `random`, hide no name of ours."""
        return any(map(_may_be_meant, self._named(words.partition("(")[0].strip())))

    def get(self, words: str) -> Any:
        """For `name`, `module.name` or `name(settings)`. A class is built, and so is a function's result if
        the settings are all that it takes. Otherwise they are bound to it.
        """
        name, has_settings, _ = (part.strip() for part in words.partition("("))
        if len(found := self._named(name)) != 1:
            if not found:
                refuse_unknown(
                    [name], [each for module in self._modules for each in _defined(module)], "name"
                )
            raise ValueError(f"several plugins define {name}; put its module in front, as in module.{name}")
        if not has_settings and not isinstance(found[0], type):
            return found[0]
        made = next((made for made, call in self._calls if call == words), None)
        if made is None:  # The same words give the same object, and so share a compilation.
            made = self._called(name, found[0], *(_arguments(words) if has_settings else ((), {})))
            self._calls.append((made, words))
        return made

    def call_of(self, own: Any) -> str | None:
        """The words from which `get` made it."""
        return next((words for made, words in self._calls if made is own), None)

    def recorded_as(self, description: Description) -> Any:
        """The object that fits a description best, or None if none has its name."""

        def fit(own: Any) -> Match:
            return descriptions.match(description, objects.describe(own))

        return min(self._like(description), key=fit, default=None)

    def _like(self, description: Description) -> Iterator[Any]:
        name = descriptions.short_name(description)
        for module in self._modules:
            yield from (own for own in module.values() if _is_named(own, name))
        with contextlib.suppress(ValueError, TypeError):
            yield self.get(str(description["call"])) if "call" in description else self._rebuilt(description)

    def _rebuilt(self, description: Description) -> Any:
        """From its class, its function, or the function that made its closure."""
        name = str(description["custom"]).partition(".<locals>")[0].rpartition(".")[2]
        (maker,), settings = self._named(name), description.get("settings", {})
        parameters = inspect.signature(maker).parameters
        return self._called(
            name, maker, (), {at: _frozen(settings[at]) for at in settings if at in parameters}
        )

    def rule(self, words: str) -> Any:
        """A plugin's rule goes before a shipped one, whose name may be written in any letter case."""
        name, bracket, settings = (part.strip() for part in words.partition("("))
        if not self.defines(name):
            name = next((shipped for shipped in SHIPPED if shipped.lower() == name.lower()), name)
        if self.defines(name) and self._named(name)[0] is not SHIPPED.get(name):
            return self.get(name + bracket + settings)
        if name not in SHIPPED:
            raise ValueError(f"{name} is not {', '.join(SHIPPED)}, or a rule of a --plugin")
        return _built(name, SHIPPED[name], *(_arguments(words) if bracket else ((), {})))

    def _named(self, name: str) -> list[Any]:
        wanted, _, name = name.replace(":", ".").rpartition(".")
        modules = (module for module in self._modules if wanted in ("", module["__name__"]))
        return [module[name] for module in modules if name in _defined(module)]

    def _called(self, name: str, maker: Any, arguments: Sequence, keywords: Mapping[str, Any]) -> Any:
        packages = {module["__name__"].partition(".")[0] for module in self._modules}
        if not callable(maker) or str(maker.__module__).partition(".")[0] not in packages:
            raise ValueError(
                f"{name} takes no settings: only a class or a function that a plugin defines does"
            )
        return _built(name, maker, arguments, keywords)


def _built(name: str, maker: Any, arguments: Sequence, keywords: Mapping[str, Any]) -> Any:
    signature = inspect.signature(maker)
    try:
        bound = signature.bind_partial(*arguments, **keywords)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    bound.apply_defaults()
    is_whole = isinstance(maker, type) or bound.arguments.keys() == signature.parameters.keys()
    return maker(*arguments, **keywords) if is_whole else functools.partial(maker, *arguments, **keywords)


def _imported(source: Source) -> dict[str, Any]:
    """As with `python FILE` or `python -m MODULE`, it can import what lies beside it."""
    if isinstance(source, ModuleType):
        return vars(source)
    path, is_file = Path(source), str(source).endswith(".py")
    if not (path.is_file() if is_file else all(map(str.isidentifier, str(source).split(".")))):
        raise FileNotFoundError(f"plugin {source} is neither a .py file nor the name of a module")
    if is_file and path.stem in objects.LIBRARIES:
        raise ValueError(f"plugin {source} has the name of a library; rename it")
    if (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)
    return (
        runpy.run_path(str(path), run_name=path.stem)
        if is_file
        else vars(importlib.import_module(str(source)))
    )


def _defined(module: Mapping[str, Any]) -> list[str]:
    return [name for name, own in module.items() if not name.startswith("_") and not inspect.ismodule(own)]


def _may_be_meant(own: Any) -> bool:
    package = str(getattr(own, "__module__", None) or type(own).__module__).partition(".")[0]
    is_imported = (inspect.isroutine(own) or inspect.isclass(own)) and package in objects.LIBRARIES - {
        "jaxstaghunt"
    }
    is_data = isinstance(own, objects.DATA) and not isinstance(own, Policy)
    return not is_imported and not is_data


def _is_named(own: Any, name: str) -> bool:
    own = own.func if isinstance(own, functools.partial) else own
    return not isinstance(own, type) and getattr(own, "__name__", type(own).__name__) == name


def _arguments(words: str) -> tuple[list, dict[str, Any]]:
    """Only literals are read, and nothing is run."""
    try:
        call: Any = ast.parse("f(" + words.partition("(")[2], mode="eval").body
        if not isinstance(call.func, ast.Name):
            raise SyntaxError
        keywords = {each.arg: _frozen(ast.literal_eval(each.value)) for each in call.keywords}
        return [_frozen(ast.literal_eval(each)) for each in call.args], keywords
    except (SyntaxError, ValueError, AttributeError, RecursionError):
        raise ValueError(
            f"cannot read {words}; write plain values, as in name(weight=0.5, kind='A')"
        ) from None


def _frozen(value: Any) -> Any:
    """An object that is static under `jit` must hash."""
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
