"""Run a preset in parts, and add each part to its shipped results as it ends.

    .venv/bin/python tools/reference.py laptop --commit
    .venv/bin/python tools/reference.py laptop --list
    .venv/bin/python tools/reference.py data/ablations/slot-steps.toml --commit

A part is some runs of one study on one dataset, with one seed: about an hour at most, which a dense reader takes.
Runs that the results have are not made again, so a lost home costs one part, and the tokens that later parts need.
`parts.json`, beside the results, lists the CPU seconds of every job, so that one which parts share is counted once.

A part with one dense reader leaves a second core mostly idle. Commands that share a home take turns to add their
parts, so give each core a split:

    taskset -c 0 .venv/bin/python tools/reference.py laptop --commit --only easy &
    taskset -c 1 .venv/bin/python tools/reference.py laptop --commit --only hard
"""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from ocvqa.core.files import DATA, read_json, write_json
from ocvqa.engine.costs import job_seconds
from ocvqa.engine.jobs import Job, walk
from ocvqa.engine.runner import run_jobs
from ocvqa.engine.store import default_home, read_record
from ocvqa.report.results import load_results
from ocvqa.report.schemas import RUN
from ocvqa.vqa.analysis.merging import merge_results
from ocvqa.vqa.experiment import load_experiment, presets
from ocvqa.vqa.pipeline import Pipeline
from ocvqa.vqa.run_grid import Run
from ocvqa.vqa.stages.readers import reader_job
from ocvqa.vqa.stages.results import results_job

PART_SECONDS = 4500


def parts(pipeline: Pipeline, folder: Path, names: list[str]) -> Iterator[tuple[str, list[Run]]]:
    """The runs that the results in `folder` lack, study by study: of the representations in `names`, or else of all."""
    done = set(load_results(folder)["results"][RUN].itertuples(index=False)) if folder.exists() else set()
    for study, planned in pipeline.studies.items():
        runs = [run for run in planned if not names or run.columns["representation"] in names]
        for dataset, seed in dict.fromkeys((run.dataset, run.seed) for run in runs):
            part: list[Run] = []
            title = (
                f"{study}, {dataset.label}" if dataset.seed is not None else f"{study}, {dataset.label}, seed {seed}"
            )
            for run in (run for run in runs if run.dataset is dataset and run.seed == seed):
                if (key := tuple(0 if value is None else value for value in run.columns.values())) not in done:
                    if part and sum(job_seconds(reader_job(each)) for each in [*part, run]) > PART_SECONDS:
                        yield title, part
                        part = []
                    part.append(run)
                    done.add(key)
            yield from [(title, part)] if part else []


def add(part: Job, home: Path, folder: Path) -> None:
    """Merge the results that `part` has made into `folder`."""
    spent = read_json(folder / "parts.json") if folder.exists() else {}
    spent |= {job.name: read_record(job.at(home).path)["cpu_seconds"] for job in walk([part]) if job.name not in spent}
    with tempfile.TemporaryDirectory() as scratch:
        merge_results([*([folder] if folder.exists() else []), part.at(home).path], scratch)
        about = read_json(Path(scratch, "experiment.json"))
        about |= {"config": read_json(part.at(home).path / "experiment.json")["config"]}
        write_json(Path(scratch, "experiment.json"), about | {"cpu_seconds": round(sum(spent.values()))}, indent=1)
        write_json(Path(scratch, "parts.json"), spent, indent=1)
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(scratch, folder)
        folder.chmod(0o755)


def commit(folder: Path, message: str) -> None:
    subprocess.run(["git", "add", "."], cwd=folder, check=True)
    subprocess.run(["git", "commit", "-m", message, "."], cwd=folder, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("preset", help="a preset's name, or an experiment's file")
    parser.add_argument("--only", metavar="TEXT", default="", help="the parts whose title has this text")
    parser.add_argument("--representations", metavar="NAME", nargs="+", default=[], help="only the runs of these")
    parser.add_argument("--list", action="store_true", help="show the parts that are left, and run none")
    parser.add_argument("--commit", action="store_true", help="commit the results after each part")
    parser.add_argument("--out", type=Path, help="default: data/results/PRESET, or a folder beside the file")
    parser.add_argument("--home")
    args = parser.parse_args()
    usual = DATA / "results" / args.preset if args.preset in presets() else Path(args.preset).with_suffix("")
    home, folder, experiment = default_home(args.home), args.out or usual, load_experiment(args.preset)
    pipeline = Pipeline(replace(experiment, baselines=""))
    for title, runs in [part for part in parts(pipeline, folder, args.representations) if args.only in part[0]]:
        minutes = sum(job_seconds(reader_job(run)) for run in runs) / 60
        print(f"{title}: {len(runs)} runs, with about {minutes:.0f} CPU minutes of readers", flush=True)
        if args.list:
            continue
        run_jobs(f"{experiment.name}: {title}", [part := results_job(runs)], home, None, "auto")
        with FileLock(home / "locks" / "reference.lock"):
            add(part, home, folder)
            if args.commit:
                commit(folder, f"Add results of {experiment.name}: {title}")


if __name__ == "__main__":
    main()
