"""The README repeats a few figures. They must be those of the shipped cards and results."""

import re

import pytest
from commands import ROOT

import ocvqa
from ocvqa.analysis.probe.leaderboard import board_of

README = (ROOT / "README.md").read_text()


def test_the_leaderboards_rows_are_those_of_their_cards():
    rows = {row["representation"]: row for row in board_of().rows}
    listed = re.findall(r"^\| `([^`]+)` \|[^|]*\| ([\d.]+) ± [\d.]+ \| ([\d.]+) \|", README, re.M)
    assert len(listed) >= 5
    for name, unseen, seen in listed:
        assert (unseen, seen) == (f"{rows[name]['unseen']:.1f}", f"{rows[name]['seen']:.1f}")


def test_the_vqa_figures_are_those_of_quick():
    results = ocvqa.open_results(ROOT / "data/results/quick")
    table = results.summary().set_index("representation").loc[["question-only", "dinov2", "dinosaurv2", "oracle"]]
    for name in ("id", "cood"):
        cells = (f"{row[name]:.1f}" + "†" * (not row["converged"]) for _, row in table.iterrows())
        assert f"| {name.upper()} | {' | '.join(cells)} |" in README
    lead = results.difference("dinov2", "dinosaurv2").set_index("measure")["difference"]
    assert f"end {lead['cood']:.1f} points ahead" in README
    assert f"slots lead by {-lead['cood-equal-flops']:.1f}" in README


@pytest.mark.parametrize("page", ["README.md", "nbs/index.md"])
def test_the_example_is_held_out(page):
    [example] = re.findall(r"such as \*([^*]+)\*", " ".join((ROOT / page).read_text().split()))
    assert example in map(" ".join, ocvqa.open_world("clevrtex").splits()["cood"])
