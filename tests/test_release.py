"""Today's code keeps all that each release promised. release/pin.py says how the promises were written down.

The JSON of the commands for a user's own model is checked in test_portability.py.
"""

import dataclasses
import json
import sys
import tarfile
from concurrent.futures import ProcessPoolExecutor

import commands
import numpy as np
import pytest
from PIL import Image
from release import pin
from release.new_setting import keys_with_a_new_setting

import ocvqa
from ocvqa.core.settings import ALWAYS_KEYED, always_keyed
from ocvqa.engine.home import read_manifest
from ocvqa.probing.leaderboard import load_leaderboard, shipped_cards

pytestmark = pytest.mark.xdist_group("release")
RELEASES = sorted(path.parent for path in pin.HERE.glob("*/keys.json"))
assert RELEASES

# Kinds whose keys have changed on purpose since a release, so that users make them again. Name those downstream too.
REVISED = {
    "0.1.0": {"audit", "scores", "probe", "results"},
    "8169327": {"probe", "object-probe", "results"},
}
# The only kinds that may be among them. Whatever renders, asks, encodes or trains keeps its keys for good, except
# what is made from a user's own code (own.toml, and the probe of mine.py), which need only open.
CHEAP = {"audit", "scores", "slot-scores", "probe", "object-probe", "results"}
WITH_OWN_CODE = pytest.mark.parametrize(
    "release", [each for each in RELEASES if (each / "cards.json").exists()], ids=lambda path: path.name, indirect=True
)


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def folder(release, tmp_path):
    """The release's home, experiments, presets and worlds."""
    pin.unpack(release, tmp_path)
    return tmp_path


def artifacts(folder):
    return {f"{path.parent.name}/{path.name}" for path in folder.glob("home/artifacts/*/*")}


def kinds_of(names):
    return {name.partition("/")[0] for name in names}


def pinned_keys(release):
    return json.loads((release / "keys.json").read_text())


def lost_kinds(release, pinned, found):
    """The kinds of which a pinned key is gone. New jobs beside the old are welcome."""
    lost = [kind for kind in pinned if not set(pinned[kind].split()) <= set(found.get(kind, "").split())]
    return [kind for kind in lost if kind not in REVISED[release.name]]


def test_only_cheap_kinds_are_revised():
    assert all(kinds <= CHEAP for kinds in REVISED.values())


@pytest.mark.parametrize(
    "release, preset",
    [pytest.param(each, preset, id=f"{each.name}-{preset}") for each in RELEASES for preset in pinned_keys(each)],
    indirect=["release"],
)
def test_the_same_settings_give_the_same_keys(preset, release, folder):
    pinned = pinned_keys(release)[preset]
    with pin.presets_and_worlds_in(folder / "data"):
        if lost := lost_kinds(release, pinned, pin.keys(preset)):
            jobs = [job for job in pin.jobs_of(preset) if job.kind == lost[0]]
            new = [job.label for job in jobs if pin.short_key(job) not in pinned[job.kind]]
            pytest.fail(
                f"`{preset}` has lost keys of {release.name}, so users would have to make these again: {lost}. "
                f"A change passes down the flow, so look at the arguments of {lost[0]!r} first, as in {new[:2]}."
            )


@pytest.mark.parametrize("value", [0, 1], ids=["at its default", "changed"])
@pytest.mark.parametrize("release", RELEASES[:1], ids=lambda path: path.name, indirect=True)
def test_a_new_setting_enters_keys_only_when_it_is_changed(value, release, folder):
    with ProcessPoolExecutor(1, commands.PROCESSES) as executor:
        found = executor.submit(keys_with_a_new_setting, value, folder / "data").result()
    for preset, keys in found.items():
        lost = lost_kinds(release, pinned_keys(release)[preset], keys)
        assert {"images", "tokens", "slot-model", "reader"} <= set(lost) if value else not lost


def test_each_row_of_always_keyed_settings_has_its_class():
    """A class that lost a field of its row, or gained those of another row, would change keys."""
    modules = [module for name, module in sys.modules.items() if name.startswith("ocvqa.")]
    classes = {each for module in modules for each in vars(module).values() if isinstance(each, type)}
    keyed = {frozenset(always_keyed(each)) for each in classes if dataclasses.is_dataclass(each)}
    assert keyed - {frozenset()} == {frozenset(row.partition(";")[0].split()) for row in ALWAYS_KEYED}


