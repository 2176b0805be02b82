"""Whole reports, built from simulated results. No number in this file is a measurement."""

import csv
import io
import re
import subprocess
import sys
from html.parser import HTMLParser
from itertools import product
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import papermill
import pytest
from PIL import Image

from ocvqa.core.errors import InputError
from ocvqa.core.files import REPORTS
from ocvqa.core.seeding import rng_for
from ocvqa.data.builtin_names import SPLITS, WHOLE_OBJECT
from ocvqa.encoders.representations import main_grid_names, representation
from ocvqa.engine import store
from ocvqa.engine.store import checksum
from ocvqa.report.results import PAPER, load_results, write_results
from ocvqa.report.schemas import RUN
from ocvqa.report.score_grid import Grid
from ocvqa.vqa import pipeline
from ocvqa.vqa.analysis import claims
from ocvqa.vqa.analysis.merging import merge_results
from ocvqa.vqa.experiment import load_experiment
from ocvqa.vqa.report.build import Page, build_report
from ocvqa.vqa.report.catalogue import ITEMS

pytestmark = pytest.mark.xdist_group("reports")  # groups start first, so the long report is not left for last
ODD = "=<b>R&D</b>_$\\x{|"  # a name that means something in each format that we write
FULL, IMAGES = 4096, 40
SKILL = {"": 66, "+ca": 60, "+kmeans7": 50, "+kmeans128": 62, "+slots": 74, "+slots+ca": 58}


def full_grid():
    """Every study, as rows of RUN. One world has all splits and models; the others only what their items need."""
    pair = ["dinov2", "dinosaurv2"]
    every = ["question-only", "oracle", *main_grid_names("dinov2"), *main_grid_names("siglip2"), ODD]
    studies = [
        (["clevrtex"], SPLITS, every, [7], ["tf2", "tf5"], [0], [FULL]),
        (["clevrtex"], SPLITS, pair, [7], ["tf2", "tf5"], [0], [512, 2048]),
        (["superclevr", "movic"], ["easy"], ["question-only", *pair], [7], ["tf2", "tf5"], [0], [FULL]),
        (["movic"], ["easy"], pair, [7], ["tf2"], [0], [512]),
        (["movic"], ["easy"], ["siglip2", "siglipsaur2"], [7], ["tf2"], [0], [512, FULL]),
        (["clevrtex"], SPLITS, pair, [7], ["tf2"], [1, 2], [FULL]),
        (["clevrtex"], SPLITS, ["dinosaurv2"], [5, 9], ["tf2", "tf5"], [0], [FULL]),
        (["clevrtex"], SPLITS, pair, [7], ["tf10", "tf5-d256-ff1024"], [0], [FULL]),
        (["clevrtex"], ["easy"], ["dinov2+sa", "dinov2+ca-pretrained"], [7], ["tf2"], [0], [FULL]),
        ([ODD], ["given"], [*pair, ODD], [7], ["tf2"], [0], [FULL]),
    ]
    return [run for study in studies for run in product(*study)]


