"""The docstring of each public function and class, parsed, and what it fails to say."""

import dataclasses
import enum
import functools
import inspect
import operator
import re
from collections.abc import Iterator
from typing import Any

import docstring_parser
from docstring_parser.google import GoogleParser, Section, SectionType

from docs.surface import MEMBERS, PRIVATE, fields_of, members_of, public_objects
from jaxstaghunt._core.descriptions import LISTING

ARGS, KEYWORDS, ATTRIBUTES, RETURNS, RAISES = "Args", "Keyword Args", "Attributes", "Returns", "Raises"
MAIN = "make", "train", "evaluate", "score"
# Each section is its own key, so the parser does not take the words before a colon in `Returns` for a type.
PARSER = GoogleParser(
    [Section(title, title, SectionType.MULTIPLE) for title in (ARGS, KEYWORDS, ATTRIBUTES, RAISES)]
    + [Section(RETURNS, RETURNS, SectionType.SINGULAR)]
)


@dataclasses.dataclass(frozen=True)
class Entry:
    """A public function, class, method or property, under the name by which the reference lists it."""

    name: str
    thing: Any
    owner: type | None = None  # The class of a method or a property.

    @property
    def text(self) -> str:
        """What `help` shows. A method without a docstring shows that of the one that it overrides."""
        if inspect.isclass(self.thing):  # Python makes up a docstring for a dataclass or a named tuple.
            own = inspect.cleandoc(vars(self.thing).get("__doc__") or "")
            return "" if own.startswith(f"{self.thing.__name__}(") else own
        return inspect.getdoc(self.thing) or ""

    @functools.cached_property
    def parsed(self) -> docstring_parser.Docstring:
        return PARSER.parse(self.text.partition(LISTING)[0])

    @property
    def prose(self) -> str:
        """All that comes before the first section. The parser would strip an equation's indentation."""
        return PARSER.titles_re.split(self.text.partition(LISTING)[0])[0].rstrip()

    def items(self, section: str) -> dict[str, str]:
        """Return a section's descriptions by name. That of `Returns` is under the section's own title."""
        return {each.args[-1]: each.description or "" for each in self.parsed.meta if each.args[0] == section}

    @property
    def is_record(self) -> bool:
        """Whether it is a class that its attributes describe, or that users only subclass."""
        return inspect.isclass(self.thing) and "__init__" not in members_of(self.thing)

    @property
    def signature(self) -> inspect.Signature:
        """The signature that a caller sees, without `self`."""
        whole = inspect.signature(self.thing.__init__ if inspect.isclass(self.thing) else self.thing)
        has_self = self.owner is not None or inspect.isclass(self.thing)
        return whole.replace(parameters=list(whole.parameters.values())[has_self:])

    @property
    def members(self) -> list["Entry"]:
        found = members_of(self.thing) if inspect.isclass(self.thing) else {}
        return [
            Entry(f"{self.thing.__name__}.{name}", member, self.thing)
            for name, member in found.items()
            if name != "__init__"
        ]


def short_name(module: str) -> str:
    """Return the name under which a module is imported."""
    return "jsh" if module == "jaxstaghunt" else module.rpartition(".")[2]


def entries_by_module() -> dict[str, list[Entry]]:
    """Return each public module's main functions, then its other functions, and then its classes."""
    return {
        module: [
            Entry(f"{short_name(module)}.{name}", things[name])
            for name in sorted(things, key=lambda name: (name not in MAIN, inspect.isclass(things[name])))
        ]
        for module, things in public_objects().items()
    }


@functools.cache
def inner_entries() -> list[Entry]:
    """Return the public members of objects whose classes are private, such as `env.game.values`."""
    entries = []
    for name, (make_owner, paths) in MEMBERS.items():
        if not inspect.isclass(start := make_owner()):
            for path in paths:
                parent, _, member = path.rpartition(".")
                owner = type(operator.attrgetter(parent)(start) if parent else start)
                prefix = name.removeprefix("jaxstaghunt.").partition(",")[0]
                entries.append(Entry(f"{prefix}.{path}", getattr(owner, member), owner))
    return entries


def all_entries() -> list[Entry]:
    outer = [entry for entries in entries_by_module().values() for entry in entries]
    return [each for entry in outer for each in (entry, *entry.members)] + inner_entries()


def faults(entry: Entry) -> Iterator[str]:
    """Yield each way in which a docstring is incomplete, or disagrees with the code."""
    if not entry.text:
        yield "has no docstring"
        return
    if not (entry.parsed.short_description or "").endswith("."):
        yield "does not start with a sentence on one line"
    for title in set(re.findall(r"^(\w+):$", entry.text, re.MULTILINE)) - PARSER.sections.keys():
        yield f"has the section {title}, which the reference cannot show"
    if isinstance(entry.thing, property | enum.EnumType):
        return
    if entry.is_record:
        hidden = {*PRIVATE.get(entry.thing.__name__, ()), *fields_of(entry.thing.__base__)}
        wanted = [name for name in fields_of(entry.thing) if name not in hidden]
        yield from _mismatches("attribute", entry.items(ATTRIBUTES), wanted, dir(entry.thing))
        return
    described = {name.lstrip("*"): words for name, words in entry.items(ARGS).items()}
    yield from _mismatches("argument", described, list(entry.signature.parameters), [])
    returns = not inspect.isclass(entry.thing) and entry.signature.return_annotation is not None
    if returns and not any(entry.items(RETURNS).values()):
        yield "does not say what it returns"


def _mismatches(noun: str, described: dict[str, str], wanted: list[str], optional: list[str]) -> list[str]:
    return [f"leaves out the {noun} {name}" for name in wanted if not described.get(name)] + [
        f"has no {noun} {name}" for name in described if name not in (*wanted, *optional)
    ]
