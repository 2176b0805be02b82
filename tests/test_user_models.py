"""The model that the user gave is the one that is scored, and nothing that it does reaches our own jobs."""

import gc
import json
import os
import random
import signal
import subprocess
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import OCVQA, ocvqa_json
from PIL import Image, ImageDraw
from torch import nn

import ocvqa
from ocvqa.data.token_store import TokenStore
from ocvqa.encoders.config import EncoderConfig
from ocvqa.encoders.encoder import open_encoder
from ocvqa.encoders.sources.user_code import register_object
from ocvqa.probing.score_cards import read_card

INKS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220), "yellow": (220, 220, 30)}


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    """A dataset with three squares in each picture, of two sizes and of different colours."""
    folder, rng, scenes = tmp_path_factory.mktemp("data") / "squares", np.random.default_rng(0), []
    (folder / "images").mkdir(parents=True)
    for number in range(160):
        picture, things = Image.new("RGB", (96, 96), "grey"), []
        for cell, colour in zip(rng.permutation(9).tolist(), rng.permutation(list(INKS))[:3].tolist(), strict=False):
            x, y, half = 16 + 32 * (cell % 3), 16 + 32 * (cell // 3), int(rng.choice([6, 12]))
            ImageDraw.Draw(picture).rectangle((x - half, y - half, x + half, y + half), INKS[colour])
            size = "small" if half == 6 else "large"
            things.append({"color": colour, "size": size, "pixel_coords": [x, y, 9], "3d_coords": [x, -y, 0]})
        picture.save(folder / "images" / f"{number:03}.png")
        ways = {"left": [-1, 0, 0], "right": [1, 0, 0], "front": [0, -1, 0], "behind": [0, 1, 0]}
        scenes.append({"image_filename": f"{number:03}.png", "objects": things, "directions": ways})
    (folder / "scenes.json").write_text(json.dumps({"scenes": scenes}))
    return folder


class Finder(nn.Module):
    """One exact slot and mask for each colour, with no position in the slot. It holds a closure over itself."""

    def __init__(self):
        super().__init__()
        self.inks, self.dropout = nn.Parameter(torch.zeros(4, 3)), nn.Dropout(0.9)
        self.find = lambda images: (images[:, None] - self.inks[:, :, None, None]).abs().sum(2) < 0.05

    def forward(self, images):
        masks = self.find(images)
        area = 20 * masks.float().mean((2, 3))[..., None]
        return {"slots": self.dropout(torch.cat([torch.eye(4) * (area > 0), area], 2)), "masks": masks}


def test_the_object_runs_as_it_is_now_and_is_left_as_it_was(squares, tmp_path):
    trained, untrained = Finder(), Finder()
    trained.inks.data = torch.tensor(list(INKS.values())) / 255
    torch.save({"model": untrained.state_dict(), "ema": trained.state_dict()}, tmp_path / "last.pt")
    encoders = {
        "function": {"source": lambda images, model=trained: model(images)},
        "checkpoint": {"source": untrained, "weights": tmp_path / "last.pt", "weights_key": "ema"},
        "no masks": {"source": trained, "masks": False},
    }
    draws = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
    settings = {"draws": 3, "shares": [0.6], "steps": 150, "encoder": {"size": 96}}
    with torch.no_grad(), pytest.warns(UserWarning, match="no masks: the probe found only") as warned:
        scores = ocvqa.probe(encoders, squares, settings=settings, home=tmp_path, workers=1)
    rows = scores.set_index("representation")
    assert (rows.loc[["function", "checkpoint"], ["seen", "found"]] > 90).all(axis=None)
    assert rows.loc["no masks", "found"] < 60 and sum("probe found" in str(each.message) for each in warned) == 1
    read = {"output": "slots", "layer": "last", "weights": "last.pt [ema]", "masks": "masks"}
    assert scores.attrs["read"]["checkpoint"] == read
    assert json.loads(Path(scores.attrs["cards"][1]).read_bytes())["encoder"]["read"] == read
    report = Path(scores.attrs["report"]).read_text(encoding="utf-8")
    assert "last.pt [ema]" in report and "the probe found only" in report

    assert trained.training and untrained.dropout.training and not untrained.inks.any() and not trained._forward_hooks
    assert torch.equal(draws[0], torch.get_rng_state()) and draws[2] == random.getstate()
    assert (draws[1] == np.random.get_state()[1]).all()
    alive = weakref.ref(untrained)
    del untrained, encoders
    gc.collect()
    assert alive() is None


def test_a_backbone_is_read_and_priced_at_its_best_layer(squares, tmp_path):
    from transformers import ViTConfig, ViTImageProcessor, ViTModel

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32, "image_size": 96, "patch_size": 32}
    model = ViTModel(ViTConfig(num_hidden_layers=2, **sizes))
    [*_, last] = (layer for name, layer in model.named_modules() if isinstance(layer, nn.Linear) and "pool" not in name)
    last.bias.data.fill_(3e4)  # float16 then keeps nothing of the last block's tokens
    model.save_pretrained(tmp_path / "vit")
    ViTImageProcessor().save_pretrained(tmp_path / "vit")
    encoders = {"chosen": tmp_path / "vit", "pinned": {"source": tmp_path / "vit", "layer": "last"}}
    settings = {"draws": 3, "shares": [0.75], "steps": 60, "encoder": {"size": 96}}
    scores = ocvqa.probe(encoders, squares, settings=settings, home=tmp_path, workers=1)
    chosen, pinned = map(read_card, scores.attrs["cards"])
    assert list(scores["layer"]) == [1, "last"] and chosen.layer_curve["1"] > chosen.layer_curve["2"] + 20
    assert chosen.scores[0].seen > pinned.scores[0].seen + 20 and chosen.flops < pinned.flops and not pinned.layer_curve
    assert scores["effective_robustness"].isna().all()  # there is no reference curve for a user's dataset
    assert ocvqa_json("clean", "--home", tmp_path)["unused"] == []


