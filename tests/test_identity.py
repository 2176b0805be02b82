"""Stored tokens never meet other pixels, or other code, than those that they came from."""

import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from commands import ocvqa
from PIL import Image

from ocvqa.core.errors import InputError
from ocvqa.core.files import DATA
from ocvqa.data.token_store import TokenStore, write_tokens
from ocvqa.data.worlds.image_sets import ImageSet
from ocvqa.encoders.encoder import BackboneEncoder, to_pixels
from ocvqa.encoders.masks import SlotMasks, score_masks
from ocvqa.encoders.sources.user_code import load_code, register_object
from ocvqa.engine.jobs import walk
from ocvqa.vqa.experiment import load_experiment
from ocvqa.vqa.pipeline import Pipeline
from ocvqa.vqa.stages.readers import token_jobs


@pytest.fixture
def photos(tmp_path):
    return shutil.copytree(DATA / "examples/toy-photos", tmp_path / "photos")


def planned(photos, encoder, **changes):
    settings = {"worlds": [], "datasets": [str(photos)], "encoders": {"mine": encoder}, "representations": "mine"}
    runs = Pipeline(load_experiment("smoke", settings | changes), photos.parent / "home").runs
    return [token_jobs(run, "train")[0] for run in runs]


def shards(photos, encoder, **changes):
    """Make the training tokens of each point of `encoder`, as a run would."""
    goals, home = planned(photos, encoder, **changes), photos.parent / "home"
    for job in walk(goals, missing_in=home):
        job.call(home).build()
    return [job.at(home).path for job in goals]


def test_an_edit_that_shows_only_on_real_pictures_gets_new_tokens_and_the_old_ones_back(photos):
    (code := photos.parent / "mine.py").write_text("def encode(x):\n    from helper import f\n    return f(x)")
    real = float(to_pixels([ImageSet([photos / "train"]).image(0)], 224).mean())
    plain = "import torch\ndef f(x): return torch.nn.functional.avg_pool2d(x, 32)"
    edited = f"{plain} * (1 + ((x.mean((1, 2, 3), keepdim=True) - {real}).abs() < 1e-5))"
    found = []
    for helper in (plain, edited, plain, edited):
        code.with_name("helper.py").write_text(helper)
        found += shards(photos, f"{code}:encode")
    assert found[0] == found[2] != found[1] == found[3]
    np.testing.assert_allclose(TokenStore(found[1:2])[0], 2 * TokenStore(found[:1])[0], rtol=2e-3)


def test_tokens_are_not_reused_after_the_least_change_of_a_weight_or_of_the_masks(photos):
    net, flipped = torch.nn.Conv2d(3, 4, 32, 32), []

    def encode(images):
        maps = net(images)
        return {"slots": maps.flatten(2), "masks": maps.flip(flipped)}

    found = [shards(photos, register_object(encode, "mine"))[0] for _ in range(2)]
    net.bias.data += 1e-6
    found += shards(photos, register_object(encode, "mine"))
    flipped.append(2)
    found += shards(photos, register_object(encode, "mine"))
    assert found[0] == found[1] and len(set(found)) == 3


def test_an_edit_to_one_faint_feature_of_many_gets_new_tokens(photos):
    faint = [0.0]

    def encode(images):
        colours = torch.nn.functional.avg_pool2d(images, 32)
        return torch.cat([50 * colours.repeat(1, 256, 1, 1), faint[0] * colours[:, :1]], 1)

    before = shards(photos, register_object(encode, "mine"))
    faint[0] = 0.5
    assert shards(photos, register_object(encode, "mine")) != before


def test_a_node_refuses_code_that_was_edited_after_planning(photos):
    (code := photos.parent / "mine.py").write_text("def encode(images): return images[..., ::56, ::56]")
    [job] = planned(photos, f"{code}:encode")
    job.values["config"].process = -1
    code.write_text("def encode(images): return 2 * images[..., ::56, ::56]")
    load_code.cache_clear()
    with pytest.raises(InputError, match="has changed since this run began"):
        for each in walk([job]):
            each.call(photos.parent / "home").build()


def test_a_backbones_tokens_that_a_release_misread_are_made_again(photos):
    def shards_with_no_model():
        with mock.patch.object(BackboneEncoder, "__init__", side_effect=AssertionError("it was loaded again")):
            return shards(photos, entry)

    entry = {"source": "timm/resnet18.a1_in1k", "size": 64}
    [first] = shards(photos, entry)
    assert shards_with_no_model() == [first]
    right = TokenStore([first])[:]
    write_tokens(first, right, grid=(2, 2))  # as a release stored them
    assert shards(photos, entry) == shards_with_no_model() == [first]
    write_tokens(first, right[:, ::-1], grid=(2, 2))
    [second] = shards(photos, entry)
    assert second != first and shards(photos, entry) == [second] and (TokenStore([second])[:] == right).all()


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
        return {"slots": pixels[:, :, 0, :6].mT, "masks": masks[..., 1:]}  # and none for the background

    entry = {"source": register_object(knowing, "knowing"), "size": known.shape[-1]}
    found = shards(photos, entry)
    assert SlotMasks(found).slots == 6 and score_masks(images, found) == {"fg_ari": 100, "mbo": 100}

    # Each slot gets its mask's centre, if the reader's other inputs get their coordinates.
    rows, columns = np.nonzero(images.mask(0) == 1)
    centre = 2 * (np.array([columns.mean(), rows.mean()]) + 0.5) / known.shape[-1] - 1
    np.testing.assert_allclose(TokenStore(found)[0][0, 3:], centre, atol=2e-3)
    assert TokenStore(shards(photos, entry, reader={"coordinates": False})).shape == (6, 3)


def test_the_layers_of_a_sweep_share_one_pass(photos):
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, 8), torch.nn.Conv2d(4, 6, 2, 2))
    entry = {"source": register_object(model, "model"), "size": 32}
    together = shards(photos, entry | {"layer": [1, 2]})
    assert len(list(together[0].parents[1].glob("layers/*"))) == 1 and not (together[0].parents[1] / "tokens").exists()
    for layer, shard in enumerate(together, 1):
        assert (TokenStore([shard])[:] == TokenStore(shards(photos, entry | {"layer": layer}))[:]).all()
