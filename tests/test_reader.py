"""A reader's run that is killed outright, and started again in a new process, ends with the same bytes."""

import signal
import subprocess
import sys

import numpy as np
import pandas as pd

from ocvqa.data.token_store import write_text, write_tokens

# The paper's heads of two numbers and its dropout. The process kills itself as it reads its nth batch.
RUN = """
import itertools, signal, sys
from pathlib import Path
from ocvqa.models.config import ReaderConfig
from ocvqa.models.training.batches import Examples, Inputs
from ocvqa.models.config import ReaderTraining
from ocvqa.models.training.reader import train_reader

data, out, fatal = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
read, reads = Examples.batch, itertools.count(1)
Examples.batch = lambda *given: signal.raise_signal(signal.SIGKILL) if next(reads) == fatal else read(*given)
inputs = Inputs(data, [data / "images"])
config, training = ReaderConfig(width=16, heads=8), ReaderTraining(batch_size=8)
train_reader(out, config, training, None, {"train": inputs, "id": inputs}, data, ["yes", "no"], [3, 9], 6, 0, "cpu")
"""


def test_killed_run_resumes_to_the_same_files(tmp_path):
    rng, strings = np.random.default_rng(0), ["Any cube?", "Is there a cone?"]
    write_text(tmp_path, strings, [rng.normal(size=(3, 4)), rng.normal(size=(5, 4))])
    write_tokens(tmp_path / "images", rng.normal(size=(6, 9, 4)))
    table = {"image": np.arange(6).repeat(2), "question": strings * 6, "answer": rng.choice(["yes", "no"], 12)}
    pd.DataFrame(table).to_parquet(tmp_path / "questions.parquet")

    def run(name, fatal):
        out = tmp_path / name
        code = subprocess.run([sys.executable, "-c", RUN, tmp_path, out, str(fatal)], timeout=300).returncode
        return code, {path.relative_to(out).as_posix(): path.read_bytes() for path in out.rglob("*") if path.is_file()}

    code, left = run("killed", fatal=8)
    assert code == -signal.SIGKILL and "resume.safetensors" in left
    code, straight = run("straight", fatal=0)
    assert code == 0 and "predictions/id.npy" in straight
    assert run("killed", fatal=11) == (0, straight)  # starting over would take 12 batches
