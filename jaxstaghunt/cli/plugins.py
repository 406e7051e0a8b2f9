"""`--plugin`: words that stand for a user's own objects become those objects."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jaxstaghunt._core.options import ChoiceOrOwn, ListOf, text
from jaxstaghunt.cli.arguments import Flags
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.policies import NAMES
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.training.setup import as_list, is_self


def with_plugins(flags: Flags, settings: Settings) -> Settings:
    """The setting `plugin` becomes the imported `Plugins`. What they define goes before any name of ours."""
    plugins = Plugins(settings.get("plugin", ()))

    def resolved(name: str, value: Any) -> Any:
        check = flags[name].metadata["check"] if name in flags else None
        if name == "partners" and isinstance(value, Mapping):
            return {seat: list(map(partner, as_list(entry))) for seat, entry in value.items()}
        if name == "rules" and value is not None:
            return [_named(name, plugins.rule, words) for words in ListOf(text)(name, value)]
        if name == "metrics" and value is not None:
            return {words: _named(name, plugins.get, words) for words in value}
        return own(name, value, check) if isinstance(check, ChoiceOrOwn) else value

    def own(name: str, words: Any, check: ChoiceOrOwn) -> Any:
        """A plugin's object of another sort, such as a reward called `team`, does not hide our encoder."""
        if not plugins or not isinstance(words, str):
            return words
        if words.lower() not in check.choices:
            return _named(name, plugins.get, words)
        found = (_named(name, plugins.get, each) for each in (words, words.lower()) if plugins.defines(each))
        return next(filter(check.is_own, found), words)

    def partner(words: Any) -> Any:
        if not plugins or not isinstance(words, str) or is_self(words):
            return words
        is_known = Path(words).is_dir() or words in NAMES
        return words if is_known and not plugins.defines(words) else _named("partners", plugins.get, words)

    result = {name: resolved(name, value) for name, value in settings.items()}
    if settings.get("vary"):
        result["vary"] = {
            name: [resolved(name, each) for each in values] if isinstance(values, list) else values
            for name, values in settings["vary"].items()
        }
    return result | {"plugin": plugins}


def _named(name: str, find: Callable[[str], Any], words: str) -> Any:
    try:
        return find(words)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name}: {error}") from None
