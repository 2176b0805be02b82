"""Each row of the shipped results' claims page, recomputed from the runs that it names.

The page is read as HTML and the results as plain files. The statistics are scipy's and the textbook's: nothing here
computes with `ocvqa.report.statistics`. Seeds that redraw the data make a paired t-test. Seeds on one dataset make
Welch's, to which the variance of the test images is added.
"""

import math
import re
from collections import defaultdict
from fractions import Fraction
from functools import cache

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from scipy import stats

from ocvqa.core.files import DATA
from ocvqa.data.builtin_names import WORLDS
from ocvqa.encoders.representations import representation
from ocvqa.report.results import load_results
from ocvqa.report.schemas import Reader
from ocvqa.report.score_grid import Grid
from ocvqa.vqa.analysis.claims import CLAIMS, judge
from ocvqa.vqa.experiment import load_experiment
from ocvqa.vqa.report.paper_figures import id_against_cood
from ocvqa.vqa.report.verdicts import evidence

pytestmark = pytest.mark.xdist_group("claims page")
SHIPPED = sorted({path.parent.name for path in DATA.glob("results/*/results.csv")} - {"agreement"})  # it tests no claim
NAMED = ["world", "split", "representation", "reader", "train_images", "test_set", "seed"]


def records(table):
    headings, *rows = ([cell.get_text() for cell in row.find_all(["th", "td"])] for row in table.find_all("tr"))
    return [dict(zip(headings, row, strict=True)) for row in rows]


@cache
def grid_of(name):
    return Grid(load_results(DATA / "results" / name))


@cache
def page(name):
    """Each row of the evidence, with its claim and the runs that are listed for it."""
    judged = judge(grid_of(name))
    soup = BeautifulSoup("".join(evidence(grid_of(name), judged, section) for section in CLAIMS), "html.parser")
    found = []
    for heading in soup.find_all("h3"):
        for row in records(heading.find_next("table")):
            runs = heading.find_next("summary", string=f"The runs: {row['World']}, {row['Backbone']}")
            found.append(
                row | {"claim": heading["id"].removeprefix("claim-"), "runs": records(runs.find_next("table"))}
            )
    return found


@cache
def stored(name, file):
    """The rows of a stored table, by the words that the page has for their run."""
    path = DATA / "results" / name / file
    rows = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    rows = rows[rows["slots"].fillna(0).isin([0, grid_of(name).experiment["default_slots"]])]
    return {
        (WORLDS[world].title, split, representation(model).label, Reader(reader).label, size, test_set, seed): group
        for (world, split, model, reader, size, test_set, seed), group in rows.groupby(NAMED, observed=True)
    }


def seeds_of(run):
    return [int(seed) for seed in run["Seeds"].split(", ")]


def key(world, run, seed):
    return world, run["Split"], run["Model"], run["Reader"], int(run["Training images"]), run["Test set"].lower(), seed


def score(name, world, run, seed):
    """A run's accuracy at the checkpoint named, and half of its stored interval."""
    curve = stored(name, "results.csv")[key(world, run, seed)].sort_values("step")
    columns = curve["accuracy"], np.maximum(curve["ci_high"] - curve["accuracy"], curve["accuracy"] - curve["ci_low"])
    if run["Checkpoint"] == "last":
        return [column.iloc[-1] for column in columns]
    flops = 1e12 * float(run["Checkpoint"].removesuffix(" TFLOPs"))
    return [np.interp(np.log(flops), np.log(curve["flops"]), column) for column in columns]


def image_errors(name, world, run, seed):
    """The jackknife's deviations, by test set and image. An earlier checkpoint has one, which it shares with no run."""
    if run["Checkpoint"] != "last":
        return pd.Series({str(run): score(name, world, run, seed)[1] / stats.norm.ppf(0.975)})
    images = stored(name, "images.parquet")[key(world, run, seed)]
    correct, asked = images["correct"].to_numpy(float), images["n"].to_numpy(float)
    left_out = 100 * (correct.sum() - correct) / (asked.sum() - asked)
    test_set = "COOD" if run["Test set"] == "COOD" else run["Split"]  # all splits share the COOD images
    labels = [f"{test_set} {image}" for image in images["image"]]
    return pd.Series((left_out - left_out.mean()) * math.sqrt(1 - 1 / len(images)), labels)


