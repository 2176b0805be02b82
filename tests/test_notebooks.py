"""Run every notebook's cells, and so its assertions. test_reports.py runs the report notebooks."""

import gc
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import matplotlib
import nbformat
import pytest
import yaml
from commands import PROCESSES, TINY, ocvqa
from IPython import InteractiveShell

NBS = Path(__file__).parents[1] / "nbs"
TUTORIALS = [NBS / "guide/tour.ipynb", NBS / "guide/encoders.ipynb"]
WORKED = {  # these take minutes
    NBS / "guide/slot-model.ipynb": {"worlds": ["clevrtex"], "steps": 20},
    NBS / "guide/paper-table.ipynb": {
        "experiment": str(TINY.with_name("one_world.toml")),
        "splits": ["hard"],
        "seeds": [0, 1],
        "steps": 2,
    },
    NBS / "guide/own-model.ipynb": {"experiment": str(TINY)},
}
SMALL = {"side": 56}  # for the gallery, the one other notebook with parameters
NOTEBOOKS = sorted(
    {*NBS.glob("*.ipynb"), *NBS.glob("[a-z]*/**/*.ipynb")} - {*TUTORIALS, *WORKED, *NBS.glob("reports/*")}
)
FRONT_PAGE, *SECTIONS = yaml.safe_load((NBS / "_quarto.yml").read_text())["website"]["sidebar"]["contents"]
SIDEBAR = {section["section"]: section["contents"] for section in SECTIONS}
METHOD = SIDEBAR["The method"]
assert NOTEBOOKS and METHOD


def run_cells(path, parameters, environment):
    gc.freeze()
    matplotlib.use("agg")
    os.chdir(path.parent)
    os.environ.update(environment, MPLBACKEND="agg")
    shell = InteractiveShell.instance()
    cells = list(enumerate(nbformat.read(path, 4).cells))
    if path.relative_to(NBS).as_posix() in METHOD:  # the visible cells can be pasted, so they must run without the rest
        cells.sort(key=lambda numbered: "#| hide" in numbered[1].source)
    for number, cell in cells:
        if cell.cell_type == "code" and "#| eval: false" not in cell.source:
            outcome = shell.run_cell(cell.source)
            if error := outcome.error_before_exec or outcome.error_in_exec:
                raise AssertionError(f"cell {number}:\n{cell.source}") from error
            if "parameters" in cell.metadata.get("tags", ()):
                shell.user_ns.update(parameters)


def run_notebook(path, parameters, **environment):
    with ProcessPoolExecutor(1, PROCESSES) as executor:
        executor.submit(run_cells, path, parameters, environment).result()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: str(path.relative_to(NBS)))
def test_notebook(path):
    run_notebook(path, SMALL)


@pytest.mark.xdist_group("smoke")
@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.name)
def test_tutorial(path, home):
    run_notebook(path, {"experiment": str(TINY)}, OCVQA_HOME=str(home))


@pytest.mark.long
@pytest.mark.xdist_group("smoke")
@pytest.mark.parametrize("path", WORKED, ids=lambda path: path.name)
def test_worked_example(path, home):
    ocvqa("run", TINY, "--home", home)
    run_notebook(path, WORKED[path], OCVQA_HOME=str(home))


def test_no_introduction_is_lost_in_the_docs():
    """nbdev keeps only the title and the quoted line of a notebook's first cell."""
    first_cells = {path: nbformat.read(path, 4).cells[0].source for path in [*NOTEBOOKS, *TUTORIALS, *WORKED]}
    assert not [path for path, text in first_cells.items() if text.count("\n\n") > 1]


def test_no_picture_is_lost_in_the_docs():
    """The site shows stored outputs, so a cell that has alt text must have one, or run when the site is built."""
    for path in [*NOTEBOOKS, *TUTORIALS, *WORKED]:
        for cell in nbformat.read(path, 4).cells:
            if cell.cell_type == "code" and "#| fig-alt" in cell.source:
                assert cell.outputs or "#| exec_doc" in cell.source, path


def test_each_page_on_the_method_has_a_formula_a_picture_and_a_link_to_the_next():
    for page, following in zip(METHOD, [*METHOD[1:], "guide/probe.md"], strict=True):
        cells = nbformat.read(NBS / page, 4).cells
        assert any("$$" in cell.source for cell in cells), page
        shown = [output for cell in cells if "#| hide" not in cell.source for output in cell.get("outputs", ())]
        assert any(kind.startswith("image/") for output in shown for kind in output.get("data", ())), page
        assert f"({os.path.relpath(following, Path(page).parent)})" in cells[-1].source, page


def test_the_sidebar_lists_every_folder_and_guide():
    """The site has only the pages that the sidebar lists, by name or by folder."""
    listed = {FRONT_PAGE}.union(*SIDEBAR.values())
    assert not [entry for entry in listed if not (NBS / entry).exists()]
    pages = [path.relative_to(NBS) for path in [*NOTEBOOKS, *TUTORIALS, *WORKED, *NBS.glob("guide/*.md")]]
    assert not [page for page in pages if not {page.as_posix(), page.parts[0]} & listed]
