"""Whatever an experiment's file holds, reading it gives an experiment or one of our own errors."""

import contextlib

from hypothesis import given, settings
from hypothesis import strategies as st

from ocvqa.core.errors import InputError
from ocvqa.core.files import DATA
from ocvqa.core.settings import parse_overrides, plain
from ocvqa.vqa.experiment import Experiment, flatten, load_experiment
from ocvqa.vqa.run_grid import runs_of
from ocvqa.vqa.stages.data import datasets_of

SEEDED = settings(derandomize=True, max_examples=300, deadline=None, database=None)
QUICK = (DATA / "presets/quick.toml").read_bytes()
LEAVES = [key for key, _ in flatten(plain(Experiment()))] + ["extends", "encoders.a", "encoders.a.source", "studies.b"]
KEYS = sorted({*LEAVES, *(key.rpartition(".")[0] for key in LEAVES)} - {""})
VALUES = st.sampled_from(
    ["0", "-1", "3", "1e999", "nan", "true", '""', '"\\u0000"', "~x", "[]", "[[]]", '["a"]', "{}", "{a=1}", "[{}]"]
) | st.text(max_size=8)


@SEEDED
@given(st.sampled_from(KEYS), VALUES)
def test_any_value_for_any_key(key, value):
    with contextlib.suppress(InputError):
        experiment = load_experiment("quick", parse_overrides([f"{key}={value}"]))
        assert runs_of(experiment, datasets_of(experiment)) or experiment.studies["main"].worlds


@SEEDED
@given(st.integers(0, len(QUICK)), st.integers(0, 30), st.binary(max_size=4))
def test_any_damage_to_a_file(tmp_path_factory, place, cut, inserted):
    path = tmp_path_factory.getbasetemp() / "damaged.toml"
    path.write_bytes(QUICK[:place] + inserted + QUICK[place + cut :])
    try:
        assert isinstance(load_experiment(path), Experiment)
    except InputError as error:
        assert str(error).startswith(str(path))
