"""A trained run as Jupyter shows it, and the explorer's controls."""

import html
import warnings
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from commands import TINY
from commands import ocvqa as command

import ocvqa

pytestmark = pytest.mark.xdist_group("smoke")


@pytest.fixture(scope="module")
def results(home):
    command("run", TINY, "--home", home)
    return ocvqa.open_results(TINY, home)


@pytest.fixture(scope="module")
def run(results):
    return results.run("dinosaurv2")


@pytest.fixture(scope="module")
def stored(run):
    return run.predictions("cood")


@pytest.fixture
def ui(results):
    """The widgets of a new explorer, by name."""
    filters, moves, asking, *panes = results.explore().children
    names = "set family about wrong right previous next image count question ask message card masks".split()  # noqa: SIM905
    return SimpleNamespace(
        **dict(zip(names, [*filters.children, *moves.children, *asking.children, *panes], strict=True))
    )


def shows(ui, question):
    card = html.unescape(ui.card.value)
    return f">{question['question']}<" in card and f"cood image {question['image']}," in card


def test_a_run_shows_what_was_scored(results, run, stored):
    summary = results.summary().set_index("representation")
    assert 100 * stored["correct"].mean() == pytest.approx(summary.loc["dinosaurv2", "cood"], abs=0.01)
    for row in stored.head(3).itertuples():
        reply = run.ask(row.question, row.image)
        assert reply[row.prediction] == pytest.approx(reply.iloc[0], abs=1e-3)
        assert reply.sum() == pytest.approx(1, abs=1e-4)
        assert f"<b>{row.answer}</b>" in run.scene(row.image).steps(row.program)


def test_a_diagnosis_counts_every_question(run, stored):
    diagnosis = run.diagnose(worst=1)
    by_objects = diagnosis.by_objects
    assert by_objects["n"].sum() == len(stored) and diagnosis.by_combination["accuracy"].is_monotonic_increasing
    assert by_objects["accuracy"] @ by_objects["n"] == pytest.approx(100 * stored["correct"].sum(), abs=0.1)
    assert f'alt="cood image {diagnosis.worst["image"][0]}"' in diagnosis._repr_html_()


def test_a_mistake_is_named(results, run):
    for mistake, cause in [
        (lambda: run.scene(10**6), "has images 0 to"),
        (lambda: run.questions("codo"), "did you mean 'cood'"),
        (lambda: run.ask(" ", 0), "from 1 to"),
        (lambda: results.run("oracle").slot_masks(0), "no slot model"),
        (lambda: results.run("oracle").slot_model, "no slot model"),
        (lambda: results.run("question-only").tokens(), "no image tokens"),
    ]:
        with pytest.raises(ocvqa.InputError, match=cause):
            mistake()


def test_ask_names_the_question_and_its_unseen_words(run):
    with pytest.warns(UserWarning, match="no training question has 'flavor', 'zebra', so"):
        reply = run.ask("What Flavor is the zebra?", 0)
    assert "What Flavor is the zebra?" in repr(reply)
    with warnings.catch_warnings(action="error", category=UserWarning):
        run.ask(run.questions("train")["question"][0].upper(), 0)


def test_browsing_and_filters(ui, stored):
    ui.next.click()
    assert ui.count.value == f"2 of {len(stored):,}" and shows(ui, stored.loc[1])
    ui.previous.click()
    ui.previous.click()
    assert ui.count.value == f"{len(stored):,} of {len(stored):,}"
    ui.image.value = " 1"
    assert "cood image 1," in ui.card.value and ui.count.value.startswith(f"{(stored['image'] < 1).sum() + 1} of")
    wrong = stored[~stored["correct"]]
    ui.wrong.value, ui.family.value = "dinosaurv2", wrong["family"].iloc[0]
    assert ui.count.value.endswith(f" of {(wrong['family'] == ui.family.value).sum():,}")
    ui.right.value = "dinosaurv2"
    assert ui.count.value == "No question matches."
    ui.wrong.value = ui.right.value = "(any)"
    ui.family.value = "zero_hop"
    ui.set.value = "id"
    assert "id image" in ui.card.value and "cood image" not in ui.card.value and ui.family.value == "zero_hop"