def simulate_run(run, rows):
    """Add one run. By construction slots beat dense, and less diversity raises ID and lowers COOD."""
    name, variant = run["representation"], representation(run["representation"]).variant.suffix
    rng = rng_for(0, "simulated", *run.values())
    hardness = {"medium": 1, "hard": 2}.get(run["split"], 0)
    skill = {"question-only": 40, "oracle": 92}.get(name, SKILL.get(variant, 55)) + rng.normal(0, 0.3)
    skill = 40 + (skill - 40) * (run["train_images"] / FULL) ** 0.3 * (1 if run["reader"] == "tf2" else 1.06)
    tokens = {"": 256, "+slots+ca": 256, "+kmeans128": 128}.get(variant, 7)
    cost = 1e7 * (tokens + 90) * (1 if run["reader"] == "tf2" else 2.2)
    steps = [int(mark * 346 / (tokens + 90)) for mark in [100, 400, 1600, 6400][: 3 if tokens == 7 else 4]]
    truths = {"val": skill + 2 * hardness, "id": skill + 2 * hardness, "id-shuffled": 40}
    truths["cood"] = 38 + (skill - 40) * (0.9 - 0.25 * hardness)
    if run["world"] == "movic":
        truths["cood-background"] = truths["cood"]
    for test_set, truth in truths.items():
        label = run | {"test_set": test_set}
        correct = rng.binomial(400, min(truth, 99.5) / 100, IMAGES)
        rows["images"] += [label | {"image": image, "correct": hits, "n": 400} for image, hits in enumerate(correct)]
        for step in steps[-1:] if test_set == "id-shuffled" else steps:
            accuracy = 35 + (correct.mean() / 4 - 35) * (step / steps[-1]) ** 0.25
            interval = {"ci_low": accuracy - 0.8, "ci_high": min(100, accuracy + 0.8)}
            rows["results"].append(
                label | interval | {"step": step, "flops": step * cost, "accuracy": accuracy, "n": 400 * IMAGES}
            )
    groups = [
        *product(["family", "attribute", "combination"], ["one", ODD]),
        ("kind", "count"),
        ("scene-objects", "3"),
        WHOLE_OBJECT,
    ]
    for test_set, (by, value) in product(["id", "cood"], groups):
        rows["breakdown"].append(run | {"test_set": test_set, "by": by, "value": value, "accuracy": skill / 2, "n": 90})
    if run["reader"] == "tf2" and run["split"] in ("easy", "given"):
        place, lean = (
            run | {"test_set": "cood"},
            {"toward_seen": 60, "by_chance": 50, "lean": 10, "lean_low": -2, "lean_high": 22},
        )
        rows["mistakes"] += [place | {"attribute": ODD, "truth": "one", "said": said, "n": 5} for said in ("one", ODD)]
        rows["leans"].append(place | lean | {"attribute": "(all)", "n": 5})
    rows["losses"] += [run | {"step": step, "loss": 90 / skill * step**-0.1} for step in steps]
    flops = {"step_flops": cost, "step_flops_attention": 1.4 * cost, "reader_flops": steps[-1] * cost}
    shared = {"encoder_flops": 2e13, "pretrain_flops": 1e12 * run["slots"], "seconds": 60}
    rows["costs"].append(run | flops | shared | {"tokens": tokens, "width": 384, "steps": steps[-1]})
    if run["slots"] and run["reader"] == "tf2" and run["train_images"] == FULL:
        rows["slots"].append(run | {"test_set": "id", "fg_ari": 75, "mbo": 35})


def simulate(folder, runs):
    rows = {name: [] for name in ["results", "images", "breakdown", "losses", "costs", "slots", "mistakes", "leans"]}
    for values in runs:
        run = dict(zip(RUN, values, strict=True))
        simulate_run(
            run | {"slots": run["slots"] * ("+slots" in representation(run["representation"]).variant.suffix)}, rows
        )
    experiment = {
        "name": ODD,
        "note": f"Simulated. {ODD}",
        "default_slots": 7,
        "worlds": {},
        "audits": [],
        "samples": [],
        "failures": [],
        "encoders": {ODD: {"point": {"sweep": ODD, "axis": "checkpoint", "label": ODD, "x": 1}}},
    }
    experiment["deviations"] = [{"setting": "budget.steps", "paper": 600_000, "ours": ODD}]
    experiment["slot_recipes"] = {"dinosaurv2": {"slots": 7, "schedule": ODD}}
    (folder / "samples").mkdir(parents=True)
    mask = np.kron(rng_for(0, "mask").integers(5, size=(4, 4)), np.ones((16, 16))).astype(np.uint8)
    Image.fromarray(mask).save(folder / "samples" / "mask.png")
    Image.fromarray(mask * 50).save(folder / "samples" / "scene.png")
    for world in dict.fromkeys(run[0] for run in runs):
        published = load_results(PAPER).experiment["worlds"]
        attributes = published.get(world, {}).get("attributes", {ODD: [ODD, "b"], "shape": ["c", "d", "e"]})
        every = rng_for(0, "splits").permutation(list(product(*attributes.values()))).tolist()
        fifth = len(every) // 5
        splits = {"cood": every[-fifth:], "easy": every[:-fifth], "medium": every[: 2 * fifth], "hard": every[:fifth]}
        experiment["worlds"][world] = {"train_images": FULL, "attributes": attributes, "splits": splits}
        place = {"world": world, "split": next(run[1] for run in runs if run[0] == world)}
        pictures = {
            "image": "samples/scene.png",
            "mask": "samples/mask.png",
            "slots": {"dinosaurv2": "samples/mask.png"},
        }
        asked = [{"question": f"Is there a {ODD}? " * length, "answer": ODD} for length in (1, 6, 3)]
        experiment["samples"] += [place | pictures | {"set": name, "questions": asked} for name in ("id", "cood")]
        worst = {
            "representation": ODD,
            "reader": "tf2",
            "number": 0,
            "wrong": 1,
            "asked": 2,
            "image": pictures["image"],
        }
        experiment["failures"].append(place | worst | {"questions": [asked[0] | {"prediction": ODD}]})
        questions = {"sets": [{"set": "id", "guess_by_template": 37.0}], "templates": [{"template": ODD}]}
        scenes = [{"set": "train", "images": FULL, "leaks": 0}]
        experiment["audits"].append(place | {"scenes": scenes, "questions": questions, "sheet": "samples/scene.png"})
    write_results(folder, {name: pd.DataFrame(found) for name, found in rows.items()}, experiment)
    return folder


