"""Time this checkout against the release 8169327: CPU seconds with child processes, their ratio, and peak memory.

    .venv/bin/python tools/against_release.py HOME [--only ROW ...] [--rounds N] [--json]

HOME must hold `ocvqa run quick`, made by this checkout. It should hold the two probes as well, or each side makes them
first. Each side works in a scratch copy of HOME, on one thread, and is run once untimed; then the two take turns.
The memory is that of the largest process. The row `reader` takes ten minutes a round. It needs Linux,
and for the release's reports `pip install seaborn`.
"""

import argparse
import compileall
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from ocvqa.engine.hardware import describe_hardware

ROOT, RELEASE = Path(__file__).resolve().parents[1], "8169327"

ENCODING = """
import json, time
from unittest.mock import patch
from ocvqa.bench.suite import bench_encoding

with patch("time.perf_counter", time.process_time):
    print(json.dumps(bench_encoding()))
"""
GUESSES = """
import sys, ocvqa, pandas as pd

table = pd.concat(ocvqa.open_dataset("quick", name).questions[["question_id", "answer"]] for name in ("id", "cood"))
table.assign(answer=table["answer"].sample(frac=1, random_state=0).to_numpy()).to_csv(sys.argv[1], index=False)
"""
READER = """
import sys, tempfile
from dataclasses import replace
from pathlib import Path
from ocvqa.engine.store import default_home
from ocvqa.{package}.experiment import load_experiment
from ocvqa.{package}.pipeline import Pipeline
from ocvqa.{package}.stages.readers import reader_job

[run] = [run for run in Pipeline(load_experiment("quick")).runs if run.representation.name == "dinosaurv2"]
call = reader_job(run).call(default_home())
if sys.argv[1] == "0":  # the untimed round only compiles the kernels
    call = replace(call, arguments=call.arguments | dict(checkpoints=[2]))
with tempfile.TemporaryDirectory(dir=default_home()) as folder:
    replace(call, artifact=replace(call.artifact, home=Path(folder))).build("cpu", 1)
"""
COMMANDS = {
    "score": "score quick guesses.csv --name guesses-{round}",
    "probe-resnet18": "probe timm/resnet18.a1_in1k",
    "probe-dinov2": "probe dinov2 --world clevrtex",
    "leaderboard": "leaderboard",
    "leaderboard-new-home": "leaderboard --home {home}-{round}",
}
ROWS = ["encoding", "reader", *COMMANDS]
HEADERS = ["work", "release, CPU s", "now, CPU s", "ratio", "release, MB", "now, MB"]


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


class Side(NamedTuple):
    checkout: Path
    home: Path
    entry_point: str  # the module whose `main` is the `ocvqa` program
    package: str  # that holds the VQA pipeline

    def python(self, code: str, *arguments: str) -> Usage:
        changes = {"PYTHONPATH": str(self.checkout), "OCVQA_HOME": str(self.home), "OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-P", "-c", code, *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=self.home.parent, env=os.environ | changes) as child:
            output = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"{self.checkout}: failed with the arguments {arguments}")
        return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)

    def run(self, row: str, number: int) -> Usage:
        if row == "reader":
            return self.python(READER.format(package=self.package), str(number))
        arguments = COMMANDS[row].format(round=number, home=self.home.name).split()
        return self.python(f"from ocvqa.{self.entry_point} import main; raise SystemExit(main())", *arguments)


def prepare_sides(home: Path, scratch: Path) -> list[Side]:
    """The release and this checkout, each compiled to bytecode as an installed package is, with a copy of `home`."""
    release = Side(scratch / "release", scratch / "release-home", "cli", "experiments")
    ours = Side(ROOT, scratch / "our-home", "launch", "vqa")
    subprocess.run(["git", "archive", f"--output={scratch / 'release.tar'}", RELEASE], cwd=ROOT, check=True)
    shutil.unpack_archive(scratch / "release.tar", release.checkout)
    for side in (release, ours):
        compileall.compile_dir(side.checkout / "ocvqa", quiet=1)
        unfinished = shutil.ignore_patterns("*.partial")
        shutil.copytree(home / "artifacts", side.home / "artifacts", ignore=unfinished, copy_function=os.link)
        shutil.copytree(home / "experiments/quick", side.home / "experiments/quick")
    return [release, ours]


def measure(row: str, sides: list[Side], rounds: int) -> list[object]:
    if row == "encoding":
        usage = sides[1].python(ENCODING)
        times = json.loads(usage.output)
        return [
            "encoding an image, against timm",
            times["baseline"],
            times["ours"],
            times["ratio"],
            None,
            usage.megabytes,
        ]
    if row == "score":
        sides[1].python(GUESSES, "guesses.csv")
    _, *timed = ([side.run(row, number) for side in sides] for number in range(rounds + 1))
    by_side = list(zip(*timed, strict=True))
    before, after = (statistics.median(usage.seconds for usage in usages) for usages in by_side)
    return [row, before, after, before / after, *(max(usage.megabytes for usage in usages) for usages in by_side)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("--only", nargs="+", action="extend", choices=ROWS)
    parser.add_argument("--rounds", type=int, default=1, choices=range(1, 10))
    parser.add_argument("--json", action="store_true", help="print what data/speed_against_release.json holds")
    args = parser.parse_args()
    home = args.home.absolute()
    if not (home / "experiments/quick/report").is_dir():
        parser.error(f"{home}: run `ocvqa run quick` there first")
    if not importlib.util.find_spec("seaborn"):
        parser.error("the release needs seaborn; install it first")
    rows = []
    with tempfile.TemporaryDirectory(dir=home) as scratch:  # hard links stay within a file system
        sides = prepare_sides(home, Path(scratch))
        for row in args.only or ROWS:
            rows.append(measure(row, sides, args.rounds))
            print(*rows[-1], file=sys.stderr, flush=True)
    record = {"version": 1, "device": describe_hardware(), "headers": HEADERS, "rows": rows}
    print(json.dumps(record) if args.json else tabulate(rows, HEADERS, floatfmt=".4g"))


if __name__ == "__main__":
    main()