def test_a_missing_image_and_a_hidden_one_get_different_messages(ui, run, stored):
    ui.family.value = "one_hop"
    [hidden, *_] = set(stored["image"]) - set(stored.query("family == 'one_hop'")["image"])
    [unasked, *_] = set(range(len(run.scenes()))) - set(stored["image"])
    card = ui.card.value
    for typed, message in [
        (9999, f"There is no image 9999: the cood set has images 0 to {len(run.scenes()) - 1}."),
        ("<b>", "There is no image &lt;b&gt;"),
        (hidden, f"The filters hide every question about image {hidden}."),
        (unasked, f"Image {unasked} has no questions."),
    ]:
        ui.image.value = str(typed)
        assert message in ui.message.value and ui.card.value == card


def test_about_finds_an_object_that_is_selected_or_named_though_absent(ui, run, stored):
    def objects(question):
        return [" ".join(values) for values in run.scene(question["image"]).objects.to_numpy()]

    [(_, naming)] = stored[stored["question"].str.contains("large blue ring")].iterrows()
    ui.about.value = "large blue ring"
    assert "large blue ring" not in objects(naming) and shows(ui, naming) and ui.count.value == "1 of 1"
    ui.about.value = objects(naming)[0]
    selecting = [row for _, row in stored.iterrows() if ui.about.value in (objects(row)[n] for n in row["objects"])]
    assert 0 < len(selecting) < len(stored) and ui.count.value.endswith(f" of {len(selecting)}")


def test_a_filter_keeps_the_question_or_else_the_image(ui, stored):
    last = stored.iloc[-1]
    ui.previous.click()
    ui.family.value = last["family"]
    assert shows(ui, last)
    ui.wrong.value = ui.right.value = "oracle"  # nothing matches
    ui.wrong.value = ui.right.value = "(any)"
    assert f"cood image {last['image']}," in ui.card.value
    ui.family.value = "zero_hop"
    zero_hop = stored.query("family == 'zero_hop'")
    assert zero_hop["image"].iloc[0] != last["image"] and shows(
        ui, zero_hop[zero_hop["image"] == last["image"]].iloc[0]
    )


def test_next_keeps_the_masks_open(ui, stored):
    ui.masks.selected_index = 0
    for image in stored["image"][1:3]:
        ui.next.click()
        assert ui.masks.selected_index == 0 and f'alt="cood image {image}"' in ui.masks.children[0].value


def test_a_card_lists_the_objects_and_explains_the_names(ui, run, stored):
    card = html.unescape(ui.card.value)
    assert all(f">{value}</td>" in card for value in run.scene(stored["image"][0]).objects.to_numpy().flat)
    assert "slots, learned on DINOv2" in card and "zero_hop: uses no spatial relation" in card
    assert ("one_hop: follows one spatial relation", "one_hop") in ui.family.options


def test_the_button_and_enter_both_ask(ui, results, stored):
    ui.question.value = "Is there a <zebra>?"
    for ask in ui.ask.click, lambda: ui.question._handle_custom_msg({"event": "submit"}, []):
        ui.message.value = ""
        ask()
        assert ui.message.value.count("%</td>") == len(results.runs())
    assert f"cood image {stored['image'][0]}: <b>Is there a &lt;zebra&gt;?</b>" in ui.message.value
    assert "No reader has seen “zebra” in training" in ui.message.value
    ui.question.value = "Is there a ball?"
    ui.ask.click()
    assert "Is there a ball?" in ui.message.value and "No reader" not in ui.message.value


def test_the_tour_hides_the_explorers_picture_in_jupyterlab():
    cells = nbformat.read(Path(__file__).parents[1] / "nbs/guide/tour.ipynb", 4).cells
    [text] = [cell.source for cell in cells if "images/explorer" in cell.source]
    assert "images/explorer" in text.partition('<div style="display:none" class="d-block">')[2].partition("</div>")[0]