class Parsed(HTMLParser):
    """The text, links, ids and alt texts of a page."""

    def __init__(self, path):
        super().__init__()
        self.text, self.links, self.ids, self.alts = "", [], set(), []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.links += [value for key, value in attrs if key in ("href", "src") and not value.startswith("data:")]
        self.ids |= {value for key, value in attrs if key == "id"}
        if tag == "img":
            self.alts.append(dict(attrs).get("alt"))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("simulated") / "résultats {a} 'b\"", full_grid())


def test_a_full_grid_yields_every_item_and_names_stay_text(results, tmp_path):
    out = tmp_path / "le {rapport} é"
    report = build_report(results, out)
    assert {out / name for item in ITEMS.values() for name in item.files.values()} < set(report["files"])
    pages = {path.name: Parsed(path) for path in out.glob("*.html")}
    assert len(pages) == 8 and '<tr class="own">' in (out / "tables.html").read_text(encoding="utf-8")
    for name, page in pages.items():
        assert f"Simulated. {ODD}" in page.text and "<b>R&" not in (out / name).read_text(encoding="utf-8")
        assert "import " not in page.text and all(page.alts)
        assert "#term-cood" in page.links, "each page defines the term"
        nbformat.validate(nbformat.read((out / name).with_suffix(".ipynb"), 4))
        for target, _, anchor in (link.partition("#") for link in page.links):
            assert (out / (target or name)).is_file() and (not anchor or anchor in pages[target or name].ids)
    assert (
        "figures.html#figure-16" in pages["claims.html"].links
        and "DINOSAURv2 (objects) against DINOv2 (dense)" in pages["index.html"].text
    )

    table = {
        suffix: (out / "tables" / f"table-11.{suffix}").read_text(encoding="utf-8") for suffix in ("csv", "md", "tex")
    }
    cells = [cell for row in csv.reader(io.StringIO(table["csv"])) for cell in row]
    assert f"'{ODD}" in cells and not any(cell.startswith("=") for cell in cells)
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in table["md"].splitlines()[2:]}) == 1
    assert r"R\&D\textless{}/b\textgreater{}\_\$\textbackslash{}x\{" in table["tex"] and ODD not in table["tex"]


def test_claims_find_what_was_simulated(results):
    judged = claims.judge(Grid(load_results(results))).query("world == 'clevrtex' and backbone == 'dinov2'")
    by_claim = judged.set_index("claim")
    verdicts = by_claim["verdict"]
    assert "not run" not in set(verdicts)
    assert verdicts["4.2a"] == "agrees", "all of its runs have three seeds, and fewer steps than the paper's"
    mixed = by_claim.loc["4.1d", ["verdict", "ran", "asked"]]
    assert list(mixed) == ["agrees", 2, 4], "its comparisons with three seeds decide, without those with one"
    assert set(verdicts[["4.2b", "4.2d", "4.2h"]]) == {"undecided"}, "each of their comparisons has one seed"


