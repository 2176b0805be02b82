"""What holds for every generated question, over worlds and seeds. The checks read only programs and scenes."""

import json
import re
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ocvqa.data.datasets.audit import audit_questions
from ocvqa.data.questions.executor import answer, trace
from ocvqa.data.questions.generator import Generator, QuestionConfig
from ocvqa.data.questions.programs import parse_program, program_json
from ocvqa.data.questions.question_sets import generate_questions, load_questions
from ocvqa.data.questions.scene_index import Lexicon, SceneIndex
from ocvqa.data.questions.tags import tag_questions
from ocvqa.data.questions.templates import FAMILIES
from ocvqa.data.questions.toy_scenes import toy_scenes
from ocvqa.data.worlds.vocabulary import Attribute, Term, Vocabulary, split_part_name
from ocvqa.data.worlds.world import builtin_worlds, load_world
from ocvqa.vqa.experiment import load_experiment

SMALL = QuestionConfig(families=("zero_hop", "one_hop"), max_filters=2, phrasings=1, synonyms=False, balance="string")
BAD_ENGLISH = re.compile(r"\ba (?!uti|USB)[aeiou]|\ban (?!SUV)[^aeiou]|\ba other|sss|[_{}]|  |\b(\w+) \1\b")


@cache
def vocabulary_of(world):
    return load_world(world).vocabulary


def filters_before(program, number, prefix):
    """The filters that end at step `number`, and the step that they start from."""
    filters = {}
    while program[number].function.startswith(prefix):
        filters[program[number].function.removeprefix(prefix)] = program[number].value
        number = program[number].inputs[0]
    return filters, number


def parts_in_view(thing, filters):
    """The parts of an object, listed or not, that a person could take to fit `filters`."""
    showing = [name for name, pixels in thing["part_pixels"].items() if pixels]
    described = {
        name: thing | thing["parts"].get(name, {}) | {"partname": split_part_name(name)[1]} for name in showing
    }
    return [name for name, values in described.items() if filters.items() <= values.items()]


def check_referents(question, outputs, scene):
    objects, program = scene["objects"], question.program
    assert all(objects[number].get("pixels") != 0 for number in question.objects)
    for step, output in zip(program, outputs, strict=True):
        if step.function == "unique" and isinstance(output, int):
            assert output in question.objects
        elif step.function == "unique":
            owner, name = output
            assert objects[owner]["part_pixels"][name] > 20
            filters, start = filters_before(program, step.inputs[0], "partfilter_")
            field = outputs[program[start].inputs[0]]
            field = field if isinstance(field, list) else [field]
            assert [(i, part) for i in field for part in parts_in_view(objects[i], filters)] == [output]


def check_not_degenerate(program, outputs, index):
    """Each relation excludes an object that fits the filters after it, and the answer is not among the literals."""
    assert outputs[-1] not in [step.value for step in program]
    for number, step in enumerate(program):
        if step.function in ("unique", "count", "exist"):
            filters, start = filters_before(program, step.inputs[0], "filter_")
            if program[start].function.startswith(("relate", "same_", "intersect")):
                fitting = [
                    i for i in range(len(index.objects)) if all(index.having[f] >> i & 1 for f in filters.items())
                ]
                assert set(fitting) - set(outputs[start]), f"step {number} does not need its restriction"


