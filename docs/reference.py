"""`api.md`: the docstrings as Markdown, and the commands."""

import enum
import importlib
import inspect
import re
import typing
from collections.abc import Iterable, Iterator, Mapping
from textwrap import dedent
from typing import Any

from docs.docstrings import (
    ARGS,
    ATTRIBUTES,
    KEYWORDS,
    RAISES,
    RETURNS,
    Entry,
    all_entries,
    entries_by_module,
    inner_entries,
    short_name,
)
from docs.markup import link, page, table
from docs.surface import fields_of, surface
from jaxstaghunt._core.descriptions import LISTING, code
from jaxstaghunt.cli import COMMANDS
from jaxstaghunt.runs.players import BuiltIn

WIDTH = 80  # A longer signature gets a line for each argument, so that no page scrolls sideways.
TERMS = """\
- The *roster* is the game's list of agents. Each has an id, which is also called its *seat*, and a *kind*.
- A *player* is a [built-in name](#vocabulary), a run folder, a `Run` or a policy. A *partner* is a player
  that holds a seat beside yours, and does not learn.
- A *swept* parameter or option can change without a new compilation, and can be traced.
- A *table* is a list of *rows*, and a row is a dict. A report's `provenance` records its games, its seed
  and the package's version.
- In shapes, `N` is the size of the roster, `A` the number of actions, `H` and `W` the grid's height and
  width, `E` the number of environments, `T` the number of turns, and `D` and `G` the lengths of an
  observation and of the global state."""


def api_page() -> str:
    modules, seen = entries_by_module(), dict[Any, Entry]()
    sections = [part for module, entries in modules.items() for part in _module(module, entries, seen)]
    index = [
        (link(f"`{short_name(module)}`", module), ", ".join(_link(each, _last(each)) for each in entries))
        for module, entries in modules.items()
    ]
    return page(
        "API reference",
        "This page lists every public function, class and command. `help()` shows the same text in Python,\n"
        "and [Parameters](parameters.md) lists the options of the game and of training.",
        table(("module", "contents"), index),
        TERMS,
        "What is listed here keeps working in every later release, and so do the keys of the tables that\n"
        "these functions return. What a release has stored opens in every later one. Correcting a wrong\n"
        "result does not count as a break. Anything else that can be imported is private, and may change.",
        _with_links("\n\n".join(filter(None, sections))),
        *_commands(),
    )


def _module(module: str, entries: list[Entry], seen: dict[Any, Entry]) -> Iterator[str]:
    """Yield a module's section. A function that an earlier module has too is described only there."""
    package, _, name = module.rpartition(".")
    yield f"## {module}"
    yield (inspect.getdoc(importlib.import_module(module)) or "").partition("\n\n")[0]
    yield _block(f"from {package} import {name}" if package else f"import {module} as {short_name(module)}")
    for entry in entries:
        original = inspect.unwrap(entry.thing)
        first = seen.setdefault(getattr(original, "__func__", original), entry)
        yield f"### {_heading(entry)}"
        if first is not entry:
            yield f"{entry.parsed.short_description} The arguments and result are those of `{first.name}`."
        else:
            yield from _body(entry)
            yield from _members(entry) if inspect.isclass(entry.thing) else ()
        if LISTING in entry.text:
            yield f"[Parameters](parameters.md) and `help({entry.name})` list the options and their defaults."


def _members(entry: Entry) -> Iterator[str]:
    """Yield a class's attributes and methods. An override with nothing to add is only named."""
    inner = [each for each in inner_entries() if each.name.startswith(f"{_last(entry)}.")]
    members = entry.members + inner
    properties = {each.name.partition(".")[2]: each for each in members if isinstance(each.thing, property)}
    if isinstance(entry.thing, enum.EnumType):
        yield table(("name", "value"), ((f"`{each.name}`", each.value) for each in list[Any](entry.thing)))
    yield _attributes(entry, properties)
    if overrides := [_last(each) for each in members if not each.thing.__doc__]:
        names = ", ".join(f"`{entry.thing.__base__.__name__}.{name}`" for name in overrides)
        yield f"It overrides {names}."
    for method in members:
        if method.thing.__doc__ and not isinstance(method.thing, property):
            yield f"#### {_heading(method)}"
            yield from _body(method)