def test_the_probe_gives_one_row_for_a_checkpoint_of_each_seed(squares, tmp_path):
    model, settings = Finder(), {"draws": 3, "shares": [0.75], "steps": 50, "seeds": [0, 1]}
    encoders = {"mine": {"source": model, "size": 96, "weights": tmp_path / "s{seed}.pt"}}
    torch.save(model.state_dict(), tmp_path / "s0.pt")  # which finds nothing
    with pytest.raises(ocvqa.InputError, match=r"s1\.pt: no such file"):
        ocvqa.probe(encoders, squares, settings=settings, home=tmp_path / "home")
    assert not (tmp_path / "home").exists()
    torch.save({"inks": torch.tensor(list(INKS.values())) / 255}, tmp_path / "s1.pt")
    with pytest.warns(UserWarning, match="found only"):
        scores = ocvqa.probe(encoders, squares, settings=settings, home=tmp_path / "home", workers=1)
    [cell] = read_card(*scores.attrs["cards"]).scores
    assert cell.by_seed[0][0] < 40 and cell.by_seed[1][0] > 80 and cell.ci_high - cell.ci_low > 80


UNRULY = """
import enum, os, random, numpy, torch

# As on a machine with a GPU, asking for one leaves this process unfit to fork.
count = torch._C._cuda_getDeviceCount
torch._C._cuda_getDeviceCount = lambda: count() or 1
torch.cuda.device_count = lambda: 1
assert torch.cuda.is_available()

torch.set_grad_enabled(False)
torch.set_default_dtype(torch.float64)
os.environ["OCVQA_BLENDER_PYTHON"] = "nowhere"
class Gain(enum.Enum): ONE = 1
net = torch.nn.Conv2d(3, 8, 32, 32).bfloat16()

def encode(images):
    return Gain.ONE.value * net(images) + torch.tensor(numpy.random.randn(len(images), 8, 7, 7)) * random.random()
"""


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="only a CUDA build of torch can be asked for a GPU")
def test_nothing_that_a_users_file_does_reaches_our_jobs(squares, tmp_path):
    (code := tmp_path / "mine.py").write_text(UNRULY)
    command = ["probe", f"{code}:encode", "--world", squares, "--set", "steps=5", "--set", "draws=3"]
    found = ocvqa_json(*command, "--set", "shares=0.6", "--home", tmp_path, "--workers", 1)
    assert [row["representation"] for row in found["scores"]] == ["encode"]
    assert TokenStore(tmp_path.glob("artifacts/tokens/*")).shape == (49, 8)


def test_every_generator_is_seeded():
    def encode(images):
        return torch.tensor([torch.rand(()), np.random.rand(), random.random()]).expand(len(images), 2, 3)

    with open_encoder(EncoderConfig(source=register_object(encode, "noise"))) as encoder:
        first, again, other = (encoder(torch.zeros(1, 3, 8, 8), seed).tokens for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()


@pytest.mark.skipif(os.name != "posix", reason="sends a signal to a process group")
def test_ctrl_c_while_the_scheduler_works_leaves_no_traceback(squares, tmp_path):
    (code := tmp_path / "mine.py").write_text("def encode(images): return images[..., ::32, ::32]")
    command = [OCVQA, "probe", f"{code}:encode", "--world", squares, "--set", "steps=1000000", "--home", tmp_path]
    as_in_a_terminal = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **as_in_a_terminal) as process:
        while not any(tmp_path.glob("artifacts/object-probe/*.partial")):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.1)
        os.killpg(process.pid, signal.SIGINT)
        stderr = process.stderr.read()
    assert process.returncode == 130 and "interrupted" in stderr and "Traceback" not in stderr, stderr
