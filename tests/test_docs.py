"""The manual stays true: generated pages are current, examples run and links lead somewhere."""

import re
from functools import partial
from unittest import mock

import pytest

from docs.generate import PAGES as GENERATED
from jaxstaghunt import analysis
from jaxstaghunt.registry import REGISTRY
from tests.manual import PAGES, ROOT, execute, prose, python_blocks

WITH_EXAMPLES = [page for page in PAGES if "```python" in page.read_text(encoding="utf-8")]


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_page_is_up_to_date(name):
    written = (ROOT / "docs" / name).read_text(encoding="utf-8")
    assert written == GENERATED[name](), "run `python -m docs.generate`"


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, brief_results):
    blocks = python_blocks(page)
    assert len(blocks) == page.read_text(encoding="utf-8").count("```python"), "a block is indented or open"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(analysis, "score", partial(analysis.score, episodes=48))
    with mock.patch.dict(REGISTRY):  # An example may register an id.
        execute(page, blocks)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_relative_links_resolve():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))]
    assert links
    assert [link for link in links if not resolves(*link)] == []