def test_a_bare_csv_from_a_spreadsheet_shows_only_what_ran(results, tmp_path):
    rows = load_results(results)["results"].query("world == 'clevrtex' and split == 'medium' and reader == 'tf2'")
    rows = rows.query("representation in ['dinov2', 'dinosaurv2'] and slots in [0, 7] and seed == 0")
    rows = rows.drop(columns=["slots", "flops_attention", "ci_low", "ci_high"]).rename(columns=str.upper)
    rows.to_csv(tmp_path / "mine.csv", sep=";", decimal=",", encoding="utf-16", index=False)
    with pytest.raises(InputError, match="table-7: needs runs as in `paper`'s study “backgrounds”"):
        build_report(tmp_path / "mine.csv", tmp_path, only=["table-11", "table-7"])
    report = build_report(tmp_path / "mine.csv", tmp_path, only=["table-11"])
    assert {path.stem for path in report["files"]} == {"index", "tables", "table-11"}
    table = pd.read_csv(tmp_path / "tables" / "table-11.csv", index_col="Model").iloc[:, 1:-1]
    wanted = rows.query(f"REPRESENTATION == 'dinov2' and TEST_SET == 'cood' and TRAIN_IMAGES == {FULL}")["ACCURACY"]
    assert table.shape == (2, 2) and not table["CLEVRTex-style, medium, converged"].any()
    assert table.loc["DINOv2", "CLEVRTex-style, medium"] == wanted.iloc[-1]
    assert "Table 7 (the study “backgrounds”)" in Page(tmp_path / "mine.csv").items("tables")
    first = Parsed(report["report"]).text
    assert "DINOSAURv2 against DINOv2 on COOD is undecided: one seed" in first
    assert "not run" not in first.lower() and "Slot masks" not in first


def test_papermill_shows_and_writes_what_a_report_does(tmp_path):
    def html(notebook):
        return [output.data["text/html"] for cell in notebook.cells for output in cell.get("outputs", ())]

    (folder := tmp_path / "papermill").mkdir()
    parameters = {"results": str(PAPER), "out": str(folder), "only": "table-7"}
    executed = papermill.execute_notebook(REPORTS / "tables.ipynb", None, parameters, progress_bar=False, cwd=folder)
    build_report(PAPER, tmp_path / "report", only=["table-7"])
    assert html(executed) == html(nbformat.read(tmp_path / "report/tables.ipynb", 4)) != []
    assert (folder / "tables/table-7.csv").read_bytes() == (tmp_path / "report/tables/table-7.csv").read_bytes()


def test_the_readmes_papermill_command_draws_its_figure(tmp_path):
    root = Path(__file__).parents[1]
    [command] = re.findall(r"papermill nbs/.*", (root / "README.md").read_text())
    assert command in (root / "nbs/guide/reproducing.md").read_text()
    _, notebook, *arguments = command.split()
    subprocess.run([sys.executable, "-m", "papermill", root / notebook, *arguments], cwd=tmp_path, check=True)
    assert (tmp_path / "D/figures/figure-3.pdf").read_bytes().startswith(b"%PDF")


def test_parts_merge_into_the_whole(tmp_path):
    runs = list(product(["clevrtex", ODD], ["easy"], ["dinov2", "dinosaurv2"], [7], ["tf2"], [0, 1], [FULL]))
    whole, *split = (simulate(tmp_path / str(n), part) for n, part in enumerate([runs, runs[3:], runs[:5]]))
    merge_results(split, tmp_path / "merged")
    for name in ["results.csv", "images.parquet", "slots.csv", "costs.csv", "breakdown.csv", "losses.csv"]:
        assert (tmp_path / "merged" / name).read_bytes() == (whole / name).read_bytes()
    with pytest.raises(InputError, match="never mixed"):
        merge_results([whole, PAPER], tmp_path / "mixed")


@pytest.mark.parametrize("changed", ["analysis/claims.py", "encoders/representations.py", "paper/accuracies.csv"])
def test_a_stored_report_is_renewed_when_what_it_draws_on_changes(changed, tmp_path, monkeypatch):
    made = pipeline.Pipeline(load_experiment("smoke"), tmp_path)
    assert pipeline._report_job(made.experiment, made.results).name == made.report.name
    monkeypatch.setattr(store, "checksum", lambda path: "edited" if path.match(changed) else checksum(path))
    assert pipeline._report_job(made.experiment, made.results).name != made.report.name


def test_a_broken_picture_is_named(tmp_path: Path):
    folder = simulate(tmp_path / "results", full_grid()[:1])
    (folder / "samples" / "scene.png").write_bytes(b"cut short")
    with pytest.raises(InputError, match=r"scene\.png: not a readable picture"):
        build_report(folder, tmp_path / "report", only=["overview"])
