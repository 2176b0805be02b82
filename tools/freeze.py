"""Make a frozen set again, and say which of its files equal the shipped ones.

Scenes and questions are the same on every machine. Pixels, and so checksums, are the same only on a similar processor.
That is why the sets are shipped, and why a changed world gets a new version rather than new files under the old name.
"""

import argparse
import shutil
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

from ocvqa.core.errors import InputError, OcvqaError, unknown
from ocvqa.core.files import write_json
from ocvqa.core.progress import track
from ocvqa.core.settings import plain
from ocvqa.data.datasets.frozen import (
    FORMAT,
    MANIFEST,
    FrozenFile,
    FrozenSet,
    compressed_files,
    frozen_names,
    frozen_set,
)
from ocvqa.data.stages import render_jobs
from ocvqa.data.worlds.world import World, load_world
from ocvqa.engine.jobs import Job
from ocvqa.engine.runner import run_jobs
from ocvqa.engine.store import checksum, default_home
from ocvqa.probing.benchmark import POOLS
from ocvqa.vqa.experiment import load_experiment
from ocvqa.vqa.stages.data import datasets_of

POOL_IMAGES, POOL_SHARD = 1000, 250
SIZE_UNITS = ("images", "questions", "strings", "length")  # the units of a job's work that describe its output
INCLUDES = {"benchmark-1": "quick-1"}  # a set that lists another's files as well as its own


def recipe(name: str) -> tuple[World, dict[str, Job]]:
    """The world of the set `name`, and the job that makes each of its files.

    `quick-1` is all of `quick`'s images and questions, and `benchmark-1` adds the images of the easy and hard splits.
    A pool of the object probe is scenes of one world, with objects drawn from all combinations, rendered with `quick`'s
    settings.
    """
    quick = load_experiment("quick", {"data": {"frozen": False}})
    world_of_pool = {pool: world for world, pool in POOLS.items()}
    if name in world_of_pool:
        world = load_world(world_of_pool[name])
        combinations = sorted(world.vocabulary.combinations())
        jobs = render_jobs(quick.render, quick.data.seed, POOL_SHARD, world, "pool", combinations, POOL_IMAGES)
        return world, {f"pool-{number}.zip": job for number, job in enumerate(jobs)}
    if name == "benchmark-1":
        datasets = datasets_of(replace(quick, splits=("easy", "hard")))
        return load_world(datasets[0].world), {
            f"{dataset.split}-{set_name}-{number}.zip": job
            for dataset in datasets
            for set_name in ("train", "val", "id")
            for number, job in enumerate(dataset.images[set_name])
        }
    if name != "quick-1":
        raise InputError(unknown("frozen set", name, ["quick-1", "benchmark-1", *world_of_pool]))
    [dataset] = datasets_of(quick)
    files = {}
    for set_name, jobs in dataset.images.items():
        files |= {f"{set_name}-{number}.zip": job for number, job in enumerate(jobs)}
    files |= {f"{set_name}.parquet": job for set_name, job in dataset.questions.items()}
    return load_world(dataset.world), files


def pack_shard(shard: Path, archive: Path) -> None:
    """Write the rendered `shard` as one zip file. It holds no dates, so equal shards give equal bytes."""
    with zipfile.ZipFile(archive, "w") as packed:
        for name, data in compressed_files(shard).items():
            packed.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 9)


def freeze(name: str, out: Path, home: Path) -> FrozenSet:
    """Make the set `name` in `out / name`, keeping the renders in `home`."""
    world, files = recipe(name)
    folder = out / name
    if folder.exists():
        raise InputError(f"{folder}: exists, and a frozen set never changes; choose another folder")
    run_jobs(None, list(files.values()), home, device="cpu")
    folder.mkdir(parents=True)
    parts = list(frozen_set(INCLUDES[name]).parts) if name in INCLUDES else []
    for file, job in track(files.items(), "file"):
        if file.endswith(".zip"):
            pack_shard(job.at(home).path, folder / file)
        else:
            shutil.copyfile(job.at(home).path / "questions.parquet", folder / file)
        work = {unit: amount for unit, amount in job.work.items() if unit in SIZE_UNITS}
        work["bytes"] = (folder / file).stat().st_size
        parts.append(FrozenFile(file=f"{name}/{file}", sha256=checksum(folder / file), stands_for=job.name, work=work))
    asked = {attribute.name: attribute.names for attribute in world.vocabulary.attributes if attribute.asked}
    frozen = FrozenSet(name=name, world=world.name, attributes=asked, parts=tuple(parts))
    write_json(folder / MANIFEST, {"version": FORMAT, **plain(frozen)}, indent=1)
    return frozen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="such as quick-1 or movic-pool-1")
    parser.add_argument("--out", type=Path, required=True, help="the set goes in OUT/NAME")
    parser.add_argument("--home", help="where the renders are kept")
    args = parser.parse_args()
    shipped = {part.sha256 for part in frozen_set(args.name).parts} if args.name in frozen_names() else set()
    try:
        frozen = freeze(args.name, args.out, default_home(args.home))
    except OcvqaError as error:
        sys.exit(str(error))
    for part in frozen.parts:
        print(f"{part.file}: {'as shipped' if part.sha256 in shipped else 'new'}")


if __name__ == "__main__":
    main()
