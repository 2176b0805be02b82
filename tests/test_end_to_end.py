"""The smoke preset through the command line, and a grid of every representation and study on top of it."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from commands import ROOT, TINY, ocvqa, ocvqa_json, records

from ocvqa.core.files import DATA, read_toml

pytestmark = pytest.mark.xdist_group("smoke")


def test_smoke_covers_every_kind_of_data(smoke):
    results = pd.read_csv(smoke["results"])
    worlds = {"clevrtex", "superclevr", "movic", "toys", "toy-photos"}
    for test_set in ("id", "cood", "id-shuffled", "cood-shuffled"):
        rows = results[results["test_set"] == test_set]
        assert set(rows["world"]) == worlds
        assert (rows.groupby("world")["representation"].nunique() == 4).all()
    assert "movic" in set(results.loc[results["test_set"] == "cood-background", "world"])
    assert results["accuracy"].between(0, 100).all()
    slots = pd.read_csv(Path(smoke["results"]).with_name("slots.csv"))
    assert set(slots["world"]) == worlds and slots[["fg_ari", "mbo"]].notna().all(axis=None)
    assert "accuracies mean nothing" in Path(smoke["report"]).read_text()


def test_smoke_tells_questions_apart(smoke):
    results = pd.read_csv(smoke["results"]).query("step == step.max() and test_set == 'cood'")
    parts = pd.read_csv(Path(smoke["results"]).with_name("breakdown.csv")).query("test_set == 'cood'")
    asked = results.groupby("world")["n"].max()
    kinds = parts.query("by == 'kind' and representation == 'oracle'").groupby("world")["n"].sum()
    assert kinds.to_dict() == asked.to_dict()
    whole = parts.query("value == 'whole-object'").groupby("world")["n"].max()
    assert len(whole) == len(asked) and (whole < asked).all()
    assert set(parts.query("value == 'no-lookalike'")["world"]) <= {"superclevr"}


def test_another_image_changes_nothing_for_question_only(smoke):
    rows = pd.read_csv(smoke["results"]).query("representation == 'question-only'")
    last = rows[rows["step"] == rows["step"].max()].pivot(index="world", columns="test_set", values="accuracy")
    assert last["cood-shuffled"].equals(last["cood"].rename("cood-shuffled"))


def test_second_call_makes_nothing(smoke, home):
    before, report = records(home), Path(smoke["report"]).stat().st_mtime_ns
    assert ocvqa_json("run", "smoke", "--home", home) == smoke
    assert records(home) == before and Path(smoke["report"]).stat().st_mtime_ns == report
    [state] = [row for row in ocvqa_json("status", "--home", home) if row["experiment"] == "smoke"]
    assert state["done"] > 100 and state["running"] == state["failed"] == state["waiting"] == 0


def test_a_leak_in_stored_scenes_stops_the_run(smoke, home, tmp_path):
    copy = Path(shutil.copytree(home, tmp_path / "home"))
    run = json.loads((copy / "experiments/smoke/manifest.json").read_text())["runs"][0]
    train, cood = (copy / "artifacts" / run["artifacts"]["images"][name][0] for name in ("train", "cood"))
    stored = json.loads((train / "scenes.json").read_text())
    stored["scenes"][2]["objects"][0] = json.loads((cood / "scenes.json").read_text())["scenes"][0]["objects"][0]
    (train / "scenes.json").write_text(json.dumps(stored))
    assert "scenes.json" in ocvqa("verify", "--home", copy, code=1).stdout

    record = json.loads((train / "artifact.json").read_text())  # hide the edit, to reach the check for leaks
    record["files"]["scenes.json"]["bytes"] = (train / "scenes.json").stat().st_size
    (train / "artifact.json").write_text(json.dumps(record))
    assert "is held out for the COOD test" in ocvqa("run", "smoke", "--home", copy, code=2).stderr


def test_clean_removes_only_what_is_unused(smoke, home, tmp_path):
    copy = Path(shutil.copytree(home, tmp_path / "home"))
    stray = Path(shutil.copytree(next(copy.glob("artifacts/audit/*")), copy / "artifacts/audit/0123"))
    assert ocvqa_json("clean", "--home", copy)["unused"] == [str(stray)] and stray.exists()
    assert ocvqa_json("clean", "--yes", "--home", copy)["removed"] and not stray.exists()
    assert ocvqa_json("verify", "--home", copy) == {"artifacts": len(records(home)), "faults": [], "dependants": 0}


@pytest.mark.long
def test_each_seed_draws_its_own_held_out_set(smoke, home):
    chosen = ["--set", "seeds=[0,1]", "--set", "worlds=clevrtex", "--set", "datasets=[]"]
    path = Path(ocvqa_json("run", "smoke", *chosen, "--home", home)["results"])
    assert set(pd.read_csv(path)[["seed", "data"]].itertuples(index=False)) == {(0, "draw-0"), (1, "draw-1")}
    draws = json.loads(path.with_name("experiment.json").read_text())["worlds"]["clevrtex"]["draws"]
    assert draws["0"]["cood"] != draws["1"]["cood"]


@pytest.mark.long
def test_every_variant_trains(smoke, home):
    variants = ["ca", "kmeans7", "kmeans128", "ca-pretrained", "sa", "slot-masks", "true-masks", "global"]
    names = ["dinosaurv2+ca", *(f"dinov2+{variant}" for variant in variants)]
    chosen = ["--set", f"representations={','.join(names)}"]
    results = pd.read_csv(ocvqa_json("run", TINY, *chosen, "--home", home)["results"])
    assert set(results["representation"]) == set(names) and results["accuracy"].between(0, 100).all()


@pytest.mark.long
def test_a_grid_of_every_study_yields_every_table_and_figure(smoke, home):
    paper, grid = read_toml(DATA / "presets/paper.toml"), ROOT / "tests/grid.toml"
    assert read_toml(grid)["studies"].keys() >= paper["studies"].keys()
    paths = ocvqa_json("run", grid, "--home", home)
    results, report = pd.read_csv(paths["results"]), Path(paths["report"]).parent
    assert set(results["representation"]) == {*paper["representations"], "dinov2+ca-pretrained", "dinov2+sa"}
    assert set(results["reader"]) == {"tf2", *paper["studies"]["readers"]["readers"]}
    for kind, count, suffixes in [("table", 14, ["csv", "md", "tex"]), ("figure", 17, ["pdf", "png"])]:
        for number in range(1, count + 1):
            for suffix in suffixes:
                assert next(report.rglob(f"{kind}-{number}.{suffix}")).stat().st_size
