"""tools/freeze.py has the recipe of every shipped frozen set."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ocvqa import InputError
from ocvqa.core.files import write_json
from ocvqa.data.datasets.frozen import frozen_names, frozen_set, unpack
from ocvqa.data.worlds.image_sets import ImageSet


@pytest.fixture(scope="module")
def tool():
    return runpy.run_path(str(Path(__file__).parents[1] / "tools/freeze.py"))


@pytest.mark.parametrize("name", sorted(frozen_names()))
def test_a_recipe_gives_the_keys_that_were_frozen(name, tool):
    """This fails when a world or `quick`'s data changes. The set then needs a new version."""
    _, jobs = tool["recipe"](name)
    shipped = {Path(part.file).name: part.stands_for for part in frozen_set(name).parts if part.file.startswith(name)}
    assert {file: job.name for file, job in jobs.items()} == shipped


def test_packing_is_reproducible_and_changes_only_the_image_a_little(tool, tmp_path):
    unpack(tmp_path / "pool", frozen_set("movic-pool-1").parts[0])
    images, shard = ImageSet([tmp_path / "pool"]), tmp_path / "one"
    write_json(shard / "scenes.json", {"scenes": [images.scenes[0] | {"image_filename": "a.png"}]})
    for folder, picture in ("images", images.image(0)), ("masks", Image.fromarray(images.mask(0))):
        (shard / folder).mkdir()
        picture.save(shard / folder / "a.png")
    for name in ("a.zip", "b.zip"):
        tool["pack_shard"](shard, tmp_path / name)
    assert (tmp_path / "a.zip").read_bytes() == (tmp_path / "b.zip").read_bytes()
    shutil.unpack_archive(tmp_path / "a.zip", tmp_path / "back")
    back = ImageSet([tmp_path / "back"])
    assert back.scenes[0]["objects"] == images.scenes[0]["objects"] and (back.mask(0) == images.mask(0)).all()
    assert np.abs(np.asarray(back.image(0), int) - np.asarray(images.image(0))).mean() < 3


def test_an_unknown_set_and_an_existing_folder_are_refused(tool, tmp_path):
    with pytest.raises(InputError, match="did you mean 'quick-1'"):
        tool["freeze"]("quick-2", tmp_path, tmp_path)
    (tmp_path / "quick-1").mkdir()
    with pytest.raises(InputError, match="never changes"):
        tool["freeze"]("quick-1", tmp_path, tmp_path)
