"""Every stage's device code, on a stand-in for a GPU (standin.py), where a forgotten transfer fails."""

import contextlib
import io
import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial, wraps

import numpy as np
import pandas as pd
import pytest
import standin
import torch
from commands import PROCESSES, ROOT

from ocvqa.bench import gpu
from ocvqa.core.errors import InputError
from ocvqa.encoders.sources.user_code import register_object
from ocvqa.engine import hardware
from ocvqa.engine.hardware import Accelerator
from ocvqa.engine.jobs import walk
from ocvqa.engine.runner import jobs_to_interleave
from ocvqa.engine.worker import attempt_interleaved
from ocvqa.models.fast.backends import choose_backend
from ocvqa.models.fast.cuda import reader as operators
from ocvqa.models.reader import Reader
from ocvqa.models.training.batches import Inputs, Sampler
from ocvqa.models.training.reader import gpu_steps, make_trainer, train_reader
from ocvqa.vqa.experiment import load_experiment
from ocvqa.vqa.pipeline import Pipeline, _placement
from ocvqa.vqa.stages.readers import TRAIN

DEVICE = standin.NAME


def _on_standin(name, folder):
    standin.install()
    globals()[name].__wrapped__(folder)


def on_standin(test):
    @wraps(test)
    def in_own_process(tmp_path):
        with ProcessPoolExecutor(1, PROCESSES) as executor:
            executor.submit(_on_standin, test.__name__, tmp_path).result()

    return in_own_process


def tiny(**changes):
    """The release's tiny experiment on imported images, with the paper's heads of two numbers."""
    settings = {"worlds": [], "datasets": [str(ROOT / "data/examples/toy-photos")], "only": [], "reader": {"heads": 4}}
    return load_experiment(ROOT / "tests/release/tiny.toml", settings | changes)


@on_standin
def test_every_stage_runs_on_the_device_and_agrees_with_the_cpu(tmp_path):
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device=DEVICE) + torch.ones(2)
    layer = torch.nn.Conv2d(3, 8, 14, 14)
    closure = register_object(lambda images: layer(images - torch.full((3, 1, 1), 0.5)), "closure")
    experiment = tiny(
        encoders={"own": {"source": closure, "size": 42}},
        representations=["question-only", "small", "own+slots", "own+ca", "own+sa"],
        reader={"heads": 4, "dropout": 0, "attention_dropout": 0, "coordinates": True},
        training={"muon": True, "optimizer": {"average": 0.5, "clip": 1}},
        slot_training={"steps": 8, "decoded_patches": 4},
    )
    jobs, used = walk([Pipeline(experiment).results]), set()
    for device, job in ((device, job) for device in ("cpu", DEVICE) for job in jobs):
        standin.LOG.clear()
        job.call(tmp_path / device).build(device if job.stage.uses_device else "cpu")
        used |= {job.kind} if standin.LOG else set()
        if device == DEVICE and job.kind in ("reader", "slot-model"):
            assert [name for name, _ in standin.LOG].count("replay") > 4, job.label  # beyond those of the trial
    assert used == {"tokens", "text", "slot-model", "slot-tokens", "reader", "control"}
    for job in (job for job in jobs if job.kind in ("tokens", "text", "slot-model", "reader")):
        ours, plain = (job.at(tmp_path / device).path for device in (DEVICE, "cpu"))
        read = (
            (lambda at: np.load(at / "tokens.npy"))
            if job.kind in ("tokens", "text")
            else (lambda at: pd.read_csv(at / "loss.csv"))
        )
        np.testing.assert_allclose(read(ours), read(plain), rtol=0.02, atol=2e-3, err_msg=job.label)


def reader_steps(folder, experiment, steps=20):
    training, examples = experiment.training, gpu.random_examples(folder, (5, 6), 4, 9, DEVICE, width=7)
    reader = Reader(experiment.reader, (5, 6), 7, 3).to(DEVICE)
    sampler, backend = Sampler(examples.images, training.batch_size, 1, 0), choose_backend(reader, DEVICE, examples)
    make = partial(make_trainer, training, backend, 0, DEVICE)
    return gpu_steps(make(folder, reader, steps), make, backend, examples, sampler, np.arange(512) % 3)


