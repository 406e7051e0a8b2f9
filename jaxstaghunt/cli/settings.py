"""What a command was told, by flag or in a config file. What was not given overrides nothing."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jaxstaghunt._core.documents import Section, read_mapping
from jaxstaghunt._core.options import ChoiceOrOwn, Word, checked, close_name, refuse_unknown, subset
from jaxstaghunt.cli.arguments import Flags, is_verbatim
from jaxstaghunt.cli.flags import ENVIRONMENT
from jaxstaghunt.game.maps import relative_to_file

Settings = Mapping[str, Any]
SYNONYMS = {"folder": "players"}  # Keys that released configs may have.
SORREL_SECTIONS = {"world", "model", "experiment", "probe_test"}


@contextlib.contextmanager
def settled(flags: Flags, given: Settings) -> Iterator[Settings]:
    """The settings under the library's names.

    A complaint starts with the name of its option. If that came from the file, its line is put in front.
    """
    config = _read_config(Path(given["config"]), flags) if "config" in given else Section()
    settings = {name: value for name, value in (config | dict(given)).items() if name != "config"}
    own = {name: field for name, field in flags.items() if not _is_checked_later(name, field)}
    try:
        yield settings | checked(own, subset(settings, own))
    except (ValueError, TypeError) as error:
        name = re.split(r"\W", str(error).removeprefix("unknown "), maxsplit=1)[0]
        name = "env" if name == "environment" else name
        with config.at(name) if name in config and name not in given else contextlib.nullcontext():
            raise


def _is_checked_later(name: str, field: dataclasses.Field) -> bool:
    """By `make`, or once the plugins have been imported."""
    return name in (*ENVIRONMENT, "plugin") or isinstance(field.metadata["check"], ChoiceOrOwn)


def _refuse_sections(config: Section, flags: Flags) -> None:
    sections = [name for name, value in config.items() if isinstance(value, Section) and name not in flags]
    for name in (name for name in sections if not close_name(name, flags)):
        advice = f"configs are flat, so move the settings under {name!r} to the top level"
        if SORREL_SECTIONS.intersection(sections):
            advice += "; for Sorrel's, see docs/sorrel.md first: six of its names mean something else here"
        with config.at(name):
            raise ValueError(advice)


def _read_config(path: Path, flags: Flags) -> Section:
    config = read_mapping(path)
    if not config:
        raise ValueError(f"{path} holds no settings; write some in it, or leave out --config")
    for old, name in SYNONYMS.items():
        if old in config and name in flags and name not in config:
            config[name], config.places[name] = config.pop(old), config.places[old]
    _refuse_sections(config, flags)
    for name, value in config.items():
        with config.at(name):
            if name == "plugin":
                raise ValueError("a config never imports code; give --plugin on the command line")
            refuse_unknown([name], [name for name in flags if name != "config"], "key")
        if (
            isinstance(value, Word)
            and value.lower() == "none"
            and not is_verbatim(flags[name].metadata["check"])
        ):
            config[name] = None
    if "map" in config:
        config["map"] = relative_to_file(path, config["map"])
    if isinstance(vary := config.get("vary"), dict) and isinstance(vary.get("map"), list):
        vary["map"] = [relative_to_file(path, source) for source in vary["map"]]
    return config
