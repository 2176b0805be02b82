"""Fail if a page of a built site links to a file or an anchor of its own that does not exist."""

import sys
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup


@cache
def anchors_and_links(page: Path) -> tuple[set[str], set[str]]:
    tags = BeautifulSoup(page.read_text(encoding="utf-8"), "html.parser").find_all()
    links = {str(tag[key]) for tag in tags for key in ("href", "src") if tag.has_attr(key)}
    return {str(tag["id"]) for tag in tags if tag.has_attr("id")}, links


def is_broken(page: Path, link: str) -> bool:
    parts = urlsplit(link)
    if parts.scheme or parts.netloc:
        return False
    target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
    is_own_source = target.suffix == ".ipynb" and target.with_suffix(".html") == page  # a report page offers it
    if not target.exists() or (target.suffix in (".ipynb", ".qmd") and not is_own_source):
        return True
    return bool(parts.fragment) and unquote(parts.fragment) not in anchors_and_links(target)[0]


def check_links(site: Path) -> None:
    pages = sorted(site.resolve().rglob("*.html"))
    broken = [f"{page}: {link}" for page in pages for link in anchors_and_links(page)[1] if is_broken(page, link)]
    if broken or not pages:
        sys.exit("\n".join(["Broken links:", *broken]) if broken else f"{site} has no pages")
    print(f"{len(pages)} pages, no broken links")


if __name__ == "__main__":
    check_links(Path(sys.argv[1]))