@on_standin
def test_a_step_is_one_replay_and_waits_for_nothing(tmp_path):
    for torch.standin.free in (2**40, 0):  # tokens that stay on the device, and tokens that are sent
        running = reader_steps(tmp_path, tiny(), steps=10**6).train_in_chunks()
        next(running)
        standin.LOG.clear()
        next(running)
        names = [name for name, _ in standin.LOG]
        assert names.count("replay") == 8 and len(names) <= 8 * 16 and not set(names) & set(standin.WAITS)
        assert {"attend", "attend_backward", "dropout"} <= {name for name, _ in standin.LOG[-1][1]}


def train(data, out):
    experiment, inputs = tiny(), Inputs(data, [data / "images"])
    recipe = {
        "config": experiment.reader,
        "training": experiment.training,
        "resizer": None,
        "sets": {"train": inputs, "id": inputs},
    }
    train_reader(
        out, **recipe, text=data, answers=["yes", "no"], checkpoints=[9], train_images=64, seed=0, device=DEVICE
    )
    return json.loads((out / "reader.json").read_text())["form"]


@on_standin
def test_a_wrong_kernel_leaves_the_training_to_the_textbook(tmp_path):
    gpu.random_examples(tmp_path, (5, 6), 4, 9, "cpu", width=7)
    assert train(tmp_path, tmp_path / "right") == "fixed_logits"
    right = operators.attend
    operators.attend = lambda packed, *rest: right(packed * (1 if packed.is_cpu else 1.05), *rest)
    with contextlib.redirect_stderr(io.StringIO()) as messages:
        assert train(tmp_path, tmp_path / "wrong") == "textbook_logits"
    assert "fails its check on this device (attention's outputs are off" in messages.getvalue()


@on_standin
def test_readers_that_take_turns_end_as_they_would_alone(tmp_path):
    jobs = walk(
        [
            Pipeline(
                tiny(representations=["question-only", "oracle"], budget={"steps": 10, "every": 10, "first": 10})
            ).results
        ]
    )
    first, *others = readers = [job for job in jobs if job.stage is TRAIN]
    assert jobs_to_interleave(first, jobs, tmp_path) == []  # their inputs are not made yet
    for job in walk(need for each in readers for need in each.needs):
        job.call(tmp_path).build()
    assert jobs_to_interleave(first, jobs, tmp_path) == others
    attempt_interleaved([job.call(tmp_path) for job in readers], TRAIN.together.generator, DEVICE, 1)
    for job in readers:
        together = (job.at(tmp_path).path / "model.safetensors").read_bytes()
        job.at(tmp_path).remove()
        job.call(tmp_path).build(DEVICE)
        assert (job.at(tmp_path).path / "model.safetensors").read_bytes() == together


@on_standin
def test_each_kind_of_benchmark_runs(tmp_path):
    bench = gpu.Bench(DEVICE, tmp_path, seconds=0, compile_until=0)
    rows = [gpu.bench_reader(bench, tiny(), "tf2", (5, 6), (4, 9), together=2), gpu.bench_slots(bench, tiny(), (9, 8))]
    rows.append(gpu.bench_encoder(bench, images=1, layers=1))
    assert all(row["check"] == "passed" and row["ratio"] > 0 and min(row["work"].values()) > 0 for row in rows)


def test_a_gpu_is_used_only_if_a_kernel_runs_on_it(monkeypatch, capsys):
    cards = [Accelerator("cuda", "0", "Tesla V100", "no kernel image is available"), Accelerator("cuda", "3", "A100")]
    monkeypatch.setattr(hardware, "accelerators", lambda: cards)
    assert (
        hardware.this_machine().gpus == ("3",) and "V100 (0) cannot be used: no kernel image" in capsys.readouterr().err
    )
    assert _placement(tiny(render_device="cpu"), None, "auto")[0].on_cpu == {"images"}
    assert {"images", "reader"} & _placement(tiny(render_device="cuda"), None, "cpu")[0].on_cpu == {"reader"}
    cards.pop()
    assert hardware.this_machine().gpus == ()
    with pytest.raises(InputError, match="no kernel image"):
        hardware.this_machine("cuda")