def check_set(vocabulary, scenes, config, seed):
    generator, lexicon, count = Generator(config, vocabulary, seed, "train"), Lexicon(vocabulary), 0
    unasked = set(vocabulary.names) - set(vocabulary.asked)
    for scene in scenes:
        questions, index = generator.ask(scene), SceneIndex(lexicon.scene(scene, "scene"), lexicon)
        assert len({question.question for question in questions}) == len(questions) <= config.per_image
        count += len(questions)
        for question in questions:
            program = parse_program(json.loads(program_json(question.program)), vocabulary.names)
            assert answer(program, index) == question.answer
            assert question.answer in vocabulary.answers(6)
            assert not unasked & {step.function.partition("_")[2] for step in program}
            assert not BAD_ENGLISH.search(question.question), question.question
            outputs = trace(program, index)
            check_referents(question, outputs, scene)
            check_not_degenerate(program, outputs, index)
    return count


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("world", builtin_worlds())
def test_questions_are_sound_in_every_world(world, seed):
    scenes = toy_scenes(vocabulary_of(world), 30, seed)
    for scene in scenes[::5]:
        scene["objects"][0]["pixels"] = 0
    assert check_set(vocabulary_of(world), scenes, QuestionConfig(), seed) >= 38 * len(scenes)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    sizes=st.lists(st.integers(1, 12), min_size=2, max_size=5),
    hidden=st.integers(0, 4),
    limit=st.sampled_from([None, 1, 2, 4]),
    seed=st.integers(0, 2**32),
)
def test_questions_are_sound_for_any_vocabulary(sizes, hidden, limit, seed):
    names = ["shape", "size", "color", "finish", "mood"]
    attributes = tuple(
        Attribute(name=name, values=tuple(Term(name=f"{name}{i}") for i in range(size)), asked=name != names[hidden])
        for name, size in zip(names, sizes, strict=False)
    )
    vocabulary = Vocabulary(attributes=attributes)
    assert check_set(vocabulary, toy_scenes(vocabulary, 4, seed), QuestionConfig(max_filters=limit), seed) > 0


def tables(vocabulary, config, folder, counts):
    found = {}
    for seed, (name, count) in enumerate(counts.items()):
        generate_questions(folder, config, vocabulary, toy_scenes(vocabulary, count, seed), 0, name)
        found[name] = load_questions(folder)
    return found


@pytest.mark.parametrize("world", builtin_worlds())
def test_answers_are_balanced_and_all_reachable(world, tmp_path):
    vocabulary = vocabulary_of(world)
    sets = tables(vocabulary, QuestionConfig(), tmp_path, {"train": 300, "id": 50})
    train, audit = sets["train"], audit_questions(sets)
    parts = set(vocabulary.part_names)
    assert set(train.answer) - parts == set(vocabulary.answers(6)) - parts
    assert len(set(train.answer) & parts) >= 0.8 * len(parts)
    assert set(train.family) == set(FAMILIES) - (set() if parts else {"part"})
    assert audit["sets"][0]["per_image"] > 41.5 and audit["sets"][1]["guess_by_template"] < 42
    assert all(row["answers"] > 1 and row["top_share"] < 58 for row in audit["templates"] if row["n"] >= 50)


def test_a_restricted_generator_repeats_its_strings_without_giving_answers_away(tmp_path):
    audit = audit_questions(tables(vocabulary_of("clevrtex"), SMALL, tmp_path, {"train": 400, "id": 100}))
    train, test = audit["sets"]
    assert train["distinct_strings"] < 1000 and train["per_image"] > 41.5
    assert test["guess_by_string"] < 37


@pytest.mark.parametrize("world", builtin_worlds())
def test_the_small_presets_hold_their_shares_with_sound_questions(world, tmp_path):
    vocabulary, config = vocabulary_of(world), load_experiment("quick").questions
    scenes, lexicon = toy_scenes(vocabulary, 12), Lexicon(vocabulary)
    generate_questions(tmp_path, config.for_set("train"), vocabulary, scenes, 0, "train")
    table = load_questions(tmp_path).join(tag_questions(tmp_path, vocabulary))
    share = table.weight / table.weight.sum()
    assert share[table.whole_object].sum() > 1 / 3 and share.groupby(table.kind).sum().between(0.2, 0.5).all()
    exist = table[table.kind == "exist"].pivot_table("weight", "question", "answer", "sum")
    assert list(exist.yes) == pytest.approx(list(exist.no))
    indexes = [SceneIndex(lexicon.scene(scene, "scene"), lexicon) for scene in scenes]
    for row in table[::7].itertuples():
        program, index = parse_program(json.loads(row.program), vocabulary.names), indexes[row.image]
        assert answer(program, index) == row.answer
        check_not_degenerate(program, trace(program, index), index)


def test_a_longer_set_starts_with_the_same_questions(tmp_path):
    short, long = (tables(vocabulary_of("movic"), QuestionConfig(), tmp_path, {"train": n})["train"] for n in (5, 9))
    assert long[long.image < 5].equals(short)
