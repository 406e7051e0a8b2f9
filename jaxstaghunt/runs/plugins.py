"""The user's own modules, and the objects that words or records name in them."""

import ast
import contextlib
import functools
import importlib
import inspect
import os
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxstaghunt._core.options import ChoiceOrOwn, refuse_unknown
from jaxstaghunt.acting.interface import Policy, UsersPolicy
from jaxstaghunt.acting.scripted import Plain, Scripted
from jaxstaghunt.observations import ENCODERS
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.rule import Rule
from jaxstaghunt.runs import user_code
from jaxstaghunt.runs.user_code import LIBRARIES, SHIPPED_RULES, Description, Match, describe, short_name
from jaxstaghunt.training.setup import as_list

Source = str | os.PathLike | ModuleType

OBSERVATION = ChoiceOrOwn(ENCODERS, "an Encoder", lambda own: isinstance(own, Encoder))


class Plugins:
    """Only what a user lists here is imported. A run folder or a config can only name what these define."""

    def __init__(self, sources: Sequence[Source] | Source = ()) -> None:
        self.sources = as_list(sources)
        self._modules = list(map(_imported, self.sources))
        self._made: dict[str, Any] = {}  # The same words give the same object, and so share a compilation.

    @classmethod
    def of(cls, given: "Plugins | Sequence[Source] | Source") -> "Plugins":
        """Import the sources, unless a command has done so already: a plugin must run only once."""
        return given if isinstance(given, Plugins) else cls(given)

    # From words to objects. What a plugin defines goes before a name of ours.

    def defines(self, words: str) -> bool:
        """Tell whether a plugin claims the name. Plain data does not, nor an import such as `random`."""
        return any(map(_may_be_meant, self._named(words.partition("(")[0].strip())))

    def names(self) -> list[str]:
        return [name for module in self._modules for name in _defined(module)]

    def get(self, words: str) -> Any:
        """Return the object for `name`, `module.name` or `name(settings)`.

        A class is built. A function is called if the settings are all that it takes, and else bound to them.
        """
        name, has_settings, _ = (part.strip() for part in words.partition("("))
        if not (found := self._named(name)):
            refuse_unknown([name], self.names(), "name")
        if len(found) != 1:
            raise ValueError(f"several plugins define {name}; put its module in front, as in module.{name}")
        if not has_settings and not isinstance(found[0], type):
            return found[0]
        if words not in self._made:
            self._made[words] = self._called(name, found[0], *_arguments(words))
        return self._made[words]

    def choice(self, words: object, check: ChoiceOrOwn) -> Any:
        """Return the plugin's reward, encoder, network, learner or metric, or else the words as they are.

        An object of another sort, such as a reward called `team`, does not hide our encoder of that name.
        """
        if not self._modules or not isinstance(words, str):
            return words
        if words.lower() not in check.choices:
            return self.get(words)
        found = (self.get(each) for each in (words, words.lower()) if self.defines(each))
        return next(filter(check.is_own, found), words)

    def rule(self, words: str) -> Rule:
        """Return the plugin's rule or else the shipped one, whose name may be in any letter case."""
        name, bracket, settings = (part.strip() for part in words.partition("("))
        if not self.defines(name):
            name = next((shipped for shipped in SHIPPED_RULES if shipped.lower() == name.lower()), name)
        if self.defines(name) and self._named(name)[0] is not SHIPPED_RULES.get(name):
            return self.get(name + bracket + settings)
        if name not in SHIPPED_RULES:
            raise ValueError(f"{name} is not {', '.join(SHIPPED_RULES)}, or a rule of a --plugin")
        return _built(name, SHIPPED_RULES[name], *_arguments(words))

    def game_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return the keywords of `make`, with the rules and any plugin's encoder that their words name."""
        found = dict(params)
        if isinstance(rules := params.get("rules"), str | list | tuple):
            found["rules"] = [self.rule(each) if isinstance(each, str) else each for each in as_list(rules)]
        if "observation" in params:
            found["observation"] = self.choice(params["observation"], OBSERVATION)
        return found

    # From objects to a record, and back.

    def recorded(self, own: object) -> str | Description:
        """Return what a record holds for an object: a built-in name, or a description with any `call`."""
        if isinstance(own, str):
            return own
        if isinstance(own, Scripted | Plain):
            return own.__name__
        if isinstance(own, Rule):
            return user_code.describe_rule(own)
        inner = user_code.unwrapped(own) if isinstance(own, UsersPolicy) else own
        calls = [words for words, made in self._made.items() if made is inner]
        return describe(own) | ({"call": calls[0]} if calls else {})

    def recorded_as(self, description: Description) -> Any:
        """Return the object that fits a description best, or None if none has its name."""

        def fit(own: object) -> Match:
            return user_code.match(description, describe(own))

        return min(self._candidates(description), key=fit, default=None)

    def _candidates(self, description: Description) -> Iterator[object]:
        for module in self._modules:
            yield from (own for own in module.values() if _is_named(own, short_name(description)))
        with contextlib.suppress(ValueError, TypeError):
            yield self.get(str(description["call"])) if "call" in description else self._rebuilt(description)

    def _rebuilt(self, description: Description) -> object:
        """Make an object again from its class, its function, or the function that made its closure."""
        name = str(description["custom"]).partition(".<locals>")[0].rpartition(".")[2]
        (maker,), settings = self._named(name), description.get("settings", {})
        parameters = inspect.signature(maker).parameters
        keywords = {at: _frozen(settings[at]) for at in settings if at in parameters}
        return self._called(name, maker, (), keywords)

    def _named(self, name: str) -> list[Any]:
        wanted, _, name = name.replace(":", ".").rpartition(".")
        modules = (module for module in self._modules if wanted in ("", module["__name__"]))
        return [module[name] for module in modules if name in _defined(module)]

    def _called(self, name: str, maker: object, arguments: Sequence, keywords: Mapping[str, Any]) -> object:
        packages = {module["__name__"].partition(".")[0] for module in self._modules}
        if not callable(maker) or str(maker.__module__).partition(".")[0] not in packages:
            raise ValueError(
                f"{name} takes no settings: only a class or a function that a plugin defines does"
            )
        return _built(name, maker, arguments, keywords)