def _attributes(entry: Entry, properties: Mapping[str, Entry]) -> str:
    """Write the table of a class's fields and properties, with the types of any that are arrays."""
    meanings = entry.items(ATTRIBUTES) | {name: each.text for name, each in properties.items()}
    annotations = inspect.get_annotations(entry.thing) | {
        name: each.thing.fget.__annotations__["return"] for name, each in properties.items()
    }
    rows = [
        (f"`{name}`", _array_type(annotations.get(name)), _one_line(words))
        for name, words in meanings.items()
    ]
    if any(kind for _, kind, _ in rows):
        return table(("attribute", "array", "meaning"), rows)
    return table(("attribute", "meaning"), (row[::2] for row in rows)) if rows else ""


def _array_type(annotation: Any) -> str:
    """Write jaxtyping's `Float[Array, "N A"]`, perhaps in a union with None, as `float[N, A]`."""
    for each in (annotation, *typing.get_args(annotation)):
        if hasattr(each, "dim_str"):
            shape = f"[{', '.join(each.dim_str.split())}]" * bool(each.dim_str)
            return f"`{each.dtype.__name__.lower()}{shape}`"
    return ""


def _body(entry: Entry) -> Iterator[str]:
    yield _usage(entry)
    # An indented paragraph is an equation.
    yield re.sub(r"^ .*(\n .*)*", lambda found: _block(dedent(found[0]), "text"), entry.prose, flags=re.M)
    yield _list("Arguments", entry.items(ARGS))
    yield _list("Keywords", entry.items(KEYWORDS))
    for words in entry.items(RETURNS).values():
        yield f"**Returns:** {words}"
    yield _list("Raises", entry.items(RAISES))


def _usage(entry: Entry) -> str:
    """Show how a function is called or a class is built. A long record is left to its table of attributes."""
    if not entry.is_record:
        return _block(_call(entry.name, entry.signature))
    if not fields_of(entry.thing) or set(fields_of(entry.thing)) != entry.items(ATTRIBUTES).keys():
        return ""
    call = _call(entry.name, inspect.signature(entry.thing))
    return "" if "\n" in call else _block(call)


def _call(name: str, signature: inspect.Signature) -> str:
    bare = [each.replace(annotation=each.empty, default=each.empty) for each in signature.parameters.values()]
    parts = str(inspect.Signature(bare))[1:-1].split(", ")
    defaults = {name: each.default for name, each in signature.parameters.items()}
    parts = [part + _default(defaults.get(part, inspect.Parameter.empty)) for part in parts]
    line = f"{name}({', '.join(parts)})"
    return line if len(line) <= WIDTH else "\n".join([f"{name}(", *(f"    {part}," for part in parts), ")"])


def _default(value: Any) -> str:
    if value is inspect.Parameter.empty:
        return ""
    if isinstance(value, BuiltIn):
        return f"={code(value.name)}"
    return f"={value if isinstance(value, tuple) else getattr(value, '__name__', None) or code(value)}"


def _with_links(markdown: str) -> str:
    """Turn each public name that stands alone in backticks into a link to its entry."""
    targets = {each.name: each for each in all_entries() if each.thing.__doc__}
    links = {
        name: _link(each, name) for name, each in targets.items() if not isinstance(each.thing, property)
    }
    return re.sub(r"`([\w.]+)`", lambda found: links.get(found[1], found[0]), markdown)


def _commands() -> Iterable[str]:
    names = surface()
    rows = [
        (f"`{name}`", command.summary.splitlines()[0], _listed(names[f"jaxstaghunt {name}"]))
        for name, command in COMMANDS.items()
    ]
    sets = [(f"`{name}`", _listed(each)) for name, each in names.items() if "jaxstaghunt" not in name]
    return [
        "## Commands",
        "`jaxstaghunt COMMAND --help` explains each flag. `GAME` and `TRAINING` stand for the sets of\n"
        "options under [Vocabulary](#vocabulary). Each is a flag, with hyphens for underscores.",
        table(("command", "what it does", "arguments and flags"), rows),
        "## Vocabulary",
        "[Parameters](parameters.md) gives the options' defaults and ranges.",
        table(("set", "names"), sets),
    ]


def _heading(entry: Entry) -> str:
    """The word `class` also keeps the anchors of `render.Film` and `render.film` apart."""
    return f"class {entry.name}" if inspect.isclass(entry.thing) else entry.name


def _link(entry: Entry, words: str) -> str:
    return link(f"`{words}`", _heading(entry))


def _last(entry: Entry) -> str:
    return entry.name.rpartition(".")[2]


def _block(source: str, language: str = "py") -> str:
    return f"```{language}\n{source}\n```"


def _list(title: str, items: Mapping[str, str]) -> str:
    lines = [f"- `{name}`: {_one_line(words)}" for name, words in items.items()]
    return "\n".join([f"**{title}:**", "", *lines]) if lines else ""


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _one_line(words: str) -> str:
    return " ".join(words.split())
