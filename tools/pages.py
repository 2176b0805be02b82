"""Turn the notebooks into the site's pages, which show their code as it is written."""

import ast
import re
from pathlib import Path
from typing import Any

import yaml
from nbdev import processors
from nbdev.process import Processor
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


def _linked(contents: list[Any]) -> set[str]:
    return {page for each in contents for page in ({each} if isinstance(each, str) else _linked(each["contents"]))}


def _sections(folder: Path, root: Path, listed: set[str]) -> list[Any]:
    """A folder's pages, and a section for each folder in it."""
    pages = [path.relative_to(root).as_posix() for path in sorted(folder.glob("*.ipynb"))]
    inner = [
        {"section": each.name, "contents": _sections(each, root, listed)} for each in sorted(folder.glob("[a-z]*/"))
    ]
    return [*(page for page in pages if page not in listed), *(each for each in inner if each["contents"])]


def fill_internals(root: Path) -> None:
    """Put in place of each folder under "Internals" those of its pages that the sidebar has nowhere else."""
    config = yaml.safe_load((root / "_quarto.yml").read_text())
    *before, internals = config["website"]["sidebar"]["contents"]
    internals["contents"] = [
        {"section": each, "contents": _sections(root / each, root, _linked(before))} if (root / each).is_dir() else each
        for each in internals["contents"]
    ]
    (root / "_quarto.yml").write_text(yaml.safe_dump(config))


def write_pages() -> Path:
    """The folder for Quarto to render."""
    steps = [processors.FrontmatterProc, processors.populate_language, ShowSource, processors.strip_ansi]
    steps += [processors.clean_show_doc, processors.exec_show_docs, processors.hide_]
    processors.FilterDefaults.base_procs = lambda _: steps
    processors._do_eval = lambda cell: "source" in cell and runs_for_docs(cell)
    fill_internals(root := proc_nbs(force=True, n_workers=0))
    return root


_WIDGET_SCRIPTS = re.compile(
    r"""<script (?:src="[^"]*/npm/(?:jquery|requirejs)@[^>]*>|[^>]*>define\('jquery'[^<]*)</script>"""
)


def drop_widget_scripts(site: Path) -> None:
    """Quarto loads two libraries from a CDN on every page that has an HTML output. No output of ours uses them."""
    for page in site.rglob("*.html"):
        page.write_text(_WIDGET_SCRIPTS.sub("", page.read_text(encoding="utf-8")), encoding="utf-8")
