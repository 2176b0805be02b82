"""Stored tokens never meet other pixels, or other code, than those that they came from."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from commands import ocvqa
from PIL import Image

from ocvqa.core.errors import InputError
from ocvqa.core.files import DATA, write_json
from ocvqa.engine.jobs import walk
from ocvqa.experiments.experiment import load_experiment
from ocvqa.experiments.pipeline import Pipeline
from ocvqa.experiments.stages.tokens import token_jobs
from ocvqa.features.masks import SlotMasks
from ocvqa.features.sources.custom import register_object
from ocvqa.features.tokens import TokenStore
from ocvqa.training.masks import score_masks
from ocvqa.worlds.images import ImageSet


@pytest.fixture
def photos(tmp_path):
    return shutil.copytree(DATA / "examples/toy-photos", tmp_path / "photos")


def shards(photos, encoder):
    """Make the training tokens of each point of `encoder`, as a run would."""
    settings = {"worlds": [], "datasets": [str(photos)], "encoders": {"mine": encoder}, "representations": "mine"}
    home = photos.parent / "home"
    goals = [token_jobs(run, "train")[0] for run in Pipeline(load_experiment("smoke", settings), home).runs]
    for job in walk(goals, missing_in=home):
        job.call(home).build()
    return [job.at(home).path for job in goals]


@pytest.mark.parametrize("released", [False, True], ids=["today's tokens", "tokens with no behaviour on record"])
def test_an_edited_helper_gets_new_tokens_and_the_old_ones_back(photos, released, monkeypatch):
    (code := photos.parent / "mine.py").write_text(
        "import os, torch\ndef encode(images):\n"
        "    return torch.nn.functional.avg_pool2d(images, 32).clamp(max=float(os.environ['CEILING']))\n"
    )
    found = []
    for ceiling in ("1", "0.56", "1", "0.56"):
        monkeypatch.setenv("CEILING", ceiling)
        found += shards(photos, f"{code}:encode")
        if released and len(found) == 1:
            write_json(found[0] / "tokens.json", {"grid": [7, 7]})
    assert found[0] == found[2] != found[1] == found[3]
    assert TokenStore(found[:1])[:].max() > TokenStore(found[1:2])[:].max() == pytest.approx(0.56, abs=1e-3)


def darken(photos):
    path = min(photos.glob("train/images/*"))
    Image.eval(Image.open(path), lambda level: level // 2).save(path)


def test_arrays_that_go_by_name_do_not_outlive_their_pictures(photos):
    def save():
        np.savez(file, **{path.name: np.asarray(Image.open(path))[0, :5] for path in photos.glob("*/images/*")})

    file = photos.parent / "tokens.npz"
    save()
    shards(photos, str(file))
    darken(photos)
    for _ in range(2):
        with pytest.raises(InputError, match="these tokens were made from other images"):
            shards(photos, str(file))
        file.touch()  # as a copy of it would be
    save()
    assert shards(photos, str(file))


def test_tokens_from_another_environment_come_back_by_checksum(photos):
    out, chosen = photos.parent / "over there", ["--set", "worlds=[]", "--set", f"datasets={photos}"]
    ocvqa("images", "smoke", *chosen, "--out", out, "--home", photos.parent / "home")
    (out / "mine.py").write_text("import numpy\ndef encode(picture): return numpy.asarray(picture)[40, :5]")
    subprocess.run([sys.executable, "encode.py", "mine.py:encode", "tokens.npz"], cwd=out, check=True)
    images, tokens = ImageSet([photos / "train"]), TokenStore(shards(photos, str(out / "tokens.npz")))
    assert all((tokens[number] == np.asarray(images.image(number))[40, :5]).all() for number in range(len(images)))
    darken(photos)
    with pytest.raises(InputError, match="made from other images: none has the checksum of toys_0_train_000000"):
        shards(photos, str(out / "tokens.npz"))


def test_an_encoder_that_returns_the_true_masks_scores_100(photos):
    images = ImageSet([photos / "train"])
    known = torch.tensor(np.stack([np.asarray(images.image(n)) for n in range(len(images))])).permute(0, 3, 1, 2) / 255
    truth = torch.tensor(np.stack([images.mask(n) for n in range(len(images))])).long()

    def knowing(pixels):
        masks = torch.nn.functional.one_hot(truth[torch.cdist(pixels.flatten(1), known.flatten(1)).argmin(1)], 7)
        return {"slots": pixels[:, :, 0, :7].mT, "masks": masks.flip(-1)}

    found = shards(photos, {"source": register_object(knowing, "knowing"), "size": known.shape[-1]})
    assert SlotMasks(found).slots == 7 and score_masks(images, found) == {"fg_ari": 100, "mbo": 100}


def test_the_layers_of_a_sweep_share_one_pass(photos):
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, 8), torch.nn.Conv2d(4, 6, 2, 2))
    entry = {"source": register_object(model, "model"), "size": 32}
    together = shards(photos, entry | {"layer": [1, 2]})
    assert len(list(together[0].parents[1].glob("layers/*"))) == 1 and not (together[0].parents[1] / "tokens").exists()
    for layer, shard in enumerate(together, 1):
        assert (TokenStore([shard])[:] == TokenStore(shards(photos, entry | {"layer": layer}))[:]).all()
