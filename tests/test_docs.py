"""The manual stays true: generated pages are current, examples run, and the site has every page."""

import tomllib
from functools import partial
from unittest import mock

import pytest

from docs.generate import PAGES as GENERATED
from docs.links import broken_links
from jaxstaghunt import analysis
from jaxstaghunt.registry import REGISTRY
from tests.manual import PAGES, ROOT, execute, python_blocks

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


def test_every_page_is_in_the_navigation_and_in_the_readme():
    def pages(entry):
        if isinstance(entry, str):
            return [entry]
        return [
            page for each in (entry.values() if isinstance(entry, dict) else entry) for page in pages(each)
        ]

    expected = sorted(["CHANGELOG.md", *(page.relative_to(ROOT).as_posix() for page in PAGES)])
    assert sorted(pages(tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["nav"])) == expected
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page for page in expected if f"]({page})" not in readme] == ["README.md"]


def test_the_link_check_finds_each_link_that_leads_to_nothing_in_the_site(tmp_path):
    (site := tmp_path / "site" / "docs").mkdir(parents=True)
    with pytest.raises(FileNotFoundError, match="has no pages"):
        broken_links(site.parent)
    good = ["#top", "..", "../index.html#a%20b", "../ppo.py", "https://example.org/missing"]
    bad = ["#gone", "../../outside.py", "../index.html#top", "gone.html"]
    links = "".join(f'<a href="{link}"></a>' for link in good + bad)
    (site / "page.html").write_text(f'<h1 id="top"></h1>{links}<img src="gone.png">')
    (site.parent / "index.html").write_text('<h1 id="a b"></h1>')
    (site.parent / "ppo.py").touch()
    (tmp_path / "outside.py").touch()
    assert broken_links(site.parent) == [f"docs/page.html: {link}" for link in [*bad, "gone.png"]]
