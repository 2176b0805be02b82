"""Commands that train nothing."""

import json
import os
from collections import Counter

import pytest
from commands import ocvqa, ocvqa_json

from ocvqa.core.files import DATA

SCENES = DATA / "examples/toy-photos/train/scenes.json"


def test_the_plan_of_the_paper(tmp_path):
    plan = ocvqa_json("plan", "paper", "--home", tmp_path / "home")
    assert Counter(run["study"] for run in plan["runs"]) == {
        "main": 252,
        "sample-size": 3 * 3 * 4 * 2 * 7,
        "backgrounds": 3 * 4 * 2,
        "slots": 3 * 4 * 2,
        "readers": 3 * 2 * 6,
        "swaps": 3 * 4 * 2,
    }
    table_6 = {641123, 688733, 600000, 718928, 617749, 643602, 652251, 762329, 809568}
    assert {run["steps"] for run in plan["runs"] if run["study"] == "main"} == table_6
    assert plan["images"] == 9 * 48_000 + 4 * 4_000
    assert not (tmp_path / "home").exists()


def test_generated_questions_are_answered(tmp_path):
    out = tmp_path / "new folder" / "questions.json"
    counts = ocvqa_json("questions", SCENES, "--out", out)
    answered = ocvqa_json("answer", SCENES, out)
    assert counts["questions"] == answered["questions"] == answered["agree"] > 20 * counts["scenes"]

    file = json.loads(out.read_text())
    file["questions"][0]["answer"] = "99"
    out.write_text(json.dumps(file))
    assert ocvqa_json("answer", SCENES, out)["agree"] == answered["agree"] - 1


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["run", "quick", "--set", "data.trian=5"], 2, "--set: data: unknown key 'trian'; did you mean 'train'?"),
        (["run", "quick", "--set", "representations=dinov3"], 2, "did you mean 'dinov2'?"),
        (["run", "paper", "--set", "data.train=1000000", "--set", "data.shard=1000000"], 1, "GB free"),
        (["report", "absent.csv"], 2, "absent.csv: no such file"),
        (["answer", SCENES, SCENES], 2, "questions"),
        (["status"], 2, "no experiment has been run here"),
    ],
)
def test_refusals_are_one_line(args, code, message, tmp_path):
    done = ocvqa(*args, "--json", "--home", tmp_path, code=code)
    assert message in done.stderr and len(done.stderr.splitlines()) == 1 and not done.stdout
    assert not (tmp_path / "artifacts").exists()


def test_names_that_the_terminal_cannot_show(tmp_path):
    world = tmp_path / "jouets.toml"
    world.write_text((DATA / "examples/toys.toml").read_text().replace("\nred =", '\n"rougeâtre" ='), "utf-8")
    assert r"rouge\xe2tre" in ocvqa("splits", world, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
