"""The README repeats a few figures. They must be those of the shipped cards and results."""

import re

import nbformat
import pytest
from commands import ROOT
from PIL import Image

import ocvqa
from ocvqa.probing.leaderboard import load_leaderboard
from ocvqa.vqa.report.ablations import leads, leads_table

README = (ROOT / "README.md").read_text()
TITLES = {
    "question-only": "Question-only",
    "dinov2": "DINOv2 (dense)",
    "dinosaurv2": "DINOSAURv2 (slots)",
    "dinov2+slot-masks": "DINOv2 under the slots' masks",
    "dinov2+true-masks": "DINOv2 under the true masks",
    "oracle": "Oracle (true attributes)",
}


def test_the_leaderboards_rows_are_those_of_their_cards():
    rows = {row["representation"]: row for row in load_leaderboard().rows}
    listed = re.findall(r"^\| `([^`]+)` \|[^|]*\| (.* ± .*) \|$", README.replace("−", "-"), re.M)
    assert len(listed) >= 5
    for name, numbers in listed:
        row = rows[name]
        unseen, margin, gflops = row["unseen"], row["ci_high"] - row["unseen"], row["flops"] / 1e9
        scores = f"{unseen:.1f} ± {margin:.1f} | {row['seen']:.1f} | {row['effective_robustness']:+z.1f}"
        assert numbers == f"{scores} | {row['layer']} | {gflops:.1f}"


def test_the_vqa_figures_are_those_of_converged_runs_with_three_seeds():
    table = ocvqa.open_results(ROOT / "data/results/benchmark").summary()
    assert table["converged"].all() and (table["seeds"] == 3).all()
    for name, rows in table.set_index("split").groupby("representation"):
        cells = [f"{rows.loc[split, test]:.1f}" for split in ("easy", "hard") for test in ("id", "cood")]
        assert f"| {TITLES[name]} | {' | '.join(cells)} |" in README


def test_the_figure_and_its_sentences_are_those_of_the_results_page():
    drawn = Image.open(ROOT / "nbs/guide/images/leads.png").info["Description"]
    assert drawn == leads_table(leads()).to_markdown(""), "run tools/readme_figure.py"
    cells = nbformat.read(ROOT / "nbs/guide/results.ipynb", 4).cells
    [opening] = [cell.source for cell in cells if cell.source.startswith("## From the paper's result to ours")]
    assert opening.split("\n\n")[1] in README


def test_the_shipped_quick_lies_in_the_range_that_the_readme_gives():
    [(low, high)] = re.findall(r"scored from ([\d.]+) to ([\d.]+)", README)
    table = ocvqa.open_results(ROOT / "data/results/quick").summary().set_index("representation")
    assert float(low) <= table.loc["dinov2", "cood"] <= float(high)


@pytest.mark.parametrize("page", ["README.md", "nbs/index.md"])
def test_the_example_is_held_out(page):
    [example] = re.findall(r"such as \*([^*]+)\*", " ".join((ROOT / page).read_text().split()))
    assert example in map(" ".join, ocvqa.open_world("clevrtex").splits()["cood"])
