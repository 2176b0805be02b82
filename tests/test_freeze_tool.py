"""tools/freeze.py has the recipe of every shipped frozen set."""

import runpy
from pathlib import Path

import pytest

from ocvqa import InputError
from ocvqa.data.datasets.frozen import frozen_names, frozen_set


@pytest.fixture(scope="module")
def tool():
    return runpy.run_path(str(Path(__file__).parents[1] / "tools/freeze.py"))


@pytest.mark.parametrize("name", sorted(frozen_names()))
def test_a_recipe_gives_the_keys_that_were_frozen(name, tool):
    """This fails when a world or `quick`'s data changes. The set then needs a new version."""
    _, jobs = tool["recipe"](name)
    shipped = {Path(part.file).name: part.stands_for for part in frozen_set(name).parts}
    assert {file: job.name for file, job in jobs.items()} == shipped


def test_an_unknown_set_and_an_existing_folder_are_refused(tool, tmp_path):
    with pytest.raises(InputError, match="did you mean 'quick-1'"):
        tool["freeze"]("quick-2", tmp_path, tmp_path)
    (tmp_path / "quick-1").mkdir()
    with pytest.raises(InputError, match="never changes"):
        tool["freeze"]("quick-1", tmp_path, tmp_path)
