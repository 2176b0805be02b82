"""Train the small models that the pages on the method show, and store them in data/method/.

    .venv/bin/python tools/examples.py [HOME]

They are those of `quick`, in float16. It takes about 20 CPU minutes in an empty home.
"""

import shutil
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

import ocvqa
from ocvqa.api.manual_examples import EXAMPLES, SCENES
from ocvqa.core.files import write_json
from ocvqa.encoders.text import TextEncoder
from ocvqa.vqa.experiment import load_experiment

READERS = ["dinosaurv2", "dinov2+ca"]


def copy_in_float16(folder: Path, name: str, record: str) -> None:
    (EXAMPLES / name).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(folder / record, EXAMPLES / name / record)
    weights = load_file(folder / "model.safetensors")
    save_file({key: tensor.half() for key, tensor in weights.items()}, EXAMPLES / name / "model.safetensors")


def main(home: str | None = None) -> None:
    table = ocvqa.compare(settings={"representations": READERS}, home=home)
    runs = {name: ocvqa.open_results(table.attrs["results"]).run(name) for name in READERS}
    for name, run in runs.items():
        copy_in_float16(run.files.folder("reader"), name, "reader.json")
    copy_in_float16(runs["dinosaurv2"].files.folder("slots"), "slots", "model.json")

    questions = runs["dinosaurv2"].questions("cood")
    queries = questions[(questions["image"] == SCENES[0]) & ~questions["attribute"].isin(["count", "exist"])]
    queries = queries[queries["family"] == "zero_hop"]
    chosen = queries[~queries["objects"].map(tuple).duplicated()][:3]  # each about another object
    encoder = TextEncoder(load_experiment("quick").text)
    tokens = {question: torch.from_numpy(encoder([question])[0]).half() for question in chosen["question"]}
    save_file(tokens, EXAMPLES / "questions.safetensors")
    answers = dict(zip(chosen["question"], chosen["answer"], strict=True))
    write_json(EXAMPLES / "questions.json", {"version": 1, "answers": answers}, indent=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
