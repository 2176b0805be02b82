"""Render the notebooks that are not in the sidebar with Pandoc, which is several times faster than Quarto.

Each takes its head, sidebar and scripts from its folder's page of contents, which Quarto has rendered.
"""

import html
import re
import subprocess
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from nbdev.process import read_nb
from pages import fill_alt, quoted_option, read_config

MAIN = """<header id="title-block-header" class="quarto-title-block default">
<p><a href="$up$index.html">Internals</a> / <code>$source$</code></p>
<div class="quarto-title"><h1 class="title">$title$</h1></div><div class="description">$description$</div>
</header>
$body$"""
MARGIN = (
    '$if(table-of-contents)$<nav id="TOC" role="doc-toc" class="toc-active"><h2>On this page</h2>$toc$</nav>$endif$'
)
DEFAULT_ALT = "The picture that the code above draws"


def pandoc_template(contents_page: Path) -> str:
    """`contents_page` with variables in place of its text. `$up$` leads from a page to the folder of this one."""
    soup = BeautifulSoup(contents_page.read_text(encoding="utf-8").replace("$", "$$"), "html.parser")
    for tag in soup.select("nav.page-navigation, link[rel=next], link[rel=prev]"):
        tag.decompose()
    for attribute, selector in [("href", "[href]"), ("src", "[src]"), ("content", "meta[name='quarto:offset']")]:
        for tag in soup.select(selector):
            tag[attribute] = f"$up${tag[attribute]}"
    for selector, markup in [("title", "$pagetitle$ – ocvqa"), ("#quarto-margin-sidebar", MARGIN), ("main", MAIN)]:
        [tag] = soup.select(selector)
        tag.clear()
        tag.append(BeautifulSoup(markup, "html.parser"))
    return str(soup)


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * 10  # longer than any fence inside
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _output_markdown(output: Any, alt: str) -> str:
    data = {kind: "".join(value) for kind, value in output.get("data", {}).items()}
    if "text/html" in data:
        return _fenced(fill_alt(data["text/html"], alt), "{=html}")
    for kind in ("image/jpeg", "image/png"):
        if kind in data:
            picture = f'<img src="data:{kind};base64,{data[kind].strip()}" alt="{html.escape(alt)}" class="img-fluid">'
            return _fenced(picture, "{=html}")
    if "text/markdown" in data:
        return data["text/markdown"]
    return _fenced(data["text/plain"] if data else "".join(output["text"]))


def _cell_markdown(cell: Any) -> str:
    if cell.cell_type != "code":
        return cell.source
    code = _fenced(re.sub(r"\A(#\|.*\n)+", "", cell.source), "python")
    if cell.directives.get("echo") == "false":
        code = ""
    elif "code-fold" in cell.directives:
        code = f"<details><summary>{quoted_option(cell, 'code-summary', 'Code')}</summary>\n\n{code}\n\n</details>"
    outputs = [_output_markdown(output, quoted_option(cell, "fig-alt", DEFAULT_ALT)) for output in cell.outputs]
    return "\n\n".join([code, *(f"::: cell-output-display\n{output}\n:::" for output in outputs)])


def notebook_markdown(path: Path) -> str:
    return "\n\n".join(map(_cell_markdown, read_nb(path).cells))


def render_internals(pandoc: list[str], root: Path, site: Path) -> None:
    """Add to `site` each notebook under `root` that has a page of contents and was not rendered by Quarto."""
    rendered = {root / page for page in read_config(root)["project"]["render"]}
    for folder in sorted(page.parent for page in root.glob("*/index.md")):
        template = folder / "template.html"
        template.write_text(pandoc_template(site / folder.name / "index.html"), encoding="utf-8")
        for notebook in sorted(set(folder.rglob("*.ipynb")) - rendered):
            source = notebook.relative_to(root)
            page = site / source.with_suffix(".html")
            page.parent.mkdir(parents=True, exist_ok=True)
            options = ["--from=markdown-citations", "--mathml", "--toc", "--toc-depth=2", "--columns=9999"]
            variables = ["-V", f"up=./{'../' * (len(source.parts) - 2)}", "-V", f"source=nbs/{source.as_posix()}"]
            command = [*pandoc, *options, *variables, "--template", template, "--fail-if-warnings", "-o", page]
            subprocess.run(command, input=notebook_markdown(notebook), encoding="utf-8", check=True)
