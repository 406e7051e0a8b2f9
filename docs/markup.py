"""The few pieces of Markdown that the generated pages are made of."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from jaxstaghunt._core.descriptions import code

NOTICE = "<!-- Written by docs/generate.py. Change that script, not this page. -->"


def page(title: str, *parts: str) -> str:
    return "\n\n".join([NOTICE, f"# {title}", *filter(None, parts)]) + "\n"


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def literal(value: Any) -> str:
    """Write a value as Python code, in backticks."""
    return f"`{code(value)}`"


def link(words: str, heading: str) -> str:
    """Link to a heading of the same page, by the anchor that GitHub and MkDocs both give it."""
    anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
    return f"[{words}](#{anchor})"
