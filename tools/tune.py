"""Train an experiment's readers, and print their accuracy on validation data alone.

    .venv/bin/python tools/tune.py quick training.optimizer.rate=0.003 budget.steps=2400

A preset's reader recipe is chosen with this, for all representations alike. The readers are given no test set and are
not kept, so no choice can lean on an ID or COOD score. What they read is made in $OCVQA_HOME, as by `ocvqa run`.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from ocvqa.core.settings import parse_overrides
from ocvqa.data.questions.question_sets import load_questions
from ocvqa.engine.hardware import this_machine
from ocvqa.engine.jobs import Job
from ocvqa.engine.runner import run_jobs
from ocvqa.engine.worker import limit_threads
from ocvqa.vqa.experiment import load_experiment
from ocvqa.vqa.pipeline import Pipeline
from ocvqa.vqa.stages.readers import reader_job


def validation_curve(job: Job, home: Path) -> dict[int, float]:
    """The accuracy of the reader that `job` describes, at each of its checkpoints."""
    call = job.call(home)
    seen = {
        what: {name: folders for name, folders in call.arguments[what].items() if name in ("train", "val")}
        for what in ("questions", "tokens")
    }
    with tempfile.TemporaryDirectory() as out:
        call.function(Path(out), device="cpu", **call.arguments | seen)
        given = np.take(call.arguments["answers"], np.load(Path(out) / "predictions" / "val.npy"))
    right = given == load_questions(seen["questions"]["val"], ["answer"])["answer"].to_numpy()
    return dict(zip(call.arguments["checkpoints"], (100 * right.mean(1)).tolist(), strict=True))


def main() -> None:
    home, machine = Path(os.environ.get("OCVQA_HOME", "ocvqa-runs")), this_machine("cpu")
    runs = Pipeline(load_experiment(sys.argv[1], parse_overrides(sys.argv[2:]))).runs
    run_jobs(None, [need for run in runs for need in reader_job(run).inputs], home, machine=machine)
    limit_threads(machine.threads)
    for run in runs:
        start = time.process_time()
        points = "  ".join(f"{step}: {score:.1f}" for step, score in validation_curve(reader_job(run), home).items())
        print(f"{run.label}, {time.process_time() - start:.0f} CPU s\n  {points}", flush=True)


if __name__ == "__main__":
    main()