def margin_on_one_dataset(name, world, weighted, level):
    """Half of the interval. Each model's seeds are independent of the others', and all share the test images."""
    sums, errors = defaultdict(float), defaultdict(lambda: pd.Series(dtype=float))
    for run, weight in weighted:
        for seed in seeds_of(run):
            trained = str(key(world, run, seed)[:5]), seed
            sums[trained] += weight * score(name, world, run, seed)[0]
            errors[trained] = errors[trained].add(weight * image_errors(name, world, run, seed), fill_value=0)
    sums, errors = pd.Series(sums).groupby(level=0), pd.DataFrame(errors).fillna(0).T.groupby(level=0)
    of_images = (errors.mean().sum() ** 2).sum()
    counted = [len(image_errors(name, world, run, 0)) - 1 for run, _ in weighted if run["Checkpoint"] == "last"]
    freedom = min(counted, default=math.inf)
    if sums.size().min() == 1:
        return stats.t.ppf((1 + level) / 2, freedom) * math.sqrt(of_images)
    each = sums.sem() ** 2
    variance = each.sum() + max(0, of_images - (errors.sem() ** 2).sum().sum())
    share, welch = each.sum() / variance, each.sum() ** 2 / (each**2 / (sums.size() - 1)).sum()
    return stats.t.ppf((1 + level) / 2, 1 / (share / welch + (1 - share) / freedom)) * math.sqrt(variance)


def correlation(claim, means):
    ranks, points = claim == "4.1f", len(means) // 2
    r = (stats.spearmanr if ranks else stats.pearsonr)(means[::2], means[1::2])
    if not ranks:
        return r.statistic, *r.confidence_interval()
    centre = np.arctanh(min(r.statistic, 1 - 12 / (points**3 - points)))  # a perfect order counts as one swap
    low, high = np.tanh(stats.norm.interval(0.95, centre, math.sqrt(1.06 / (points - 3))))
    return r.statistic, low, max(high, r.statistic)


def is_correlation(row):
    return row["runs"][0]["Weight"] == "a point"


def recomputed(name, row, level=0.95):
    """The effect with its interval."""
    world, runs = row["World"], row["runs"]
    accuracies = [[score(name, world, run, seed)[0] for seed in seeds_of(run)] for run in runs]
    means = np.array(list(map(np.mean, accuracies)))
    assert [numbers(run["Accuracy"])[0] for run in runs] == pytest.approx(means, abs=0.051)
    if is_correlation(row):
        return correlation(row["claim"], means)
    weights = np.array([float(Fraction(run["Weight"].replace("−", "-"))) for run in runs])
    if load_experiment(name).data.redraw:
        [seeds] = {tuple(seeds_of(run)) for run in runs}
        if len(seeds) > 1:
            return weights @ means, *stats.ttest_1samp(weights @ accuracies, 0).confidence_interval(level)
    margin = margin_on_one_dataset(name, world, list(zip(runs, weights, strict=True)), level)
    return weights @ means + [0, -margin, margin]


def numbers(text):
    return [float(each) for each in re.findall(r"-?\d+(?:\.\d+)?", text.replace("−", "-"))]


@pytest.mark.parametrize("name", SHIPPED)
def test_each_effect_interval_and_seed_count_follows_from_the_runs_that_its_row_names(name):
    assert page(name)
    for row in page(name):
        place, rounding = (row["claim"], row["World"], row["Backbone"]), 0.00051 if is_correlation(row) else 0.051
        assert numbers(row["Effect"]) == pytest.approx(recomputed(name, row), abs=rounding), place
        assert int(row["Seeds"]) == min(len(seeds_of(run)) for run in row["runs"]), place
        if "corrected" in row["Because"] and not is_correlation(row):
            count, level, bound = numbers(row["Because"])
            assert count == numbers(row["Comparisons"])[0] and level == pytest.approx(100 - 5 / count, abs=0.051)
            assert bound == pytest.approx(recomputed(name, row, 1 - 0.05 / count)[2], abs=0.006), place


@pytest.mark.parametrize("name", SHIPPED)
def test_each_verdict_follows_from_its_row(name):
    thresholds = {claim.id: claim.threshold for section in CLAIMS.values() for claim in section}
    for row in page(name):
        _, low, high = numbers(row["Effect"])
        verdict, threshold = row["Verdict"].rstrip("*†"), thresholds[row["claim"]]
        allowed = {"undecided": True, "agrees": low >= threshold, "differs at this scale": high <= threshold}
        assert allowed[verdict] and (verdict == "undecided" or int(row["Seeds"]) > 1), row
        assert "training data" in row["Deviates in"], "no shipped run has the paper's 40,000 images"


def test_figure_2_shows_the_correlations_of_the_claims_that_link_to_it():
    drawn = {}
    for axes in id_against_cood(grid_of("laptop")).figure.axes:
        for text in axes.texts:
            pearson, spearman, points = numbers(text.get_text())
            drawn[axes.get_title().split("\n")[0]] = {"4.1e": pearson, "4.1f": spearman, "points": points}
    rows = [row for row in page("laptop") if row["claim"] in ("4.1e", "4.1f")]
    assert rows and min(panel["points"] for panel in drawn.values()) > 3
    for row in rows:
        panel = drawn[f"{row['World']}, {row['runs'][0]['Split']}"]
        assert (panel[row["claim"]], panel["points"]) == (numbers(row["Effect"])[0], len(row["runs"]) / 2)
