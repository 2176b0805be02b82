"""Damaged scene, question and template files either work or raise InputError."""

import copy
import json
import random
from contextlib import suppress

import pytest

from ocvqa.core.errors import InputError
from ocvqa.core.files import DATA
from ocvqa.data.questions.clevr_files import read_scenes
from ocvqa.data.questions.commands import answer_questions, write_questions
from ocvqa.data.questions.question_sets import import_questions
from ocvqa.data.questions.templates import read_templates
from ocvqa.data.questions.toy_scenes import toy_scenes, toy_vocabulary

JUNK = [None, True, -1, 0, 1, 2.5, 10**400, float("nan"), "", " ", "_", "red", "unique", "é\ud800", [], [[]], [0], {}]
JUNK += [{"": {}}, {"left": 1}, ["left", "x"], "scene", "object2part", "count", "query_shape"]


def places(value):
    """Every (container, key) in a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged(content, rng):
    content = copy.deepcopy(content)
    for _ in range(rng.randint(1, 2)):
        container, key = rng.choice(list(places(content)) or [([0], 0)])
        how = rng.random()
        if how < 0.2:
            del container[key]
        elif how < 0.3 and isinstance(container, dict):
            container[rng.choice(["", "_", "Shape", "parts", "pixels", "count"])] = container.pop(key)
        else:
            container[key] = copy.deepcopy(rng.choice(JUNK))
    return json.dumps(content)


@pytest.fixture
def files(tmp_path):
    scenes, questions = tmp_path / "scenes.json", tmp_path / "questions.json"
    scenes.write_text(json.dumps({"scenes": toy_scenes(toy_vocabulary(), 1)}))
    write_questions(scenes, questions, toy_vocabulary())
    return scenes, questions


@pytest.mark.parametrize("relationships", [False, True])
def test_damaged_scenes(files, tmp_path, relationships):
    scenes, questions = files
    content, rng = json.loads(scenes.read_text()), random.Random(0)
    if relationships:
        content["scenes"] = read_scenes(scenes)
    for _ in range(200):
        scenes.write_text(damaged(content, rng))
        with suppress(InputError):
            write_questions(scenes, tmp_path / "out.json")
        with suppress(InputError):
            answer_questions(scenes, questions)


@pytest.mark.parametrize("with_vocabulary", [False, True])
def test_damaged_questions(files, tmp_path, with_vocabulary):
    scenes, questions = files
    content, checked, rng = json.loads(questions.read_text()), read_scenes(scenes), random.Random(0)
    for _ in range(400):
        few = {"info": content["info"] if with_vocabulary else {}, "questions": rng.sample(content["questions"], 1)}
        questions.write_text(damaged(few, rng))
        with suppress(InputError):
            answer_questions(scenes, questions)
        with suppress(InputError):
            import_questions(tmp_path, questions, toy_vocabulary(), checked)


def test_damaged_templates(tmp_path):
    rng, path = random.Random(0), tmp_path / "family.toml"
    originals = [file.read_text() for file in sorted((DATA / "templates").glob("*.toml"))]
    pieces = ["", *'(){},"*:=x1', "the(", "\\u0000", "(" * 300, "\n", "[[templates]]"]
    refused = 0
    for _ in range(500):
        text = rng.choice(originals)
        at = rng.randrange(len(text))
        path.write_text(text[:at] + rng.choice(pieces) + text[at + rng.randint(0, 6) :])
        try:
            read_templates(path)
        except InputError:
            refused += 1
    assert 100 < refused < 500
