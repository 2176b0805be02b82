"""The frozen sets are whole, small, and the ones that were published."""

import pytest

from ocvqa.data.datasets.frozen import FROZEN, MANIFEST, frozen_names, frozen_set
from ocvqa.engine.store import checksum

# The checksum of each set's manifest. Add lines, and never change one: a changed set gets a new version.
PUBLISHED = {
    "benchmark-1": "41d1d7bb12f32f37801807700a7f515c27bcaf3037b1b44fe89169d51e41ef4c",
    "clevrtex-pool-1": "f5d3e367842d8df0432f3d6d88a198ceba39314ce41d8feb6748ee648bf30f21",
    "movic-pool-1": "e1ce4c4feee3a8c13f4b2aacebf2134dec9f57af2da3b4d9e1c55347f569f71e",
    "quick-1": "80f798333519a2e59e664274cc352dc01504f80f748b846cb61b6aedc92c94f6",
    "superclevr-pool-1": "d265b428d939eb565a2d33437e22ee3951be1af3c4e6615ab9fcfa44602f3a22",
}


@pytest.mark.parametrize("name", sorted({*PUBLISHED, *frozen_names()}))
def test_a_version_never_changes(name):
    assert checksum(FROZEN / name / MANIFEST) == PUBLISHED[name]
    files = {path for path in (FROZEN / name).iterdir() if path.name not in (MANIFEST, "README.md")}
    listed = {FROZEN / part.file: part.sha256 for part in frozen_set(name).parts}  # it may list another set's too
    assert {path: checksum(path) for path in {*files, *listed}} == listed
    assert f"tools/freeze.py {name}" in (FROZEN / name / "README.md").read_text()


def test_the_benchmarks_set_fits_in_13_mb_and_the_others_in_35():
    sizes = {name: sum(path.stat().st_size for path in (FROZEN / name).iterdir()) for name in frozen_names()}
    assert sizes.pop("benchmark-1") <= 13e6 and sum(sizes.values()) <= 35e6
