"""The README repeats a few figures. They must be those of the shipped cards and results."""

import re

import pytest
from commands import ROOT

import ocvqa
from ocvqa.probing.leaderboard import load_leaderboard

README = (ROOT / "README.md").read_text()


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
    results, setting = ocvqa.open_results(ROOT / "data/results/laptop"), "world == 'clevrtex' and reader == 'tf2'"
    table = results.summary().query(f"{setting} and train_images == 800").set_index(["split", "representation"])
    leads = results.difference("dinov2", "dinosaurv2").query(f"{setting} and measure == 'cood'").set_index("split")
    for split in ("easy", "hard"):
        rows = table.loc[split].loc[["question-only", "dinov2", "dinosaurv2", "oracle"]]
        assert rows["converged"].all() and (rows["seeds"] == 3).all()
        for name in ("id", "cood"):
            assert f"| {split}, {name.upper()} | {' | '.join(f'{each:.1f}' for each in rows[name])} |" in README
        assert "{difference:.1f} [{ci_low:.1f}, {ci_high:.1f}] on the ".format(**leads.loc[split]) + split in README


def test_the_shipped_quick_lies_in_the_range_that_the_readme_gives():
    [(low, high)] = re.findall(r"scored from ([\d.]+) to ([\d.]+)", README)
    table = ocvqa.open_results(ROOT / "data/results/quick").summary().set_index("representation")
    assert float(low) <= table.loc["dinov2", "cood"] <= float(high)


@pytest.mark.parametrize("page", ["README.md", "nbs/index.md"])
def test_the_example_is_held_out(page):
    [example] = re.findall(r"such as \*([^*]+)\*", " ".join((ROOT / page).read_text().split()))
    assert example in map(" ".join, ocvqa.open_world("clevrtex").splits()["cood"])
