"""The one reader of the YAML and JSON that people write: configs, probe files and the values of flags.

It gives plain values. Keys are in lower case, with underscores. Whatever is not plainly a number, `true`,
`false` or `null` is a `Word`, whose meaning is left to the option that receives it. So `no` can be a
truth value or a kind, and `010` is ten.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from jaxstaghunt._core.files import NO_BREAK_SPACES, read_text
from jaxstaghunt._core.options import Word

MAX_DEPTH = 32
MAX_VALUES = 1_000_000  # With every alias written out.
TAG = "tag:yaml.org,2002:"
COMMA_IN_NUMBER = re.compile(r"[-+]?[\d.]*\d(,\d+)+(\.\d*)?([eE][-+]?\d+)?")
ODD_BLANKS = re.compile(
    rf"^[ {NO_BREAK_SPACES}]+|(?<=[:,-])[ \t{NO_BREAK_SPACES}]+|[ \t{NO_BREAK_SPACES}]+(?=#|$)", re.M
)


class Section(dict):
    """A mapping that knows the file and line of itself and of each key."""

    def __init__(self, place: str = "") -> None:
        super().__init__()
        self.place = place
        self.places: dict[str, str] = {}

    @contextlib.contextmanager
    def at(self, key: str | None = None) -> Iterator[None]:
        """Start any error from this block with the file and line of a key, or else of the section."""
        try:
            yield
        except (ValueError, TypeError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            if str(error).startswith(self.place.rpartition(", line ")[0] + ", line "):
                raise  # A section further in has been more exact.
            raise kind(f"{self.places.get(key or '', self.place)}: {error}") from None


def read_mapping(path: Path) -> Section:
    """The `name: value` pairs of a YAML or JSON file."""
    data = parse_data(read_text(path), str(path))
    if data is not None and not isinstance(data, Section):
        raise ValueError(f"{path} must hold `name: value` pairs, with a space after each colon")
    return Section(str(path)) if data is None else data


def parse_data(text: str, source: str, *, has_lines: bool = True) -> Any:
    """Parse YAML or JSON into plain values. Errors name `source`, and the line if it `has_lines`."""
    if text.lstrip().startswith(("{", "[")):  # JSON may be indented with tabs, and YAML may not.
        text = text.replace("\t", " ")
    text = ODD_BLANKS.sub(lambda blanks: " " * len(blanks[0]), text)
    reader = _Reader(source, has_lines)
    try:
        node = yaml.compose(text, _Composer)
    except yaml.MarkedYAMLError as error:
        problem = str(error.problem).replace(
            r"character '\t' that cannot start any token", "a tab; use spaces"
        )
        raise ValueError(f"{reader.place(error.problem_mark)}: {problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ValueError(f"{source}, line {line}: found the control character {error.character:#x}") from None
    except (ValueError, OverflowError):
        raise ValueError(f"{source} has an impossible escape or directive") from None
    return None if node is None else reader.value(node, depth=1)


def as_name(key: str) -> str:
    return re.sub(r"[-\s]", "_", key.strip().lower())


def _has_commas_in_numbers(items: list[yaml.Node]) -> bool:
    """Whether a list looks like `[1,000]` or `[0,5, 0,7]`. A plain `[0,5]` is two numbers."""
    if not all(isinstance(item, yaml.ScalarNode) and item.value.lstrip("-").isdecimal() for item in items):
        return False
    is_tight = [
        after.start_mark.index == before.end_mark.index + 1 for before, after in itertools.pairwise(items)
    ]
    is_padded = any(
        tight and re.match(r"0\d", item.value) for tight, item in zip(is_tight, items[1:], strict=True)
    )
    return is_padded or (len(items) > 2 and [*is_tight, False] == [True, False] * (len(items) // 2))


class _Composer(yaml.SafeLoader):
    """A loader that only builds the tree of nodes, and stops before it is too deep for Python's stack."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            problem = f"values are nested more than {MAX_DEPTH} deep"
            raise yaml.MarkedYAMLError(None, None, problem, self.peek_event().start_mark)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Reader:
    """A walk that turns YAML nodes into plain values, and limits their number and depth."""

    def __init__(self, source: str, has_lines: bool) -> None:
        self.source, self.has_lines, self.count = source, has_lines, 0

    def place(self, mark: yaml.Mark | None) -> str:
        return f"{self.source}, line {mark.line + 1}" if mark and self.has_lines else self.source

    def refusal(self, node: yaml.Node, problem: str) -> ValueError:
        return ValueError(f"{self.place(node.start_mark)}: {problem}")

    def value(self, node: yaml.Node, depth: int) -> Any:
        self.count += 1
        if depth > MAX_DEPTH or self.count > MAX_VALUES:
            raise self.refusal(
                node, f"this makes over {MAX_VALUES:,} values, or nests them over {MAX_DEPTH} deep"
            )
        if not node.tag.startswith(TAG) or "python" in node.tag:
            raise self.refusal(node, f"the tag {node.tag} is not read")
        if isinstance(node, yaml.MappingNode):
            return self._section(node, depth)
        if isinstance(node, yaml.SequenceNode):
            if node.flow_style and _has_commas_in_numbers(node.value):
                raise self.refusal(node, "a number in this list seems to have a comma; write 0.5 and 1000")
            return [self.value(item, depth + 1) for item in node.value]
        return self._scalar(node)

    def _section(self, node: yaml.MappingNode, depth: int) -> Section:
        section, merged = Section(self.place(node.start_mark)), list[yaml.Node]()
        for key, value in node.value:
            if key.tag == f"{TAG}merge":
                merged += value.value if isinstance(value, yaml.SequenceNode) else [value]
                continue
            if not isinstance(key, yaml.ScalarNode):
                raise self.refusal(key, "a key must be a name")
            if (name := as_name(key.value)) in section:
                raise self.refusal(key, f"{name!r} is given twice")
            if name.isdecimal() and value.tag == f"{TAG}null" and node.flow_style and not value.value:
                raise self.refusal(key, f"{name} stands alone; if it follows a decimal comma, write a point")
            section[Word(name)] = self.value(value, depth + 1)
            section.places[name] = self.place(key.start_mark)
        for other in merged:
            self._merge(section, other, depth)
        return section

    def _merge(self, section: Section, node: yaml.Node, depth: int) -> None:
        if not isinstance(other := self.value(node, depth + 1), Section):
            raise self.refusal(node, "only `name: value` pairs can be merged with <<")
        section.update(other | section)
        section.places = other.places | section.places

    def _scalar(self, node: Any) -> Any:
        # JSON writes some characters as pairs of surrogates, which this joins.
        word = Word(node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
        if node.style:
            return word
        if COMMA_IN_NUMBER.fullmatch(word):
            raise self.refusal(
                node, f"{word} has a comma; write a fraction as 0.5, a thousand as 1000, a list as [1, 2]"
            )
        if node.tag == f"{TAG}null":
            return None
        if word.lower() in ("true", "false"):
            return word.truth
        return word if word.number is None else word.number
