"""A trained run as Jupyter shows it, and the explorer's controls."""

import html

import pytest
from commands import TINY
from commands import ocvqa as command

import ocvqa

pytestmark = pytest.mark.xdist_group("smoke")


@pytest.fixture(scope="module")
def results(home):
    command("run", TINY, "--home", home)
    return ocvqa.open_results(TINY, home)


def test_a_run_shows_what_was_scored(results):
    run = results.run("dinosaurv2")
    stored, table = run.predictions("cood"), results.summary().set_index("representation")
    assert 100 * stored["correct"].mean() == pytest.approx(table.loc["dinosaurv2", "cood"], abs=0.01)
    for each in stored.head(3).itertuples():
        reply = run.ask(each.question, each.image)
        assert reply[each.prediction] == pytest.approx(reply.iloc[0], abs=1e-3)
        assert reply.sum() == pytest.approx(1, abs=1e-4)
        assert f"<b>{each.answer}</b>" in run.scene(each.image).steps(each.program)


def test_a_mistake_is_named(results):
    run = results.run("dinosaurv2")
    for mistake, cause in [
        (lambda: run.scene(10**6), "has images 0 to"),
        (lambda: run.questions("codo"), "did you mean 'cood'"),
        (lambda: run.ask(" ", 0), "from 1 to"),
        (lambda: results.run("oracle").slot_masks(0), "no slot model"),
        (lambda: results.run("question-only").tokens(), "no image tokens"),
    ]:
        with pytest.raises(ocvqa.InputError, match=cause):
            mistake()


def test_browsing_and_filters(results):
    stored = results.run("dinosaurv2").predictions("cood")
    filters, moves, _, replies, card = results.explore().children
    (chosen_set, family, about, wrong, right), (back, forward, jump, count) = filters.children, moves.children
    forward.click()
    assert count.value == f"2 of {len(stored):,}" and stored["question"][1] in html.unescape(card.value)
    back.click()
    back.click()
    assert count.value == f"{len(stored):,} of {len(stored):,}"
    jump.value = " 1"
    assert "cood image 1," in card.value and count.value.startswith(f"{(stored['image'] < 1).sum() + 1} of")
    jump.value = "<b>"
    assert "about an image &lt;b&gt;" in replies.value and "cood image 1," in card.value
    wrong.value, family.value = "dinosaurv2", stored.loc[~stored["correct"], "family"].iloc[0]
    assert count.value == f"1 of {(~stored['correct'] & (stored['family'] == family.value)).sum():,}"
    right.value = "dinosaurv2"
    assert count.value == "No question matches."
    wrong.value = right.value = family.value = "(any)"
    about.value = about.options[1]
    assert 0 < int(count.value.split()[-1].replace(",", "")) < len(stored)
    chosen_set.value = "id"
    assert "id image" in card.value and "cood image" not in card.value


def test_the_button_and_enter_both_ask(results):
    _, _, asking, replies, _ = results.explore().children
    typed, button = asking.children
    typed.value = "Is there a cube?"
    for ask in button.click, lambda: typed._handle_custom_msg({"event": "submit"}, []):
        replies.value = ""
        ask()
        assert replies.value.count("%</td>") == len(results.runs())
