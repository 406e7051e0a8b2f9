"""The manual stays true: generated pages are current, examples run and links lead somewhere."""

import re
from functools import partial
from unittest import mock

import pytest

from docs.generate import PAGES as GENERATED
from jaxstaghunt import analysis
from jaxstaghunt.registry import REGISTRY
from tests.manual import PAGES, ROOT, execute, prose, python_blocks

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_page_is_up_to_date(name):
    written = (ROOT / "docs" / name).read_text(encoding="utf-8")
    assert written == GENERATED[name](), "run `python -m docs.generate`"


@each_page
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


@each_page
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(page, link)] == []
