"""The question engine on public CLEVR, CLEVRTex-format and Super-CLEVR files, where those are at hand."""

import json
import re
from pathlib import Path

import pytest

from ocvqa.data.questions.clevr_files import infer_vocabulary, read_scenes
from ocvqa.data.questions.commands import answer_questions, write_questions
from ocvqa.data.questions.question_sets import import_questions, load_questions

SAMPLES = Path(__file__).parents[2] / "shared" / "samples"
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public sample files are not here")

CLEVR, CLEVRTEX, SUPERCLEVR = "clevr/val_scenes.json", "clevrtex_own_scenes/scenes.json", "superclevr/scenes.json"
PAIRS = [
    (CLEVR, "val_questions_original_generator.json"),
    (CLEVR, "val_questions_released_programs_rebuilt.json"),
    (CLEVRTEX, "questions_fork_generator.json"),
    (SUPERCLEVR, "questions_original_generator.json"),
    (SUPERCLEVR, "questions_part_original_generator.json"),
    (SUPERCLEVR, "questions_published_programs_rebuilt.json"),
    (SUPERCLEVR, "questions_part_published_programs_rebuilt.json"),
]


def stored_answers(path):
    entries = json.loads(path.read_text())["questions"]
    entries = [entry for group in entries.values() for entry in group] if isinstance(entries, dict) else entries
    return [{"True": "yes", "False": "no"}.get(str(entry["answer"]), str(entry["answer"])) for entry in entries]


@pytest.mark.parametrize(("scenes", "questions"), PAIRS)
def test_programs_give_the_public_answers(scenes, questions, tmp_path):
    scenes, questions = SAMPLES / scenes, (SAMPLES / scenes).with_name(questions)
    expected = stored_answers(questions)
    result = answer_questions(scenes, questions)
    assert result == {"questions": len(expected), "agree": len(expected), "answers": expected}

    checked = read_scenes(scenes)
    import_questions(tmp_path, questions, infer_vocabulary(checked), checked)
    assert sorted(load_questions(tmp_path).answer) == sorted(expected)


@pytest.mark.parametrize("scenes", [CLEVR, "clevr/train_scenes_for_images.json", CLEVRTEX, SUPERCLEVR])
def test_questions_are_written_for_public_scenes(scenes, tmp_path):
    out = tmp_path / "questions.json"
    written = write_questions(SAMPLES / scenes, out)
    assert written["questions"] == 42 * written["scenes"]
    assert answer_questions(SAMPLES / scenes, out)["agree"] == written["questions"]
    content = json.loads(out.read_text())
    assert content["info"]["format_version"] == 1
    assert ("part" in {entry["family"] for entry in content["questions"]}) == (scenes == SUPERCLEVR)
    short_name = r"\b(school|road|tandem|utility|double|articulated)\b(?! bus| bike)"
    for entry in content["questions"]:
        assert not re.search(rf"{short_name}|_|\ba (?!util)[aeiou]|toruss|buss", entry["question"])


@pytest.mark.parametrize("scenes", [CLEVR, SUPERCLEVR])
def test_relationships_follow_from_coordinates(scenes, tmp_path):
    content = json.loads((SAMPLES / scenes).read_text())
    given = [scene.pop("relationships") for scene in content["scenes"]]
    (tmp_path / "bare.json").write_text(json.dumps(content))
    assert [scene["relationships"] for scene in read_scenes(tmp_path / "bare.json")] == given
