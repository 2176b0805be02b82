"""Every claim gives each verdict on made-up results. No number in this file is a measurement."""

from functools import cache
from itertools import chain, product
from math import log2

import pandas as pd
import pytest

from ocvqa.core.seeding import rng_for
from ocvqa.data.builtin_names import SPLITS
from ocvqa.report.results import Results
from ocvqa.report.schemas import MAIN_READERS, RUN
from ocvqa.report.score_grid import Grid
from ocvqa.vqa.analysis.claims import CLAIMS, judge

pytestmark = pytest.mark.xdist_group("claims")
FULL, LAST = 4096, 32
COOD, ID = {"easy": 70, "medium": 55, "hard": 45}, {"easy": 70, "medium": 74, "hard": 78}
MODELS = {  # FLOPs a step, and points above the split's level with TF 2 and with TF 5
    "question-only": (1, -35, -34),
    "oracle": (1, 20, 21),
    "dinov2": (4, 0, 14),
    "dinov2+ca": (1, -2, 9),
    "dinov2+kmeans7": (1, -12, 1),
    "dinov2+kmeans128": (4, -1, 16.5),
    "dinosaurv2": (1, 8, 12),
    "dinosaurv2+ca": (4, -5, 7),
}


def truth(split, name, reader, size, step, test_set):
    """An accuracy in a world where all that the paper claims is so."""
    if (name, test_set) == ("oracle", "id"):
        return 98
    large = reader == "tf5"
    skill = MODELS[name][1 + large] + 5 * (large and (name, split) == ("dinosaurv2", "hard"))
    few_images = log2(FULL / size) * ({"easy": 2, "medium": 1.5, "hard": 1}[split] + 2 * (name == "dinov2"))
    return (ID if test_set == "id" else COOD)[split] + skill - few_images - log2(LAST / step) * (4 if large else 1)


@cache
def truths():
    rows = []
    for split, name, reader, size, seed in product(SPLITS, MODELS, MAIN_READERS, [512, 2048, FULL], range(3)):
        if size == FULL or name in ("dinov2", "dinosaurv2"):
            run = dict(zip(RUN, ["clevrtex", split, name, 0, reader, seed, size], strict=True))
            for test_set, step in [("id", LAST), *product(["cood"], [LAST // 16, LAST // 4, LAST])]:
                flops = step * MODELS[name][0] * (2 if reader == "tf5" else 1)
                accuracy = truth(split, name, reader, size, step, test_set)
                rows.append(run | {"test_set": test_set, "step": step, "flops": flops, "accuracy": accuracy})
    return pd.DataFrame(rows)


def noisy(rows, sd):
    """Seeds that scatter around the truth."""
    noise = pd.Series(rng_for(0, "claims").normal(0, sd, len(rows)), rows.index)
    others = [rows[column] for column in [*RUN, "test_set", "step"] if column != "seed"]
    return rows.assign(accuracy=rows["accuracy"] + noise - noise.groupby(others).transform("mean"))


def changed(test_set, change):
    return truths().assign(accuracy=lambda t: t["accuracy"].mask(t["test_set"] == test_set, change))


SCENARIOS = {
    "as claimed": truths,
    "COOD reversed": lambda: changed("cood", lambda accuracy: 100 - accuracy),
    "ID reversed": lambda: changed("id", lambda accuracy: 100 - accuracy),
    "COOD exaggerated": lambda: changed("cood", lambda accuracy: 3 * accuracy),
    "seeds disagree": lambda: noisy(truths(), 200),
    "one seed": lambda: truths().query("seed == 0"),
    "other models": lambda: truths().query("representation == 'dinov2'").replace({"dinov2": "dinov2+sa"}),
}


def deviating(settings):
    return {"deviations": [{"setting": name, "ours": value} for name, value in settings.items()]}


def verdicts(rows, experiment=None):
    judged = judge(Grid(Results(deviating({}) if experiment is None else experiment, {"results": noisy(rows, 0.02)})))
    assert set(judged["backbone"]) <= {"", "dinov2"} and set(judged["world"]) == set(rows["world"]), "only what ran"
    return judged.set_index("claim")["verdict"]


@cache
def verdicts_when(scenario):
    return verdicts(SCENARIOS[scenario]())


@pytest.mark.parametrize("claim", [claim.id for claim in chain(*CLAIMS.values())])
def test_each_verdict(claim):
    against = {"4.1a": "ID reversed", "4.1c": "ID reversed", "4.3c": "COOD exaggerated"}.get(claim, "COOD reversed")
    wanted = {"as claimed": "supported", against: "contradicted", "one seed": "undecided", "other models": "not run"}
    if claim not in ("4.1e", "4.1f"):  # a correlation is over the seeds' means
        wanted["seeds disagree"] = "undecided"
    assert {scenario: verdicts_when(scenario)[claim] for scenario in wanted} == wanted


def test_a_claim_about_all_is_not_supported_by_some():
    found = verdicts(truths().query("representation != 'dinov2+ca' and split != 'medium'"))
    assert found[["4.3a", "4.4b", "4.3b", "4.4a"]].tolist() == ["undecided"] * 2 + ["supported"] * 2


def test_a_late_lead_of_dense_counts_against_any_budget():
    rows = truths()
    late = (rows["representation"] == "dinov2") & (rows["step"] == LAST)
    found = verdicts(rows.assign(accuracy=rows["accuracy"] + 7 * late))
    assert found[["4.3b", "4.3d"]].tolist() == ["supported", "contradicted"]


def test_checkpoints_in_mid_schedule_decide_nothing():
    found = verdicts(truths(), deviating({"training.optimizer.schedule": "cosine"}))
    assert set(found.index[found != "agrees"]) == {"4.3a", "4.3b", "4.3d", "4.3e", "4.3f"}


def test_only_a_deviation_that_bears_on_a_claim_changes_its_words():
    words = {"supported": "agrees", "contradicted": "differs at this scale"}
    wanted = verdicts_when("COOD reversed").replace(words)
    wanted[["4.1a", "4.1b"]] = ["supported", "contradicted"]  # the oracle has no slots
    found = verdicts(SCENARIOS["COOD reversed"](), deviating({"slot_training.steps": 1500, "data.test": 200}))
    assert found.equals(wanted) and set(words.values()) < set(found)


@pytest.mark.parametrize("world, experiment", [("clevrtex", {}), ("toys", deviating({}))], ids=["bare", "own world"])
def test_what_is_not_known_to_follow_the_paper_cannot_support_it(world, experiment):
    found = verdicts(truths().query("split == 'easy' and reader == 'tf2'").assign(world=world), experiment)
    assert found["4.2a"] == "agrees" and "supported" not in set(found)
