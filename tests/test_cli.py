"""Commands that train nothing."""

import json
import os
from collections import Counter

import pytest
from commands import ocvqa, ocvqa_json
from scipy.stats import ttest_ind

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


def test_seeds_that_share_nothing_are_not_paired(tmp_path):
    """Made-up accuracies, whose differences are alike from seed to seed only by chance."""
    values = {"Mine": [61.0, 65.0, 63.0], "dinov2": [62.0, 66.1, 63.9]}
    lines = ["world,split,representation,reader,seed,train_images,step,flops,test_set,accuracy,n"]
    lines += [f"w,easy,{name},tf2,{seed},8,1,1,cood,{values[name][seed]},9" for name in values for seed in range(3)]
    (tmp_path / "mine.csv").write_text("\n".join(lines))
    found = ocvqa_json("difference", tmp_path / "mine.csv", "mine", "DINOv2")["differences"][0]
    welch = ttest_ind(*values.values(), equal_var=False).confidence_interval()
    assert [found[key] for key in ("difference", "ci_low", "ci_high")] == pytest.approx([-1, *welch])
    assert (found["measure"], found["ahead"], found["seeds"]) == ("cood", "undecided", 3)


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
        (["probe", "dinov2", "--set", "encoder.size=100000"], 2, "size: Input should be less than or equal to 2048"),
        (["report", "absent.csv"], 2, "absent.csv: no such file"),
        (["difference", "published", "dinov2", "dinosaur2"], 2, "did you mean 'dinosaurv2'?"),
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
