"""The pages of the manual, and the code in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INLINE_COMMAND = re.compile(r"`((?:\./run|jaxstaghunt) [a-z]+ [^`]+)`")


def python_blocks(page):
    """Each block's source, after as many blank lines as make a traceback point into the page."""
    text = page.read_text(encoding="utf-8")
    blocks = (block for block in FENCE.finditer(text) if block[1] == "python")
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def execute(page, blocks):
    """Run blocks of a page as one script, and return its names."""
    namespace = {"__name__": "__main__"}
    for block in blocks:
        exec(compile(block, str(page), "exec"), namespace)
    return namespace


def shell_lines(page):
    """The words of each line of the shell blocks."""
    blocks = (block[2] for block in FENCE.finditer(page.read_text(encoding="utf-8")) if block[1] == "sh")
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def inline_commands(page):
    """The words of each command that the prose quotes with arguments."""
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    return [shlex.split(line) for line in INLINE_COMMAND.findall(prose)]
