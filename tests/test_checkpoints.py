"""A model with a checkpoint for each dataset is one row, and each checkpoint meets only its own data."""

import json
from pathlib import Path

import pytest
import torch
from commands import TINY
from torch import nn

import ocvqa
from ocvqa.data.token_store import TokenStore
from ocvqa.encoders.sources.user_code import register_object
from ocvqa.engine.runner import run_jobs
from ocvqa.vqa.analysis.merging import merge_results
from ocvqa.vqa.experiment import load_experiment
from ocvqa.vqa.pipeline import Pipeline
from ocvqa.vqa.stages.readers import token_jobs

pytestmark = pytest.mark.xdist_group("smoke")


class Signed(nn.Module):
    """Patch colours, and a feature that is whatever its checkpoint says."""

    def __init__(self):
        super().__init__()
        self.signature = nn.Parameter(torch.zeros(()))

    def forward(self, images):
        colours = nn.functional.avg_pool2d(images, 32)
        return torch.cat([colours, self.signature.expand_as(colours[:, :1])], 1)


def save(folder, **signatures):
    for name, signature in signatures.items():
        torch.save({"signature": torch.tensor(float(signature))}, folder / f"{name}.pt")


def test_each_splits_tokens_are_its_own_checkpoints(smoke, home, tmp_path):
    mine = {"source": register_object(Signed(), "per split"), "weights": str(tmp_path / "{split}.pt")}
    grid = {"worlds": ["clevrtex"], "datasets": [], "splits": ["easy", "hard"], "representations": ["signed"]}
    experiment = load_experiment("smoke", grid | {"encoders": {"signed": mine}})
    save(tmp_path, easy=1)
    with pytest.raises(ocvqa.InputError, match=r"hard\.pt: no such file; signed needs it"):
        Pipeline(experiment, home)
    save(tmp_path, hard=2)
    shards = {run.dataset.split: token_jobs(run, "cood") for run in Pipeline(experiment, home).runs}  # the same images
    run_jobs("signed", [*shards["easy"], *shards["hard"]], home, workers=1)
    easy, hard = (TokenStore(job.at(home).path for job in shards[split])[:] for split in ("easy", "hard"))
    assert (easy[..., 3] == 1).all() and (hard[..., 3] == 2).all() and (easy[..., :3] == hard[..., :3]).all()


def test_the_checkpoints_of_two_seeds_are_one_row(smoke, home, tmp_path):
    save(tmp_path, s0=1, s1=2)
    encoders = {"signed": {"source": Signed, "weights": tmp_path / "s{seed}.pt"}}
    settings = {"seeds": [0, 1], "representations": ["question-only"]}
    table = ocvqa.compare(encoders, TINY, settings=settings, home=home, workers=1)
    assert table.query("representation == 'signed'")["seeds"].tolist() == [2]
    assert table.attrs["read"]["signed"]["weights"].startswith("one for each seed")
    folder = Path(table.attrs["results"]).parent
    runs = ocvqa.open_results(folder).runs(representation="signed")
    assert {run.columns["seed"]: run.tokens()[0][0, 3] for run in runs} == {0: 1, 1: 2}

    merge_results([folder], tmp_path / "other")
    about = json.loads((tmp_path / "other/experiment.json").read_text())
    checkpoints = about["encoders"]["signed"]["checkpoints"]
    checkpoints["0"] = checkpoints["1"]
    (tmp_path / "other/experiment.json").write_text(json.dumps(about))
    with pytest.raises(ocvqa.InputError, match="signed"):
        merge_results([folder, tmp_path / "other"], tmp_path / "merged")
