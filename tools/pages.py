"""Turn the notebooks into the site's pages, which show their code as it is written."""

import ast
import re
from pathlib import Path
from typing import Any

import yaml
from nbdev import processors
from nbdev.process import Processor, read_nb
from nbdev.serve import proc_nbs


def is_imports(cell: Any) -> bool:
    return all(isinstance(tree, ast.Import | ast.ImportFrom) for tree in cell.parsed_() or [None])


def runs_for_docs(cell: Any) -> bool:
    """A page shows its stored outputs, but for the cells that draw on the package as it is today."""
    return cell.cell_type == "code" and ("exec_doc" in cell.directives_ or "show_doc(" in cell.source)


class ShowSource(Processor):
    """Keep exported cells, where nbdev would put a signature. Imports are folded, and hidden cells go."""

    def begin(self) -> None:
        self.nb.has_docs_ = any(map(runs_for_docs, self.nb.cells))
        self.nb.metadata.pop("widgets", None)

    def cell(self, cell: Any) -> None:
        if cell.cell_type != "code":
            return
        cell.outputs = [each for each in cell.outputs if not any("widget" in kind for kind in each.get("data", ()))]
        if "default_exp" in cell.directives_:
            del cell["source"]
        elif "export" in cell.directives_ and is_imports(cell):
            cell.source = f'#| code-fold: true\n#| code-summary: "Imports"\n{cell.source}'


def _entry(page: Path, folder: Path) -> str:
    """A page's title as a link, and the line under it."""
    title, _, about = read_nb(page).cells[0].source.removeprefix("# ").partition("\n\n> ")
    return f"| [{title}]({page.relative_to(folder).as_posix()}) | {about} |"


def _contents(folder: Path) -> str:
    """A page that lists all those in `folder`, with a table for each folder in it."""
    lines = [f"---\ntitle: {folder.name}\n---"]
    for inner in sorted({page.parent for page in folder.rglob("*.ipynb")}):
        lines += [f"\n## {inner.relative_to(folder.parent)}"] * (inner != folder) + ["\n| Page | Has |\n|---|---|"]
        lines += [_entry(page, folder) for page in sorted(inner.glob("*.ipynb"))]
    return "\n".join(lines)


def list_internals(source: Path, root: Path) -> None:
    """Give each folder under "Internals" a page of contents. A sidebar with every page would double Quarto's time."""
    config = yaml.safe_load((root / "_quarto.yml").read_text())
    entries = config["website"]["sidebar"]["contents"][-1]["contents"]
    for place, each in enumerate(entries):
        if (source / each).is_dir():
            entries[place] = f"{each}/index.md"
            (root / entries[place]).write_text(_contents(source / each), encoding="utf-8")
    (root / "_quarto.yml").write_text(yaml.safe_dump(config))


def write_pages(source: Path) -> Path:
    """The folder for Quarto to render."""
    steps = [processors.FrontmatterProc, processors.populate_language, ShowSource, processors.strip_ansi]
    steps += [processors.clean_show_doc, processors.exec_show_docs, processors.hide_]
    processors.FilterDefaults.base_procs = lambda _: steps
    processors._do_eval = lambda cell: "source" in cell and runs_for_docs(cell)
    list_internals(source, root := proc_nbs(force=True, n_workers=0))
    return root


_WIDGET_SCRIPTS = re.compile(
    r"""<script (?:src="[^"]*/npm/(?:jquery|requirejs)@[^>]*>|[^>]*>define\('jquery'[^<]*)</script>"""
)


def drop_widget_scripts(site: Path) -> None:
    """Quarto loads two libraries from a CDN on every page that has an HTML output. No output of ours uses them."""
    for page in site.rglob("*.html"):
        page.write_text(_WIDGET_SCRIPTS.sub("", page.read_text(encoding="utf-8")), encoding="utf-8")
