"""Fail if a page of a built site has a broken link, needs the network, or shows where it was made."""

import re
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


_REMOTE = re.compile(r"""<(?:script|img|link)\b[^>]*\b(?:src|href)="(?:https?:)?//[^"]*|@import[^;]*//[^;]*""")
_LOCAL = re.compile(r"__main__\.\w+|(?<![\w/.])/(?:tmp|home|root|work|Users)/[\w./-]+")


def leaks(site: Path) -> list[str]:
    """What pages and style sheets fetch from elsewhere, and any path or name of the process that made a page."""
    texts = {path: path.read_text(encoding="utf-8") for kind in ("html", "css") for path in site.rglob(f"*.{kind}")}
    return [
        f"{path}: {found}" for path, text in texts.items() for rule in (_REMOTE, _LOCAL) for found in rule.findall(text)
    ]


def check_links(site: Path) -> None:
    pages = sorted(site.resolve().rglob("*.html"))
    broken = [f"{page}: {link}" for page in pages for link in anchors_and_links(page)[1] if is_broken(page, link)]
    if broken or not pages:
        sys.exit("\n".join(["Broken links:", *broken]) if broken else f"{site} has no pages")
    if found := leaks(site):
        sys.exit("\n".join(["Pages must stand alone:", *found]))
    print(f"{len(pages)} pages, no broken links")


if __name__ == "__main__":
    check_links(Path(sys.argv[1]))
