"""Show how time for an image and peak anonymous memory change from `quick`'s number of images to ten times that.

    .venv/bin/python tools/scale.py [FACTOR]

Every stage runs, on tokens of the real shape. To keep that to half an hour, pictures are small, one convolution
stands for DINOv2, and training is short. It needs Linux and 3 GB of disk.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import psutil

from ocvqa.engine.store import read_record

ENCODER = "import torch\ndef patches():\n    return torch.nn.Conv2d(3, 384, 2, 2)\n"
EXPERIMENT = """
extends = "quick"
only = ["main"]
representations = ["oracle", "patches", "patches+slots"]
encoders.patches = {{ source = "encoder.py:patches", size = 32 }}
data = {{ train = {train}, val = {val}, test = {test}, frozen = false }}
render = {{ size = 64, samples = 1, denoise = false }}
slot_training.steps = 150
budget = {{ steps = 60, every = 60, first = 60 }}
"""


def anonymous_bytes(process: psutil.Process) -> int:
    """Resident memory that no file backs, which the system cannot simply drop."""
    memory = process.memory_info()
    return memory.rss - memory.shared


def measure(folder: Path, factor: int) -> pd.DataFrame:
    """For each kind of job: CPU milliseconds for each image of the experiment, and the largest job's megabytes."""
    sizes = {"train": 800 * factor, "val": 50 * factor, "test": 200 * factor}
    (folder / "encoder.py").write_text(ENCODER)
    (folder / "scale.toml").write_text(EXPERIMENT.format(**sizes))
    command = [Path(sys.executable).with_name("ocvqa"), "run", folder / "scale.toml", "--home", folder / "home"]
    run, peak, spent = psutil.Popen(command, stdout=subprocess.DEVNULL), Counter[str](), Counter[str]()
    while run.poll() is None:
        for job in run.children():
            with contextlib.suppress(psutil.Error, OSError):
                kind = Path(os.readlink(f"/proc/{job.pid}/fd/1")).parent.name  # a job writes to logs/KIND/
                peak[kind] = max(peak[kind], sum(map(anonymous_bytes, [job, *job.children(recursive=True)])))
        time.sleep(0.2)
    if run.returncode:
        sys.exit(run.returncode)
    for path in folder.glob("home/artifacts/*/*/artifact.json"):
        spent[path.parents[1].name] += read_record(path.parent)["cpu_seconds"]
    images = sum(sizes.values()) + sizes["test"]
    table = pd.DataFrame({"ms an image": pd.Series(spent) * 1000 / images})
    table["peak MB"] = pd.Series(peak) / 1e6
    table.loc["all"] = table["ms an image"].sum(), table["peak MB"].max()
    return table


def main() -> None:
    tables = {}
    for factor in (1, int(sys.argv[1]) if len(sys.argv) > 1 else 10):
        with tempfile.TemporaryDirectory() as folder:
            tables[f"{factor}×"] = measure(Path(folder), factor)
    print(pd.concat(tables, axis=1).round(1).to_string())


if __name__ == "__main__":
    main()
