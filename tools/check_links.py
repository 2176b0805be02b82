"""Fail if a page of a built site has a broken link, lacks alt text, needs the network or shows where it was made."""

import re
import sys
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

PAPER = "https://arxiv.org/abs/2602.16689"
_REMOTE = re.compile(
    r"""<(?:script|img|link)\b[^>]*\b(?:src|href)="(?:https?:)?//[^"]*|@import[^;]*//[^;]*|url\(["']?https?://[^)]*"""
)
_LOCAL = re.compile(r"__main__\.\w+|(?<![\w/.])/(?:tmp|home|root|work|Users)/[\w./-]+")
_EMBEDDED = re.compile(r";base64,[\w+/=]+")


class Page(HTMLParser):
    """The anchors and links of an HTML file, and the lines of its pictures that have no alt text."""

    def __init__(self, path: Path):
        super().__init__()
        self.anchors: set[str] = set()
        self.links: set[str] = set()
        self.lines_without_alt: list[int] = []
        self.text = _EMBEDDED.sub("", path.read_text(encoding="utf-8"))
        self.feed(self.text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value for name, value in attrs if value}
        self.links.update(attributes[name] for name in ("href", "src") if name in attributes)
        if "id" in attributes:
            self.anchors.add(attributes["id"])
        if tag == "img" and not attributes.get("alt", "").strip():
            self.lines_without_alt.append(self.getpos()[0])


read_page = cache(Page)


def is_broken(page: Path, link: str) -> bool:
    parts = urlsplit(link)
    if parts.scheme or parts.netloc:
        return False
    target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
    is_own_source = target.suffix == ".ipynb" and target.with_suffix(".html") == page  # a report page offers it
    if not target.exists() or (target.suffix in (".ipynb", ".qmd") and not is_own_source):
        return True
    return bool(parts.fragment) and unquote(parts.fragment) not in read_page(target).anchors


def page_faults(path: Path) -> list[str]:
    page = read_page(path)
    faults = [f"broken link {link}" for link in sorted(page.links) if is_broken(path, link)]
    faults += [f"the picture on line {line} has no alt text" for line in page.lines_without_alt]
    faults += [f"needs the network: {match}" for match in _REMOTE.findall(page.text)]
    faults += [f"shows where it was made: {match}" for match in _LOCAL.findall(page.text)]
    if "Kapl et al" in " ".join(page.text.split()) and PAPER not in page.links:
        faults.append(f"cites the paper without a link to {PAPER}")
    return faults


def check_links(site: Path) -> None:
    pages = sorted(site.resolve().rglob("*.html"))
    if not pages:
        sys.exit(f"{site} has no pages")
    faults = [f"{page}: {fault}" for page in pages for fault in page_faults(page)]
    for sheet in site.rglob("*.css"):
        faults += [f"{sheet}: needs the network: {url}" for url in _REMOTE.findall(sheet.read_text(encoding="utf-8"))]
    if faults:
        sys.exit("\n".join(faults))
    print(f"{len(pages)} pages, no broken links")


if __name__ == "__main__":
    check_links(Path(sys.argv[1]))
