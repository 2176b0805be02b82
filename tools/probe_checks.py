"""How far the object probe's scores move with the pointer's steps, its seed, and PNG in place of WebP."""

import argparse
from dataclasses import replace

import pandas as pd
from freeze import recipe

from ocvqa.core.files import read_json
from ocvqa.engine.jobs import Job
from ocvqa.engine.runner import run_jobs
from ocvqa.engine.store import default_home
from ocvqa.probing.benchmark import POOLS
from ocvqa.probing.run import Probing
from ocvqa.probing.score_cards import Cell

CHANGES = {"steps": {"steps": 1600}, "seed": {"seed": 1}}  # of the pointer alone: the tokens stay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encoders", nargs="+")
    parser.add_argument("--world", action="append", default=[])
    parser.add_argument("--check", action="append", choices=[*CHANGES, "png"], help="png renders the pools again")
    parser.add_argument("--home")
    args = parser.parse_args()
    probing, home = Probing([(None, name) for name in args.encoders], args.world), default_home(args.home)
    pairs: dict[tuple[str, str], list[tuple[Job, Job]]] = {}
    for check in args.check or CHANGES:
        for row in probing.rows:
            for pool, usual in zip(probing.pools, probing.jobs[row.name], strict=True):
                if check == "png":
                    other = probing.job(row, pool._replace(images=list(recipe(POOLS[pool.world])[1].values())))
                else:
                    config = replace(probing.config, **CHANGES[check])
                    other = replace(usual, arguments=usual.arguments | {"config": config})
                pairs.setdefault((check, row.name), []).append((usual, other))
    jobs = [job for by_world in pairs.values() for pair in by_world for job in pair]
    run_jobs(None, jobs, home)

    def cells(job: Job) -> list[Cell]:
        return [Cell(**cell) for cell in read_json(job.at(home).path / "scores.json")["cells"]]

    rows = [
        {"check": check, "representation": name, "world": a.world, "share": a.share, "unseen": a.unseen}
        | {"margin": (a.ci_high - a.ci_low) / 2, "moved": b.unseen - a.unseen, "seen moved": b.seen - a.seen}
        for (check, name), by_world in pairs.items()
        for usual, other in by_world
        for a, b in zip(cells(usual), cells(other), strict=True)
    ]
    table = pd.DataFrame(rows).assign(beyond=lambda frame: frame["moved"].abs() > frame["margin"])
    print(table.round(2).to_string(index=False))
    print(f"{table['beyond'].sum()} of {len(table)} unseen scores moved by more than their margin.")


if __name__ == "__main__":
    main()
