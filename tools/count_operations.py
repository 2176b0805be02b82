"""Count the operations of one reader's step on the stand-in for a GPU, and the waits for the device among them.

    .venv/bin/python tools/count_operations.py

Views are not counted. The stand-in has no fused attention, so PyTorch's own counts as its dozen parts.
The count does not depend on the batch, which is made small.
"""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tabulate import tabulate

from ocvqa.bench.gpu import random_examples
from ocvqa.models.config import named_reader
from ocvqa.models.fast.backends import GPU_TEXTBOOK, choose_backend
from ocvqa.models.reader import Reader
from ocvqa.models.training.batches import Sampler
from ocvqa.models.training.reader import gpu_steps, make_trainer
from ocvqa.vqa.experiment import load_experiment

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import standin


def count(preset: str, name: str, textbook: bool) -> dict[str, object]:
    experiment, device = load_experiment(preset), standin.NAME
    training = replace(experiment.training, batch_size=8)
    folder = Path(tempfile.mkdtemp())
    train = random_examples(folder, (7, 16), 4, 9, device, width=16)
    reader = Reader(named_reader(name, experiment.reader), (7, 16), 16, 3).to(device)
    backend = GPU_TEXTBOOK if textbook else choose_backend(reader, device, train)
    make = partial(make_trainer, training, backend, 0, device)
    trainer, sampler = make(folder, reader, 10**6), Sampler(train.images, 8, training.questions_per_image, 0)
    chunks = gpu_steps(trainer, make, backend, train, sampler, np.zeros(512, int)).train_in_chunks()
    next(chunks)
    standin.LOG.clear()
    before = trainer.step
    next(chunks)
    names, steps = [each for each, _ in standin.LOG], trainer.step - before
    recorded = standin.LOG[-1][1] if names[-1] == "replay" else []
    return {
        "reader": f"{preset} {name}",
        "form": backend.name,
        "launched by the host": len(names) // steps,
        "in the graph": len(recorded),
        "waits": sum(each in standin.WAITS for each in [*names, *(each for each, _ in recorded)]),
    }


if __name__ == "__main__":
    standin.install()
    torch.set_num_threads(1)
    readers = [("paper", "tf2"), ("paper", "tf5"), ("quick", "tf2")]
    print(tabulate([count(*reader, textbook) for reader in readers for textbook in (True, False)], "keys"))
