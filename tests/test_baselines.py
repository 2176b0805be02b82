"""With stored baselines, `compare` trains only the user's readers, and reports on all of them together."""

import html
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from commands import TINY
from torch import nn

import ocvqa
from ocvqa.api.compare import _with_encoders
from ocvqa.core.files import DATA, read_json
from ocvqa.encoders.sources.user_code import releasing_user_code
from ocvqa.report.results import load_results
from ocvqa.report.score_grid import Grid
from ocvqa.vqa.experiment import load_experiment
from ocvqa.vqa.pipeline import Pipeline
from ocvqa.vqa.stages.readers import reader_job, reader_plan, token_jobs
from ocvqa.vqa.stages.results import description

ABLATIONS = [path for path in sorted(DATA.glob("ablations/**/*.toml")) if path.with_suffix("").exists()]


def quarters(images):
    """Four slots: the mean colours of the image's quarters."""
    masks = torch.eye(4).reshape(1, 4, 2, 2).repeat_interleave(8, 2).repeat_interleave(8, 3)
    slots = nn.functional.adaptive_avg_pool2d(images, 2).flatten(2).mT
    return {"slots": slots @ torch.eye(3).repeat(1, 2), "masks": masks.expand(len(images), -1, -1, -1)}


@pytest.fixture(scope="module")
def beside_smoke(smoke, home):
    names = ["question-only", "dinov2", "dinosaurv2", "dinov2+true-masks"]  # smoke lacks the last
    settings = {"worlds": "clevrtex", "datasets": [], "representations": names}
    settings["baselines"] = Path(smoke["results"]).parent
    variants = ["dense", "masks-on-dinov2"]
    table = ocvqa.compare({"<mine>": quarters}, TINY, variants=variants, settings=settings, home=home, workers=1)
    return ocvqa.open_results(table.attrs["results"])


@pytest.mark.xdist_group("smoke")
def test_stored_runs_are_shown_as_they_are_and_the_rest_are_trained(beside_smoke, smoke):
    trained = {run.columns["representation"] for run in beside_smoke.runs()}
    assert trained == {"dinov2+true-masks", "<mine>", "<mine>+masks-on-dinov2"}
    wanted = "world == 'clevrtex' and representation in ['question-only', 'dinov2', 'dinosaurv2']"
    stored = ocvqa.open_results(smoke["results"])["results"].query(wanted)
    assert beside_smoke["results"].query(wanted).to_csv(index=False) == stored.to_csv(index=False)
    about = read_json(beside_smoke.path.with_name("experiment.json"))
    assert "“smoke”: Question-only, DINOv2, DINOSAURv2." in about["note"] and about["note"].count("smoke test") == 1
    assert {sample["world"] for sample in about["samples"]} == {"clevrtex"} and "/" not in str(
        about["config"]["parts"][0]["baselines"]
    )
    assert len(beside_smoke.difference("<mine>", "dinov2").query("measure == 'cood'")) == 1
    with pytest.raises(ocvqa.InputError, match="'dinov2' was taken from stored baselines"):
        beside_smoke.run("dinov2")


@pytest.mark.xdist_group("smoke")
def test_a_slot_models_row_of_table_1_is_its_difference_from_dinov2(beside_smoke):
    cood = beside_smoke.summary().set_index("representation")["cood"]
    table = beside_smoke.table("table-1", representations="<mine>").set_index("Model")["CLEVRTex-style, hard"]
    assert table.to_dict() == pytest.approx(
        {"DINOv2": cood["dinov2"], "<mine>": cood["<mine>"] - cood["dinov2"]}, abs=1e-3
    )


@pytest.mark.xdist_group("smoke")
def test_the_diagnosis_separates_grouping_from_content(beside_smoke):
    page = html.unescape(beside_smoke.diagnose("<mine>"))
    assert "&lt;mine&gt; beside DINOSAURv2" in page and "<mine>" not in page
    assert "s masks on DINOv2" in page and "in its vectors" in page and "true objects" in page
    costs = beside_smoke["costs"].set_index("representation")
    assert costs.loc["<mine>+masks-on-dinov2", "width"] == 386
    assert costs.loc["<mine>+masks-on-dinov2", "encoder_flops"] == costs.loc[["<mine>", "dinov2"], "encoder_flops"].sum(
        skipna=False
    )


@pytest.mark.xdist_group("smoke")
def test_the_masks_are_laid_on_the_builtin_dinov2s_tokens(beside_smoke):
    under_masks, true = (beside_smoke.run(name) for name in ("<mine>+masks-on-dinov2", "dinov2+true-masks"))
    sources = [read_json(run.files.folder("tokens", "cood") / "artifact.json")["config"] for run in (under_masks, true)]
    assert sources[0]["token_shard"] == sources[1]["token_shard"]
    assert under_masks.tokens()[0][:, -2:].tolist() == [[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]]


def test_an_encoder_without_masks_is_told_so():
    with pytest.raises(ocvqa.InputError, match="returns no masks"):
        Pipeline(load_experiment("quick", {"representations": "dinov2+masks-on-dinov2"}))


def planned(shape, **settings):
    """`benchmark`'s run of a user's model with tokens of this `shape`, on one dataset."""
    model = {"source": lambda images: images.flatten(1)[:, : shape[0], None].expand(-1, *shape)}
    with releasing_user_code():
        experiment = _with_encoders("benchmark", {"splits": "hard", "seeds": 0, **settings}, {"Mine": model}, ["dense"])
        [run] = Pipeline(experiment).runs
        return reader_plan(run).checkpoints, description([run])["slot_models"]


@pytest.mark.parametrize("shape", [(7, 34), (32, 770)])
def test_a_slot_model_of_any_size_gets_the_baselines_steps(shape):
    steps, slot_models = planned(shape)
    assert {2160, 2758} < set(steps) and steps[-1] == 5516  # the first two decide convergence
    assert slot_models == ["Mine"]


@pytest.mark.parametrize("shape", [(33, 64), (257, 384), (1369, 768)])
def test_a_dense_encoder_of_any_size_gets_dinov2s_steps(shape):
    steps, slot_models = planned(shape)
    assert {5760, 8640} < set(steps) and steps[-1] == 11520 and not slot_models


def test_a_users_model_may_train_for_longer_beside_the_same_baselines():
    assert planned((7, 34), budget_for={"Mine": {"own_steps": 9000}})[0][-1] == 9000


@pytest.mark.parametrize("source", ["benchmark", *ABLATIONS], ids=lambda source: Path(source).stem)
def test_shipped_results_are_those_that_their_experiment_would_train(source):
    """This fails when the data, a question template or a recipe changes. The results must then be made again."""
    folder = DATA / "results/benchmark" if source == "benchmark" else source.with_suffix("")
    shipped, jobs = ocvqa.open_results(folder), read_json(folder / "parts.json")
    ran = set(shipped["results"][["split", "representation", "seed"]].itertuples(index=False, name=None))
    runs = Pipeline(replace(load_experiment(source), baselines="")).runs
    assert ran == {(r.dataset.split, r.representation.name, r.seed) for r in runs if reader_job(r).name in jobs}


def test_every_baseline_is_shipped_with_three_converged_seeds():
    runs = Pipeline(replace(load_experiment("benchmark"), baselines="")).runs
    shipped = Grid(load_results(DATA / "results/benchmark")).runs
    assert len(shipped) == len(runs) == 54 and shipped["converged"].all()
    assert not Pipeline(load_experiment("benchmark")).runs
    assert len({token_jobs(run, "cood")[0].name for run in runs if run.representation.name == "dinov2"}) == 1