def _built(name: str, maker: Callable, arguments: Sequence, keywords: Mapping[str, Any]) -> Any:
    signature = inspect.signature(maker)
    try:
        bound = signature.bind_partial(*arguments, **keywords)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    bound.apply_defaults()
    is_whole = isinstance(maker, type) or bound.arguments.keys() == signature.parameters.keys()
    return maker(*arguments, **keywords) if is_whole else functools.partial(maker, *arguments, **keywords)


def _imported(source: Source) -> dict[str, Any]:
    """Return a plugin's globals. As with `python FILE`, it can import what lies beside it."""
    if isinstance(source, ModuleType):
        return vars(source)
    path, is_file = Path(source), str(source).endswith(".py")
    if not (path.is_file() if is_file else all(map(str.isidentifier, str(source).split(".")))):
        raise FileNotFoundError(f"plugin {source} is neither a .py file nor the name of a module")
    if is_file and path.stem in LIBRARIES:
        raise ValueError(f"plugin {source} has the name of a library; rename it")
    if (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)
    if is_file:
        return runpy.run_path(str(path), run_name=path.stem)
    return vars(importlib.import_module(str(source)))


def _defined(module: Mapping[str, Any]) -> list[str]:
    return [name for name, own in module.items() if not name.startswith("_") and not inspect.ismodule(own)]


def _may_be_meant(own: object) -> bool:
    package = str(getattr(own, "__module__", None) or type(own).__module__).partition(".")[0]
    is_of_library = package in LIBRARIES and package != "jaxstaghunt"
    is_imported = is_of_library and (inspect.isroutine(own) or inspect.isclass(own))
    is_data = isinstance(own, user_code.DATA) and not isinstance(own, Policy)
    return not is_imported and not is_data


def _is_named(own: object, name: str) -> bool:
    own = own.func if isinstance(own, functools.partial) else own
    return not isinstance(own, type) and getattr(own, "__name__", type(own).__name__) == name


def _arguments(words: str) -> tuple[list, dict[str, Any]]:
    """Read the settings in any brackets after a name. Only literals are read, and nothing is run."""
    if "(" not in words:
        return [], {}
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


def _frozen(value: object) -> object:
    """Turn lists into tuples, since an object that is static under `jit` must hash."""
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


NO_PLUGINS = Plugins()
