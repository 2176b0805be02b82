"""Write the site's search index from the prose of the manual. Code and the Internals pages stay out of it."""

import json
from pathlib import Path

from bs4 import BeautifulSoup
from pages import read_config, sidebar_pages


def page_entries(href: str, markup: str) -> list[dict[str, str]]:
    """An entry for a page's introduction, and one for each of its sections, in the format of Quarto's search."""
    [main] = BeautifulSoup(markup, "html.parser").select("main")
    for tag in main.select("pre, math, details, nav, script, style"):
        tag.extract()
    title = main.select("h1")[0].extract().get_text()
    parts = []
    for section in reversed(main.select("section[id]")):  # a subsection is taken out before its parent is read
        heading = section.select("h2, h3, h4, h5, h6")[0].extract().get_text()
        parts.append((f"{href}#{section['id']}", heading, section.extract()))
    parts.append((href, "", main))
    return [
        {"objectID": link, "href": link, "title": title, "section": heading, "text": " ".join(body.get_text().split())}
        for link, heading, body in reversed(parts)
    ]


def write_search_index(root: Path, site: Path) -> None:
    *manual, _internals = read_config(root)["website"]["sidebar"]["contents"]
    hrefs = [Path(page).with_suffix(".html").as_posix() for page in sidebar_pages(manual)]
    entries = [entry for href in hrefs for entry in page_entries(href, (site / href).read_text(encoding="utf-8"))]
    (site / "search.json").write_text(json.dumps(entries), encoding="utf-8")