@pytest.mark.parametrize("surface", [pin.python_surface, pin.flag_surface, pin.file_surface])
def test_nothing_public_is_removed_or_renamed(surface, release, folder):
    pin.check_surface(surface, release, folder)


def test_commands_keep_their_json_and_run_makes_nothing_costly(release, folder, monkeypatch):
    monkeypatch.setattr(pin, "in_own_process", lambda *args: commands.ocvqa(*args).stdout)
    before = artifacts(folder)
    pin.check_surface(pin.json_surface, release, folder)
    made = kinds_of(artifacts(folder) - before)
    assert before < artifacts(folder) and "report" in made and not made & (kinds_of(before) - CHEAP)


def test_the_home_is_whole_and_its_backbones_artifacts_are_reused(release, folder):
    found = pin.printed(folder, "verify")
    assert (found["artifacts"], found["faults"]) == (len(artifacts(folder)), [])
    for experiment in (path for path in folder.glob("*.toml") if path.name != "own.toml"):
        stored = set(read_manifest(folder / "home/experiments" / experiment.stem)["jobs"])
        lost = stored - {job.name for job in pin.jobs_of(experiment)}
        assert "reader" in kinds_of(stored) and kinds_of(lost) <= REVISED[release.name] | {"report"}


def test_the_homes_hold_every_kind_of_artifact():
    stored = {"frozen"}  # too large for these homes; test_frozen.py pins what it is unpacked from
    for release in RELEASES:
        with tarfile.open(release / "home.tar.xz") as archive:
            stored |= {name.split("/")[2] for name in archive.getnames() if name.startswith("home/artifacts/")}
    assert stored >= {kind for release in RELEASES for keys in pinned_keys(release).values() for kind in keys}


@WITH_OWN_CODE
def test_cards_are_ranked_with_the_scores_that_they_had(release, folder):
    found = pin.card_scores(folder)
    for name, rows in json.loads((release / "cards.json").read_text()).items():
        assert rows and all(row in found[name] for row in rows), name


@WITH_OWN_CODE
def test_cards_of_the_first_benchmark_are_ranked_apart_and_say_how_to_score_again(folder):
    board = load_leaderboard([folder / "cards/dinosaurv2.json"])
    assert [card.benchmark for card in board.cards] == ["probe-1"]
    assert "run `ocvqa probe facebook/dinov2-small+slots`" in board.notes[-1]
    with pytest.raises(ocvqa.InputError, match="cannot be ranked together"):
        load_leaderboard([folder / "cards/dinov2.json", *shipped_cards()])


@WITH_OWN_CODE
@pytest.mark.filterwarnings("ignore:no training question")
def test_a_run_of_a_users_own_code_keeps_its_tokens_and_masks(folder):
    run = ocvqa.open_results("own", folder / "home").run("mine")
    quarters = np.asarray(run.scene(0).image.resize((2, 2), Image.Resampling.BOX)).reshape(4, 3) / 255
    assert run.tokens()[0] == pytest.approx(quarters, abs=0.02)
    assert run.has_masks and "<img" in run.slot_masks(0)
    stored = run.predictions()
    assert [run.ask(row.question, row.image).idxmax() for row in stored.itertuples()] == list(stored["prediction"])


def test_tables_and_runs_read_as_they_did(release, folder):
    found = pin.contents(folder)
    for name, numbers in json.loads((release / "contents.json").read_text()).items():
        assert found[name] == pytest.approx(numbers, rel=1e-3, abs=1e-4), name


@pytest.mark.filterwarnings("ignore:no training question")
def test_stored_readers_give_their_stored_predictions(folder):
    results = ocvqa.open_results("tiny", folder / "home")
    runs = results.runs(world="toys")
    for run in runs:
        stored = run.predictions()
        answers = [run.ask(row.question, row.image).idxmax() for row in stored.itertuples()]
        assert answers == list(stored["prediction"]), run
    assert len(runs) == 6 and "<img" in results.run("small+slots", world="toys").slot_masks(0)
