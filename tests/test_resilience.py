"""Runs that are killed, pre-empted, doubled or faulty. With --long, the same on the whole of `smoke`."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from commands import OCVQA, TINY, ocvqa, ocvqa_json, records

from ocvqa.engine.store import stored

pytestmark = pytest.mark.xdist_group("resilience")
# Runs this short resume from a checkpoint only if they save at every step.
OFTEN = ["--set", "training.save_seconds=0", "--set", "threads=1"]
SIZES = [
    pytest.param([TINY, *OFTEN, "--set", "representations=oracle,dinosaurv2"], id="tiny"),
    pytest.param(["smoke", *OFTEN], id="smoke", marks=pytest.mark.long),
]


def results_of(home):
    """Every table that does not hold a time."""
    [folder] = home.glob("experiments/*/results")
    return {name: (folder / f"{name}.csv").read_text() for name in ("results", "slots", "losses", "breakdown")}


@pytest.fixture(scope="module", params=SIZES)
def plain(request, tmp_path_factory):
    """The arguments of a run, and the home in which it ran undisturbed."""
    home = tmp_path_factory.mktemp("plain")
    ocvqa("run", *request.param, "--home", home)
    return request.param, home


def copy_features(source, home):
    """Spare a short test the pretrained encoders, which take most of its time."""
    for kind in ("import", "questions", "text", "tokens"):
        shutil.copytree(source / "artifacts" / kind, home / "artifacts" / kind)


def start(args, home):
    environment = os.environ | {"OCVQA_HOME": str(home)}  # which also marks every descendant as ours
    return subprocess.Popen(
        [OCVQA, "run", *args], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def processes_of(home):
    everything = psutil.process_iter(["environ", "cmdline"])
    return [each for each in everything if (each.info["environ"] or {}).get("OCVQA_HOME") == str(home)]


def wait_for(condition, seconds=1800):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def test_killed_and_restarted(plain, tmp_path):
    (args, reference), draw = plain, random.Random(0)
    if TINY in args:
        copy_features(reference, tmp_path)
    total = len(records(reference))
    for done in sorted(draw.sample(range(len(records(tmp_path)) + 1, total - 2), 2 if TINY in args else 20)):
        process, before = start(args, tmp_path), len(records(tmp_path))
        wait_for(lambda: len(records(tmp_path)) >= min(max(done, before + 1), total - 1))  # noqa: B023
        time.sleep(draw.uniform(0, 0.5))
        process.kill()
        assert process.wait() == -signal.SIGKILL
        wait_for(lambda: not processes_of(tmp_path), seconds=60)
    ocvqa("run", *args, "--home", tmp_path, "--workers", 1 if TINY in args else 2)
    assert results_of(tmp_path) == results_of(reference)
    assert ocvqa_json("verify", "--home", tmp_path)["faults"] == []


@pytest.mark.long
@pytest.mark.parametrize("executor", ["local", "slurm"])
def test_a_cluster_job_is_preempted_and_requeued(executor, plain, tmp_path):
    args, reference = plain
    if executor == "slurm" and "ClusterName=loopback" not in Path(os.environ.get("SLURM_CONF", os.devnull)).read_text():
        pytest.skip("runs under tools/slurm_loopback.sh")
    if TINY in args:  # each cluster job starts Python anew, so the short test submits only the last few
        shutil.copytree(reference, tmp_path, dirs_exist_ok=True)
        for artifact in stored(tmp_path):
            if artifact.name.startswith(("results/", "slot-")):
                artifact.remove()
        shutil.rmtree(tmp_path / "experiments")
    cluster = [f"executor={executor}", "max_jobs=2", "resources.cpu.cpus=1"]
    args = [*args, "--device", "cpu"]
    process = start([*args, *(word for each in cluster for word in ("--set", f"cluster.{each}"))], tmp_path)

    partial = wait_for(lambda: next(tmp_path.glob("artifacts/slot-model/*.partial"), None))
    log = tmp_path / "logs/slot-model" / f"{partial.stem}.log"
    for each in processes_of(tmp_path):
        with contextlib.suppress(psutil.Error):
            if str(log) in (file.path for file in each.open_files()):
                each.send_signal(signal.SIGUSR2)  # what SLURM sends before it pre-empts a job
    assert process.wait() == 0
    assert "Requeued job" in log.read_text()
    assert results_of(tmp_path) == results_of(reference)


@pytest.mark.long
def test_two_commands_share_the_work(tmp_path):
    args = [TINY, "--set", "representations=oracle,question-only"]
    assert [process.wait() for process in [start(args, tmp_path), start(args, tmp_path)]] == [0, 0]
    builds = [log.read_text().count("built in") for log in tmp_path.glob("logs/*/*.log")]
    assert builds == [1] * len(records(tmp_path))


@pytest.mark.parametrize("plain", SIZES[:1], indirect=True)
def test_a_failed_job_is_named_and_the_others_go_on(plain, tmp_path):
    copy_features(plain[1], tmp_path)
    diverges = ["--set", "representations=oracle,dinosaurv2", "--set", "slot_training.optimizer.rate=1e30"]
    message = ocvqa("run", TINY, *diverges, "--home", tmp_path, code=1).stderr
    assert "pretrain dinosaurv2" in message and "lower the learning rate" in message
    [state] = ocvqa_json("status", "--home", tmp_path)
    [failed] = state["jobs"]
    assert state["failed"] == 1 and failed["log"] in message and "Traceback" in Path(failed["log"]).read_text()
    assert len(list(tmp_path.glob("artifacts/reader/*/artifact.json"))) == 1
    assert "oracle" in results_of(tmp_path)["results"] and "dinosaurv2" not in results_of(tmp_path)["results"]
    assert "1 of 2 runs failed" in next(tmp_path.glob("experiments/*/report/index.html")).read_text()
