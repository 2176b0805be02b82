"""Today's code keeps all that each release promised. release/pin.py says how the promises were written down."""

import json
from concurrent.futures import ProcessPoolExecutor

import commands
import pytest
from release import pin
from release.new_setting import keys_with_a_new_setting

import ocvqa

pytestmark = pytest.mark.xdist_group("release")
RELEASES = sorted(path.parent for path in pin.HERE.glob("*/keys.json"))
assert RELEASES

# Kinds whose keys have changed on purpose since the release, so that users make them again. Name those downstream too.
REVISED = {"audit", "scores", "probe", "results"}
# The only kinds that may be among them. Whatever renders, asks, encodes or trains keeps its keys for good.
CHEAP = {"audit", "scores", "slot-scores", "probe", "results"}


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


def lost_kinds(pinned, found):
    """The kinds of which a pinned key is gone. New jobs beside the old are welcome."""
    lost = [kind for kind in pinned if not set(pinned[kind].split()) <= set(found.get(kind, "").split())]
    return [kind for kind in lost if kind not in REVISED]


def test_only_cheap_kinds_are_revised():
    assert REVISED <= CHEAP


@pytest.mark.parametrize("preset", ["smoke", "quick", "paper"])
def test_the_same_settings_give_the_same_keys(preset, release, folder):
    pinned = pinned_keys(release)[preset]
    with pin.presets_and_worlds_in(folder / "data"):
        if lost := lost_kinds(pinned, pin.keys(preset)):
            jobs = [job for job in pin.jobs_of(preset) if job.kind == lost[0]]
            new = [job.label for job in jobs if pin.short_key(job) not in pinned[job.kind]]
            pytest.fail(
                f"`{preset}` has lost keys of {release.name}, so users would have to make these again: {lost}. "
                f"A change passes down the flow, so look at the arguments of {lost[0]!r} first, as in {new[:2]}."
            )


@pytest.mark.parametrize("value", [0, 1], ids=["at its default", "changed"])
def test_a_new_setting_enters_keys_only_when_it_is_changed(value, release, folder):
    with ProcessPoolExecutor(1, commands.PROCESSES) as pool:
        found = pool.submit(keys_with_a_new_setting, value, folder / "data").result()
    for preset, keys in found.items():
        lost = lost_kinds(pinned_keys(release)[preset], keys)
        assert {"images", "tokens", "slot-model", "reader"} <= set(lost) if value else not lost


def check_surface(surface, release, folder):
    parts = [part.splitlines() for part in (release / "surface.txt").read_text().split("\n\n")]
    [pinned] = [set(lines) for title, *lines in parts if title == f"# {surface.__name__}"]
    lost = sorted(pinned - set(surface(folder)))
    assert pinned and not lost, "\n".join([f"These held in {release.name}, and no longer do:", *lost])


@pytest.mark.parametrize("surface", [pin.python_surface, pin.flag_surface, pin.file_surface])
def test_nothing_public_is_removed_or_renamed(surface, release, folder):
    check_surface(surface, release, folder)


def test_commands_keep_their_json_and_run_makes_nothing_costly(release, folder, monkeypatch):
    monkeypatch.setattr(pin, "in_own_process", lambda *args: commands.ocvqa(*args).stdout)
    before = artifacts(folder)
    check_surface(pin.json_surface, release, folder)
    made = kinds_of(artifacts(folder) - before)
    assert before < artifacts(folder) and "report" in made and not made & (kinds_of(before) - CHEAP)


def test_the_home_is_whole_and_has_every_kind_of_artifact(release, folder):
    stored = artifacts(folder)
    found = pin.printed(folder, "verify")
    assert (found["artifacts"], found["faults"]) == (len(stored), [])
    assert kinds_of(stored - {job.name for name in pin.EXPERIMENTS for job in pin.jobs_of(folder / name)}) <= REVISED
    assert kinds_of(stored) == {kind for keys in pinned_keys(release).values() for kind in keys}


def test_tables_and_runs_read_as_they_did(release, folder):
    found = pin.contents(folder)
    for name, numbers in json.loads((release / "contents.json").read_text()).items():
        assert found[name] == pytest.approx(numbers, rel=1e-3, abs=1e-4), name


def test_stored_readers_give_their_stored_predictions(folder):
    results = ocvqa.open_results("tiny", folder / "home")
    runs = results.runs(world="toys")
    for run in runs:
        stored = run.predictions()
        answers = [run.ask(row.question, row.image).idxmax() for row in stored.itertuples()]
        assert answers == list(stored["prediction"]), run
    assert len(runs) == 6 and "<img" in results.run("small+slots", world="toys").slot_masks(0)
