"""What a pull request of a score card must pass, and the probe as a user runs it."""

import importlib.util
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
from commands import PROCESSES, ROOT, ocvqa, ocvqa_json, records

from ocvqa.probing.benchmark import BENCHMARK, POOLS
from ocvqa.probing.leaderboard import load_leaderboard
from ocvqa.probing.robustness import reference_curves
from ocvqa.probing.score_cards import read_card

CARDS = sorted((ROOT / "data/leaderboard").iterdir())
assert CARDS


@pytest.mark.parametrize("path", CARDS, ids=lambda path: path.name)
def test_a_shipped_card(path):
    card = read_card(path)  # which checks each score against its tally
    assert path.name == f"{card.representation}.json", "name the file after its representation"
    assert (card.benchmark, card.settings) == (BENCHMARK, {}), "probe with today's release and no --set of the probe's"
    assert card.worlds == list(POOLS), "probe all worlds"
    assert card.seeds >= 3 or not card.pretrain_flops, "a row that trains slots needs --set seeds=0,1,2"
    assert not Path(card.encoder.source).is_absolute() and path.stat().st_size < 50_000


def test_the_shipped_cards_pair_and_no_encoder_is_there_twice():
    cards = load_leaderboard().cards
    assert len({repr(card.encoder) for card in cards}) == len(cards) == len(CARDS)


def test_the_least_share_of_each_world_tests_composition():
    card = load_leaderboard().find("dinov2")
    least = [min(card.cells([world]), key=lambda cell: cell.share) for world in POOLS]
    assert all(cell.seen - cell.unseen >= 15 for cell in least)


def test_the_reference_curve_starts_at_dinov2_under_the_true_masks():
    for cell in load_leaderboard().find("dinov2").scores:
        assert reference_curves()[cell.world, cell.share][-1].unseen == pytest.approx(cell.true_masks.whole, abs=0.05)


def modules_that_a_probe_loads(home):
    """Plan a probe through the command and through the API, and stop where its jobs would start."""
    from ocvqa import cli, probe
    from ocvqa.probing import run

    with mock.patch.object(run, "run_jobs", side_effect=StopIteration):
        with pytest.raises(StopIteration):
            cli.main(["probe", "dinosaurv2", "oracle", "--world", "movic", "--home", str(home)])
        with pytest.raises(StopIteration):
            probe("dinov2+kmeans7", "movic", home=home)
    return list(sys.modules)


def test_the_probe_imports_nothing_of_vqa(tmp_path):
    with ProcessPoolExecutor(1, PROCESSES) as executor:
        loaded = executor.submit(modules_that_a_probe_loads, tmp_path).result()
    assert "ocvqa.probing.scoring" in loaded and not [name for name in loaded if name.startswith("ocvqa.vqa")]


PLANNING = """
import sys
from pathlib import Path
import ocvqa.api.external_vqa, ocvqa.vqa.external.scoring
from ocvqa.engine.jobs import STAGES
from ocvqa.probing.run import Probing
from ocvqa.vqa.experiment import load_experiment
from ocvqa.vqa.pipeline import Pipeline

Pipeline(load_experiment("quick"), Path(sys.argv[1]))
Probing([(None, "dinosaurv2"), (None, "dinov2+kmeans7")], ["movic"], home=Path(sys.argv[1]))
print(*sys.modules)
print(*(module for stage in STAGES.values() for module in stage.imports))
"""


def test_planning_imports_no_slow_library(tmp_path):
    done = subprocess.run([sys.executable, "-c", PLANNING, tmp_path], capture_output=True, text=True, check=True)
    loaded, left_to_jobs = (set(line.split()) for line in done.stdout.splitlines())
    assert not loaded & {"torch", "matplotlib", "scipy.stats", "luigi", "huggingface_hub"}
    assert left_to_jobs and all(map(importlib.util.find_spec, (name for name in left_to_jobs if "ocvqa" in name)))


ENCODER = """
import torch

def colours(images):
    return {}torch.nn.functional.avg_pool2d(images, 32)
"""


def test_from_an_encoder_to_the_leaderboard(tmp_path):
    (code := tmp_path / "mine.py").write_text(ENCODER.format(""))
    home, name = tmp_path / "mes essais", "<b>α & β"
    command = ["probe", f"{name}={code}:colours", "oracle", "--world", "CLEVRTex", "--home", home]
    found = ocvqa_json(*command)
    assert [(row["representation"], row["share"]) for row in found["scores"]] == [
        (each, share) for each in (name, "oracle") for share in (0.8, 0.4, 0.2)
    ]
    assert all(row["ci_low"] <= row["unseen"] <= row["ci_high"] for row in found["scores"])
    assert all(row["robustness_low"] < row["effective_robustness"] < row["robustness_high"] for row in found["scores"])
    assert [row["layer"] for row in found["scores"][::3]] == ["last", None]
    assert str(tmp_path) not in Path(found["cards"][0]).read_text()
    page = Path(found["report"]).read_text()
    assert name not in page and "&lt;b&gt;α &amp; β" in page and "Where the pointer looked" in page
    assert "Lost in finding" in page and "dinov2 under the true masks" in page
    assert page.count('<tr class="own">') == 2 and page.count("<img ") == len(re.findall(r'<img [^>]*alt="\w', page))

    # Today's code on this machine gives the shipped oracle's scores, so the benchmark has not moved.
    ours, shipped = (read_card(path) for path in (found["cards"][1], ROOT / "data/leaderboard/oracle.json"))
    assert ours.unseen(["clevrtex"]).value == pytest.approx(shipped.unseen(["clevrtex"]).value, abs=0.5)

    rows = ocvqa_json("leaderboard", found["cards"][0], "--home", home)["rows"]
    assert len(rows) == len(CARDS) + 1 and name in [row["representation"] for row in rows]
    assert [row["unseen"] for row in rows] == sorted((row["unseen"] for row in rows), reverse=True)

    made = records(home)
    assert ocvqa_json(*command) == found and records(home) == made
    assert ocvqa_json("clean", "--home", home)["unused"] == []

    code.write_text(ENCODER.format("0 * "))
    blind = ocvqa_json("probe", f"{code}:colours", "--world", "clevrtex", "--set", "draws=4", "--home", home)
    assert max(row["seen"] for row in blind["scores"]) < 2 < found["scores"][0]["seen"]
    assert "different benchmark versions" in ocvqa("leaderboard", *blind["cards"], *found["cards"], code=2).stderr
