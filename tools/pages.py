"""Prepare the pages in _proc/: notebooks with their code as it is written, and each folder's page of contents."""

import ast
import html
import re
from pathlib import Path
from typing import Any

import yaml
from nbdev import processors
from nbdev.process import Processor, read_nb
from nbdev.serve import proc_nbs

_PAGE_LINK = re.compile(r"(\]\([\w./-]+)\.(?:ipynb|md)(?=[#)])")


def link_to_html(markdown: str) -> str:
    """Point links at the built pages. Quarto would do so only for the pages that it renders itself."""
    return _PAGE_LINK.sub(r"\1.html", markdown)


def keep_alt(markdown: str) -> str:
    """Keep the text of a Markdown image as its alt text. Quarto would make it only a caption."""
    return re.sub(r'!\[([^]"]+)\]\([^)]+\)(?!\{)', r'\g<0>{fig-alt="\1"}', markdown)


def is_imports(cell: Any) -> bool:
    return all(isinstance(tree, ast.Import | ast.ImportFrom) for tree in cell.parsed_() or [None])


def runs_for_docs(cell: Any) -> bool:
    """A page shows its stored outputs, except in the cells that are marked to run when the site is built."""
    return cell.cell_type == "code" and ("exec_doc" in cell.directives_ or "show_doc(" in cell.source)


def quoted_option(cell: Any, name: str, default: str = "") -> str:
    """The text of a cell's line `#| name: "text"`."""
    return cell.directives.get(name, default).strip('"')


def fill_alt(markup: str, text: str) -> str:
    """Give `text` to the pictures in `markup` whose alt text is empty."""
    return markup.replace('alt=""', f'alt="{html.escape(text)}"')


class ShowSource(Processor):
    """Keep exported cells, where nbdev would put a signature. Imports are folded, and widgets are dropped."""

    def begin(self) -> None:
        self.nb.has_docs_ = any(map(runs_for_docs, self.nb.cells))
        self.nb.metadata.pop("widgets", None)

    def cell(self, cell: Any) -> None:
        if cell.cell_type == "markdown":
            cell.source = keep_alt(link_to_html(cell.source))
        if cell.cell_type != "code":
            return
        cell.outputs = [out for out in cell.outputs if not any("widget" in kind for kind in out.get("data", ()))]
        if "default_exp" in cell.directives_:
            del cell["source"]
        elif "export" in cell.directives_ and is_imports(cell):
            cell.source = f'#| code-fold: true\n#| code-summary: "Imports"\n{cell.source}'


class DescribePictures(Processor):
    """Apply a cell's `fig-alt` to the pictures in its HTML outputs. Quarto applies it only to image outputs."""

    def cell(self, cell: Any) -> None:
        if cell.cell_type != "code" or "fig-alt" not in cell.directives_:
            return
        text = quoted_option(cell, "fig-alt")
        for output in cell.outputs:
            if "text/html" in output.get("data", ()):
                output["data"]["text/html"] = fill_alt("".join(output["data"]["text/html"]), text)


def _contents_row(page: Path, folder: Path) -> str:
    title, _, summary = read_nb(page).cells[0].source.removeprefix("# ").partition("\n\n> ")
    link = page.relative_to(folder).with_suffix(".html").as_posix()
    unlinked = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", " ".join(summary.split()))
    return f"| [`{page.stem}`]({link}) | **{title}.** {unlinked} |"


def _contents(folder: Path) -> str:
    """A page that lists the notebooks in `folder`, with a table for each subfolder."""
    lines = [f"---\ntitle: {folder.name}\n---"]
    for subfolder in sorted({page.parent for page in folder.rglob("*.ipynb")}):
        if subfolder != folder:
            lines.append(f"\n## {subfolder.relative_to(folder.parent).as_posix()}")
        lines.append("\n| Module | Contents |\n|---|---|")
        lines += [_contents_row(page, folder) for page in sorted(subfolder.glob("*.ipynb"))]
    return "\n".join(lines)


def sidebar_pages(entries: list[Any]) -> list[str]:
    """The paths in a list of sidebar entries, each of which is a path or a section."""
    return [path for entry in entries for path in ([entry] if isinstance(entry, str) else entry["contents"])]


def read_config(root: Path) -> dict[str, Any]:
    return yaml.safe_load((root / "_quarto.yml").read_text(encoding="utf-8"))


def write_pages(source: Path) -> Path:
    """The folder for Quarto, which is set to render only the pages in the sidebar."""
    steps = [processors.populate_language, ShowSource, processors.FrontmatterProc, processors.strip_ansi]
    steps += [processors.clean_show_doc, processors.exec_show_docs, DescribePictures, processors.hide_]
    processors.FilterDefaults.base_procs = lambda _: steps
    processors._do_eval = lambda cell: "source" in cell and runs_for_docs(cell)
    root = proc_nbs(force=True, n_workers=0)
    for page in root.rglob("*.md"):
        page.write_text(keep_alt(link_to_html(page.read_text(encoding="utf-8"))), encoding="utf-8")

    config = read_config(root)
    sidebar = config["website"]["sidebar"]["contents"]
    internals = sidebar[-1]["contents"]
    for position, entry in enumerate(internals):
        if (source / entry).is_dir():
            internals[position] = f"{entry}/index.md"
            (root / entry / "index.md").write_text(_contents(source / entry), encoding="utf-8")
    config["project"]["render"] = sidebar_pages(sidebar)
    (root / "_quarto.yml").write_text(yaml.safe_dump(config), encoding="utf-8")
    return root


_WIDGET_SCRIPTS = re.compile(
    r"""<script (?:src="[^"]*/npm/(?:jquery|requirejs)@[^>]*>|[^>]*>define\('jquery'[^<]*)</script>"""
)


def drop_widget_scripts(site: Path) -> None:
    """Quarto loads two libraries from a CDN on every page that has an HTML output. No output of ours uses them."""
    for page in site.rglob("*.html"):
        page.write_text(_WIDGET_SCRIPTS.sub("", page.read_text(encoding="utf-8")), encoding="utf-8")
