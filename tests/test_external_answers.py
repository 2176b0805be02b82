"""Exporting a dataset, scoring the answers of an external model, and its error analysis, through the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import ocvqa, ocvqa_json
from release import pin

from ocvqa import open_results
from ocvqa.data.questions.question_sets import load_questions
from ocvqa.data.worlds.image_sets import ImageSet
from ocvqa.engine.jobs import walk
from ocvqa.report.results import load_results
from ocvqa.report.score_grid import Grid
from ocvqa.vqa.experiment import load_experiment
from ocvqa.vqa.report.catalogue import ITEMS
from ocvqa.vqa.stages.data import datasets_of

WORLD = ["--world", "superclevr"]


def plotted(plot):
    return [line.get_xydata().tolist() for axes in plot.figure.axes for line in axes.lines]


@pytest.mark.xdist_group("smoke")
def test_our_own_predictions_score_as_our_own_run(smoke, home, tmp_path):
    ours = open_results("smoke", home)
    run = ours.run("dinov2", world="superclevr")
    answers = pd.concat(map(run.predictions, ["val", "id", "cood"]))
    answers = pd.DataFrame(
        {"question_id": answers["question_id"], "answer": answers["prediction"].str.capitalize() + "."}
    )
    answers.sample(frac=1, random_state=0).to_csv(file := tmp_path / "<b>again.csv", index=False)
    output = ocvqa_json("score", "smoke", file, *WORLD, "--home", home)
    both = open_results(output["results"])
    assert [(row["test_set"], row["outside_vocabulary"]) for row in output["scores"]] == [
        ("val", 0),
        ("id", 0),
        ("cood", 0),
    ]

    for name in ("results", "images", "breakdown", "mistakes", "leans"):
        table = both[name].query("world == 'superclevr' and test_set in ['val', 'id', 'cood']")
        table = (
            table[table["step"] == table.groupby("representation")["step"].transform("max")]
            if "step" in table
            else table
        )
        columns = table.columns.difference(["representation", "reader", "step", "flops", "flops_attention"])
        first, second = (
            table.loc[table["representation"] == each, columns].to_csv(index=False) for each in ("dinov2", "<b>again")
        )
        assert first == second and (first.count("\n") > 1 or name == "leans"), name
    gaps = both.difference("<b>again", "dinov2").set_index("measure").loc[["id", "cood"]]
    assert gaps[["difference", "ci_low", "ci_high"]].abs().max(axis=None) < 1e-6
    assert both.run("<b>again").diagnose().mistakes.equals(run.diagnose().mistakes)
    page = Path(output["report"]).with_name("diagnosis.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;again" in page and "<b>again" not in page and "but it said" in page

    # The experiment's figures were copied, and drawing them from the merged results would show nothing more.
    copied, original = Path(output["report"]).parent, Path(smoke["report"]).parent
    merged, before = (Grid(load_results(source)) for source in (output["results"], smoke["results"]))
    for item in (ITEMS[key] for key in ("figure-2", "figure-9", "figure-compute", "figure-validation")):
        assert (copied / item.files["PNG"]).read_bytes() == (original / item.files["PNG"]).read_bytes()
        assert plotted(item.draw(merged)) == plotted(item.draw(before)), item.key

    lost = answers["question_id"].iloc[3]
    for rows, cause in [
        (answers.query("question_id != @lost"), f"{lost} has no answer"),
        (pd.concat([answers, answers[3:4].assign(answer="another")]), f"{lost} is answered twice"),
    ]:
        rows.to_json(file := tmp_path / "spoiled.jsonl", orient="records", lines=True)
        assert cause in ocvqa("score", "smoke", file, *WORLD, "--home", home, code=2).stderr
    assert (
        "another experiment, world" in ocvqa("score", "smoke", file, "--world", "movic", "--home", home, code=2).stderr
    )


@pytest.fixture
def tiny(tmp_path):
    """A home in which the model `answers` has a score on the COOD set, its `score` command, and the ID questions."""
    pin.unpack(pin.HERE / "8169327", tmp_path)
    questions = open_results("tiny", tmp_path / "home").run("oracle", world="toy-photos").questions("id")
    where = ["--world", "toy-photos", "--name", "answers", "--home", tmp_path / "home"]
    return ["score", tmp_path / "tiny.toml", tmp_path / "id.csv", *where], questions


def test_the_truth_and_class_indices_are_not_graded(tiny, tmp_path):
    command, questions = tiny
    truth = questions[["question_id", "question", "answer"]]
    for table, cause in [
        (truth.assign(prediction="yes"), "'answer', 'prediction', and one may be the truth"),
        (truth.assign(llava="yes"), "may be the truth. It also has 'llava'"),
        (questions, "may be the truth. It also has 'family'"),
        (truth.replace({"yes": "1", "no": "0"}), "Write yes and no"),
    ]:
        table.to_csv(tmp_path / "id.csv", index=False)
        assert cause in ocvqa(*command, code=2).stderr


def test_a_language_models_answers_to_a_second_set(tiny, tmp_path):
    command, questions = tiny
    before = pin.outside_results(tmp_path).run("answers").predictions("cood")
    table = questions.assign(llava="Answer: it is " + questions["answer"] + ".</s>")
    table.loc[:1, "llava"] = "<b>Hard to say."
    pd.concat([table, table[-2:]]).to_csv(tmp_path / "id.csv", index=False)
    output = ocvqa_json(*command, "--column", "llava")

    [score] = output["scores"]
    assert (score["test_set"], score["n"], score["outside_vocabulary"]) == ("id", len(table), 2)
    assert score["accuracy"] == pytest.approx(100 * (1 - 2 / len(table)), abs=0.01)
    first = {"said": "<b>Hard to say.", "count": 2, **table.loc[0, ["question_id", "question"]]}
    assert first in output["unread"] and "'<b>Hard to say.' (2)" in output["notes"][0]
    page = Path(output["report"]).read_text(encoding="utf-8")
    assert "&lt;b&gt;Hard to say." in page and "<b>Hard" not in page

    ocvqa("clean", "--yes", "--home", tmp_path / "home")
    results = open_results(output["results"])
    assert set(results["results"].query("representation == 'answers'")["test_set"]) == {"id", "cood"}
    assert results.run("answers").predictions("cood").equals(before)
    assert "Kept the earlier answers of answers to the cood set" in output["notes"][1]


@pytest.mark.xdist_group("smoke")
def test_an_export_imports_again_and_loads_as_an_imagefolder(smoke, home, tmp_path):
    import datasets

    assert "--world" in ocvqa("export", "smoke", "--out", tmp_path, "--home", home, code=2).stderr
    output = ocvqa_json("export", "smoke", *WORLD, "--out", out := tmp_path / "mes données", "--home", home)
    ids = [
        each["question_id"]
        for path in out.glob("*/questions.json")
        for each in json.loads(path.read_text(encoding="utf-8"))["questions"]
    ]
    assert len(set(ids)) == len(ids) == sum(counts["questions"] for counts in output["sets"].values())
    assert "other data" in ocvqa("export", "smoke", "--world", "movic", "--out", out, "--home", home, code=2).stderr

    [again] = datasets_of(load_experiment("smoke", {"worlds": [], "datasets": [str(out)]}))
    for job in walk([again.audit]):
        job.call(tmp_path).build()
    run = open_results("smoke", home).run("oracle", world="superclevr")
    for name, job in again.questions.items():
        columns = ["image", "question", "answer", "family", "template", "attribute"]
        assert load_questions(job.at(tmp_path).path, columns).equals(run.questions(name)[columns])

    rows = datasets.load_dataset(
        "imagefolder", data_dir=str(out / "cood"), split="train", cache_dir=str(tmp_path / "hf")
    )
    assert list(rows["question_id"]) == list(run.questions()["question_id"])
    assert (np.asarray(rows[0]["mask"]) == run.scene(0).mask).all() and rows[0]["image"].size == (128, 128)


@pytest.mark.long
def test_the_diagnosis_names_the_two_materials_that_the_tokens_confuse(tmp_path):
    """`quick`'s reader, on the oracle's tokens with one code for both materials."""
    from ocvqa.encoders.oracle import encode_oracle

    [dataset], arrays = datasets_of(load_experiment("quick")), {}
    vocabulary, pair = dataset.vocabulary, {"rusty metal", "blue denim"}
    values = [name for attribute in vocabulary.attributes for name in attribute.names]
    first, second = (4 + values.index(name) for name in pair)
    for job in (job for jobs in dataset.images.values() for job in jobs):
        job.call(tmp_path).build()
        encode_oracle(tmp_path / "oracle", vocabulary, dataset.max_objects, job.at(tmp_path).path)
        tokens = np.load(tmp_path / "oracle/tokens.npy")
        tokens[..., first] = tokens[..., second] = tokens[..., first] + tokens[..., second]
        arrays |= zip(
            (scene["image_filename"] for scene in ImageSet([job.at(tmp_path).path]).scenes), tokens, strict=True
        )
    np.savez(tmp_path / "blurred.npz", **arrays)
    chosen = [
        "representations=mine",
        f"encoders.mine={tmp_path / 'blurred.npz'}",
        "budget.steps=600",
        "budget.every=300",
    ]
    output = ocvqa_json("run", "quick", *(part for each in chosen for part in ("--set", each)), "--home", tmp_path)
    worst = open_results(output["results"]).run("mine").diagnose().mistakes
    assert set(worst["truth"][:2]) == set(worst["said"][:2]) == pair, worst[:5]
    reported = pd.read_csv(Path(output["report"]).parent / "diagnosis/table-mistakes.csv").query(
        "Attribute == 'material'"
    )
    assert set(reported["True value"]) == set(reported["Taken for"]) == pair
