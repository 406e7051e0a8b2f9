"""Check that every local link, picture and anchor of a built site leads to something in that site."""

import argparse
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Page(HTMLParser):
    """The links and the anchors of an HTML file."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.links: set[str] = set()
        self.anchors: set[str] = set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.links |= {value for name, value in attrs if name in ("href", "src") and value}
        self.anchors |= {value for name, value in attrs if name == "id" and value}


def broken_links(site: Path) -> list[str]:
    """List the links that lead nowhere, each after its page. Those to other hosts are not followed."""
    site = site.resolve()
    # The page for errors is served at any address, so its links are not relative to its file.
    pages = {path: Page(path) for path in sorted(site.rglob("*.html")) if path.name != "404.html"}
    if not pages:
        raise FileNotFoundError(f"{site} has no pages")

    def resolves(source: Path, link: str) -> bool:
        url = urlsplit(link)
        if url.scheme or url.netloc:
            return True
        target = (source.parent / unquote(url.path)).resolve() if url.path else source
        target = target / "index.html" if target.is_dir() else target
        if target in pages:
            return not url.fragment or unquote(url.fragment) in pages[target].anchors
        return target.is_relative_to(site) and target.is_file()

    return [
        f"{path.relative_to(site)}: {link}"
        for path, page in pages.items()
        for link in sorted(page.links)
        if not resolves(path, link)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path, help="the folder that the site was built in")
    if broken := broken_links(parser.parse_args().site):
        sys.exit("\n".join(["These links lead to nothing in the site:", *broken]))


if __name__ == "__main__":
    main()
