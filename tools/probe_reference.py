"""Measure the curve that effective robustness is taken against, and write `data/probe_reference.json`.

The reference is DINOv2-S at the layer that the probe chooses, averaged under the true masks. Each point adds Gaussian
noise to its standardised object vectors, in training and in testing. A new curve is a new version of the benchmark.
"""

import argparse

import numpy as np

from ocvqa.core.files import write_json
from ocvqa.core.seeding import rng_for
from ocvqa.core.settings import plain
from ocvqa.engine.runner import run_jobs
from ocvqa.engine.store import default_home
from ocvqa.probing.benchmark import BENCHMARK
from ocvqa.probing.heads import Objects
from ocvqa.probing.robustness import FORMAT, REFERENCE
from ocvqa.probing.run import Probing
from ocvqa.probing.true_masks import masked_objects, score_objects

NOISE = (0, 0.2, 0.35, 0.5, 0.8, 1.2, 1.7, 2.4)  # standard deviations


def with_noise(objects: Objects, deviation: float, name: str) -> Objects:
    noise = rng_for(0, "reference noise", name).standard_normal(objects.vectors.shape, np.float32)
    return objects._replace(vectors=objects.vectors + deviation * noise)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home")
    home = default_home(parser.parse_args().home)
    probing, points = Probing([(None, "dinov2")], home=home), []
    probing.choose_layers(home)
    [row] = probing.rows
    for pool, [trial] in zip(probing.pools, probing.trials(row).values(), strict=True):
        run_jobs(None, trial.probe.inputs, home)
        images, tokens = ([job.at(home).path for job in trial.probe.values[name]] for name in ("images", "tokens"))
        (train, _), (test, image) = masked_objects(pool.attributes, images, tokens)
        for noise in NOISE:
            sets = with_noise(train, noise, "train"), with_noise(test, noise, "test")
            cells = score_objects(trial.probe.values["config"], pool.world, pool.attributes, *sets, image)
            points += [{"noise": noise, "scores": plain(cell) | {"attributes": {}}} for cell in cells]
            print(pool.world, noise, *(f"{cell.seen:.1f} / {cell.unseen:.1f}" for cell in cells), sep="\t", flush=True)
    encoder = row.encoder_of(0, "", 0)
    about = {"source": encoder.config.source, "revision": encoder.revision, "layer": encoder.config.layer}
    write_json(REFERENCE, {"version": FORMAT, "benchmark": BENCHMARK, **about, "points": points})


if __name__ == "__main__":
    main()
