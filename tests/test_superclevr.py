"""The Super-CLEVR-style world's TOML file against its meshes, the paper and Super-CLEVR's own scenes."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pytest

from ocvqa.data.questions.generator import Generator, QuestionConfig
from ocvqa.data.questions.toy_scenes import toy_scenes
from ocvqa.data.render.assets.catalog import builtin_shapes
from ocvqa.data.worlds.splits import make_splits
from ocvqa.data.worlds.vocabulary import spoken_part_name
from ocvqa.data.worlds.world import load_world

WORLD = load_world("superclevr")
SCENES = Path(__file__).parents[2] / "shared/samples/superclevr/scenes.json"


def test_attributes_and_splits_have_the_papers_sizes():
    sizes = [(attribute.name, len(attribute.values)) for attribute in WORLD.vocabulary.attributes]
    assert sizes == [("size", 2), ("color", 8), ("material", 2), ("texture", 4), ("shape", 21)]
    splits = make_splits(WORLD.vocabulary, WORLD.splits, seed=0)
    assert {name: len(split) for name, split in splits.items()} == {"cood": 533, "easy": 288, "medium": 155, "hard": 48}


def test_each_shape_has_a_mesh_of_its_own():
    assert sorted(look.mesh for look in WORLD.looks["shape"].values()) == sorted(builtin_shapes("vehicles"))


def test_the_listed_parts_are_those_that_the_meshes_have():
    names = {piece.part for shape in builtin_shapes("vehicles").values() for piece in shape() if piece.part}
    assert set(map(spoken_part_name, names - {"spare_wheel"})) == set(WORLD.vocabulary.part_names)
    assert len(WORLD.vocabulary.answers(WORLD.max_objects)) == 100


def test_a_position_that_the_world_does_not_list_is_never_an_answer():
    def names_asked(vocabulary):
        generator = Generator(QuestionConfig(families=("part",)), vocabulary, 0, "train")
        asked = [question for scene in toy_scenes(WORLD.vocabulary, 10) for question in generator.ask(scene)]
        return {question.answer for question in asked if question.attribute == "part"}

    fewer = replace(
        WORLD.vocabulary, parts=tuple(replace(p, positions=p.positions[:1]) for p in WORLD.vocabulary.parts)
    )
    assert set() < names_asked(fewer) <= set(fewer.part_names)
    assert names_asked(WORLD.vocabulary) - set(fewer.part_names)


@pytest.mark.parametrize("mesh", builtin_shapes("vehicles"))
def test_recolouring_changes_a_whole_part_and_never_the_whole_vehicle(mesh):
    uses_look = defaultdict(set)
    for piece in builtin_shapes("vehicles")[mesh]():
        uses_look[piece.part].add(piece.paint is None)
    assert True in uses_look.pop(None)
    assert len(uses_look) > WORLD.layout.max_parts
    assert all(len(kinds) == 1 for kinds in uses_look.values())


@pytest.mark.skipif(not SCENES.exists(), reason="Super-CLEVR's sample scenes are not here")
def test_super_clevrs_own_shape_names_are_known():
    known = {name for term in WORLD.vocabulary.attributes[-1].values for name in (term.name, *term.aliases)}
    assert {thing["shape"] for scene in json.loads(SCENES.read_text())["scenes"] for thing in scene["objects"]} <= known
