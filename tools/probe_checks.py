"""How far the object probe's scores move with what should not matter, and with what should.

    steps, seed   four times the pointer's steps, or another seed of it
    png           PNG in place of WebP, which renders the pools again
    copy          every feature written twice
    noise=S       Gaussian noise of S standard deviations on every token
    code=A,S      that noise, and on each object's patches a random code of its whole combination, of A deviations

Each line is one check of one encoder, as the mean over worlds and shares, beside the unchanged scores.
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from freeze import recipe

from ocvqa.core.files import read_json
from ocvqa.core.seeding import rng_for
from ocvqa.data.token_store import TokenStore, write_tokens
from ocvqa.data.worlds.image_sets import ImageSet
from ocvqa.encoders.pooling import coverage
from ocvqa.engine.jobs import Job, Stage
from ocvqa.engine.runner import run_jobs
from ocvqa.engine.store import default_home
from ocvqa.probing.benchmark import POOLS
from ocvqa.probing.pointer import Standardiser
from ocvqa.probing.pools import Pool
from ocvqa.probing.robustness import effective_robustness
from ocvqa.probing.rows import Row
from ocvqa.probing.run import Probing, plan_trial
from ocvqa.probing.score_cards import Cell, mean_accuracy
from ocvqa.probing.scoring import Attributes, labels_of

POINTER = {"steps": {"steps": 1600}, "seed": {"seed": 1}}  # the tokens stay


def combination_codes(images: ImageSet, attributes: Attributes, store: TokenStore) -> np.ndarray:
    """(images, tokens, width): for each patch, the codes of the objects that cover it."""
    sizes, patches = list(map(len, attributes.values())), []
    codes = rng_for(0, "codes").standard_normal((math.prod(sizes), store.shape[1]), np.float32)
    for number, scene in enumerate(images.scenes):
        count = len(scene["objects"])
        labels = labels_of(attributes, images, np.array([(number, index) for index in range(count)]))
        shares = coverage(images.mask(number), 1 + count, store.grid)[1:].reshape(count, -1)
        patches.append(shares.T.astype(np.float32) @ codes[np.ravel_multi_index(tuple(labels.T), sizes)])
    return np.array(patches)


def alter(out: Path, check: str, attributes: Attributes, images: Path, tokens: Path, first: Path) -> None:
    """Store a shard's `tokens` as `check` changes them. They are standardised as in the `first` shard."""
    store, (kind, _, amounts) = TokenStore([tokens]), check.partition("=")
    values = Standardiser(TokenStore([first]))(store, slice(None)).numpy()
    if kind == "copy":
        values = np.tile(values, 2)
    else:
        *code, noise = map(float, amounts.split(","))
        pictures = ImageSet([images])
        values += noise * rng_for(0, "noise", pictures.path(0).name).standard_normal(values.shape, np.float32)
        if code:
            values += code[0] * combination_codes(pictures, attributes, store)
    write_tokens(out, values, store.grid)


ALTER = Stage("altered-tokens", alter, lambda tokens, **_: tokens.work)


def checked(check: str, usual: Job, probing: Probing, row: Row, pool: Pool) -> Job:
    if check == "png":
        rendered = pool._replace(images=list(recipe(POOLS[pool.world])[1].values()))
        return plan_trial(row, rendered, probing.config, probing.recipe).probe
    if check in POINTER:
        return replace(usual, arguments=usual.arguments | {"config": replace(usual.values["config"], **POINTER[check])})
    shards = usual.values["tokens"]
    tokens = [
        ALTER.job(check, check=check, attributes=pool.attributes, images=images, tokens=shard, first=shards[0])
        for images, shard in zip(pool.images, shards, strict=True)
    ]
    return replace(usual, arguments=usual.arguments | {"tokens": tokens})


def scores(jobs: list[Job], home: Path) -> dict[str, float]:
    run_jobs(None, jobs, home, in_process=True)
    cells = [Cell(**cell) for job in jobs for cell in read_json(job.at(home).path / "scores.json")["cells"]]
    unseen = mean_accuracy(cell.term(1 / len(cells)) for cell in cells)
    robustness = effective_robustness((1 / len(cells), cell) for cell in cells)
    found = {"seen": np.mean([cell.seen for cell in cells])}
    for name, estimate in {"unseen": unseen, "robustness": robustness}.items():
        found |= {name: estimate.value, f"{name} ±": estimate.high - estimate.value}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("encoders", nargs="+")
    parser.add_argument("--world", action="append", default=[])
    parser.add_argument("--check", action="append", required=True)
    parser.add_argument("--home")
    args = parser.parse_args()
    home, lines = default_home(args.home), []
    probing = Probing([(None, name) for name in args.encoders], args.world, home=home)
    probing.choose_layers(home)
    for row in probing.rows:
        usual = [trial.probe for [trial] in probing.trials(row).values()]
        lines.append({"representation": row.name, "check": "none"} | scores(usual, home))
        for check in args.check:
            jobs = [checked(check, job, probing, row, pool) for job, pool in zip(usual, probing.pools, strict=True)]
            lines.append({"representation": row.name, "check": check} | scores(jobs, home))
    print(pd.DataFrame(lines).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
