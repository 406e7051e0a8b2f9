"""`--plugin`: words that stand for a user's own objects become those objects."""

from collections.abc import Callable
from functools import partial
from typing import Any

from jaxstaghunt._core.options import ChoiceOrOwn, ListOf, text
from jaxstaghunt.cli.arguments import Flags
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.runs.plugins import Plugins


def with_plugins(flags: Flags, settings: Settings) -> Settings:
    """The setting `plugin` becomes the imported `Plugins`. Players are looked up where they are used."""
    plugins = Plugins(settings.get("plugin", ()))

    def resolved(name: str, value: Any) -> Any:
        check = flags[name].metadata["check"] if name in flags else None
        if name == "rules" and value is not None:
            return [_named(name, plugins.rule, words) for words in ListOf(text)(name, value)]
        if name == "metrics" and value is not None:
            return {words: _named(name, plugins.get, words) for words in value}
        if isinstance(check, ChoiceOrOwn):
            return _named(name, partial(plugins.choice, check=check), value)
        return value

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
