"""Pin a release: write down what later versions must keep, in a folder named after its version or commit.

    PYTHON tests/release/pin.py NAME

`PYTHON` is that of an environment in which a checkout of the release is installed. test_release.py puts the same
questions to today's code, with the functions of this file. A folder is written once:

    data/          the release's presets and worlds, so that ours are free to change
    keys.json      the artifact keys of its presets and of the object probe
    surface.txt    the names, flags, settings and JSON keys that its manual shows, one to a line
    home.tar.xz    its shipped cards, and a home with its inputs. There it ran tiny.toml and own.toml, probed mine.py
                   and scored answers.csv
    contents.json  what it read back from that home
    cards.json     the scores that it read from those cards

The first release, 0.1.0, had no object probe and no `score`, and its home holds no user's code.
"""

import argparse
import contextlib
import inspect
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

import ocvqa
from ocvqa import cli
from ocvqa.core.files import DATA
from ocvqa.data.worlds import world
from ocvqa.encoders.masks import SlotMasks
from ocvqa.engine.jobs import walk
from ocvqa.probing.run import Probing
from ocvqa.vqa.experiment import load_experiment
from ocvqa.vqa.pipeline import Pipeline

HERE = Path(__file__).parent
INPUTS = ("tiny.toml", "own.toml", "mine.py")
PRESETS = ("smoke", "quick", "laptop", "paper", "probe")
PROBED = ("oracle", "dinov2", "dinov2+kmeans7", "dinov2+kmeans128", "dinosaurv2", "siglip2", "siglipsaur2")
SHORT_PROBE = ("--set", "steps=10", "--set", "draws=4", "--set", "shares=0.6")
TABLES = ("results", "breakdown", "costs", "images", "losses", "slots")


def unpack(release, folder):
    """Lay out a release's files in `folder`. The archive restores the images' times, which enter their keys."""
    shutil.copytree(release / "data", folder / "data")
    with tarfile.open(release / "home.tar.xz") as archive:
        archive.extractall(folder, filter="data")


@contextlib.contextmanager
def presets_and_worlds_in(data):
    with mock.patch.object(inspect.getmodule(load_experiment), "DATA", data), mock.patch.object(world, "DATA", data):
        yield


def jobs_of(experiment):
    """All but the report, whose key holds the reporting code on purpose. "probe" is that of the builtin encoders."""
    if experiment == "probe":
        as_released = {"encoder": {"layer": "last"}, "slots": {"max_norm": 0}}
        probing = Probing([(None, name) for name in PROBED], settings=as_released)
        return walk(trial.probe for row in probing.rows for [trial] in probing.trials(row).values())
    return walk([Pipeline(load_experiment(experiment)).results])


def short_key(job):
    return job.name.partition("/")[2][:8]


def keys(preset):
    """How the keys of each kind of job begin, with the kinds in the order of the flow."""
    by_kind = defaultdict(list)
    for job in jobs_of(preset):
        by_kind[job.kind].append(short_key(job))
    return {kind: " ".join(sorted(names)) for kind, names in by_kind.items()}


def _signature(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    yield f"{name} needs {[p.name for p in parameters if p.default is p.empty and p.kind not in variadic]}"
    for place, each in enumerate(parameters):
        yield f"{name} takes {each.replace(annotation=each.empty)}"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {each.name} in place {place}"


def _is_in_manual(thing, member):
    """The API page shows a class's docstring and its own methods and properties, and indexes what can be indexed."""
    if member.startswith("_"):
        return member == "__getitem__" or hasattr(thing, "to_huggingface")  # a dataset also has a length
    is_listed = isinstance(own := vars(type(thing)).get(member), property | cached_property) or callable(own)
    return is_listed or member in re.findall(r"`(\w+)`", type(thing).__doc__)


def _members(name, thing, manual_only):
    if isinstance(thing, pd.DataFrame):
        yield from (f"{name} has the column {column}" for column in thing)
        yield from (f"{name} has attrs[{key!r}]" for key in thing.attrs)
        return
    for member in dir(thing):
        is_public = not member.startswith("_") or member in ("__getitem__", "__len__")
        if is_public and (not manual_only or _is_in_manual(thing, member)):
            yield f"{name} has {member}"
            if not member.startswith("_") and inspect.isfunction(found := inspect.getattr_static(thing, member)):
                yield from _signature(f"{name}.{member}", found)


def has_own_code(folder):
    return (folder / "mine.py").exists()


def own_card(folder):
    [path] = folder.glob("home/experiments/probe+*/cards/*.json")
    return path


def python_surface(folder, manual_only=False):
    """What `import ocvqa` offers, and the objects that it returns."""
    for name in ocvqa.__all__:
        if inspect.isclass(found := getattr(ocvqa, name)):
            yield from (f"ocvqa.{name} is a {base.__name__}" for base in found.__mro__[:-2])
        else:
            yield from _signature(f"ocvqa.{name}", found)
    results, toys = ocvqa.open_results("tiny", folder / "home"), ocvqa.open_world(folder / "data/examples/toys.toml")
    run = results.run("small+slots", world="toys")
    things = {"results": results, "results.summary()": results.summary(), "results.splits()": results.splits()}
    things |= {f"results[{name!r}]": results[name] for name in TABLES}
    things |= {"run": run, "run.scene()": run.scene(0), "run.tokens()": run.tokens()}
    things |= {"run.questions()": run.questions(), "run.predictions()": run.predictions()}
    things |= {"world": toys, "world.splits()": toys.splits()}
    if has_own_code(folder):
        things |= {"run.diagnose()": run.diagnose(), "results.difference()": results.difference("small", "oracle")}
        things["dataset"] = ocvqa.open_dataset(folder / "tiny.toml", world="toys", home=folder / "home")
        yield from (f"dataset[0] has {key}" for key in things["dataset"][0])
    for name, thing in things.items():
        yield from _members(name, thing, manual_only)
    yield from (f"run.columns has {name}" for name in run.columns)


def _flags(name, parser):
    places = [action for action in parser._actions if not action.option_strings]
    yield f"{name} needs the flags {[a.option_strings[-1] for a in parser._actions if a.required and a not in places]}"
    yield f"{name} needs {sum(action.nargs not in ('*', '?') for action in places)} arguments"
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command, its_parser in action.choices.items():
                yield from _flags(f"{name} {command}", its_parser)
            continue
        does = type(action).__name__.strip("_").removesuffix("Action").lower()
        default = "" if action.default in (None, argparse.SUPPRESS) else f", default {action.default!r}"
        for flag in action.option_strings or [f"argument {places.index(action)}"]:
            yield f"{name} {flag}: {does}{f' {action.nargs}' if action.nargs else ''}{default}"
            yield from (f"{name} {flag} may be {choice}" for choice in action.choices or ())


def flag_surface(folder):
    """Every command and flag."""
    stop = mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit)
    with stop as parse_args, contextlib.suppress(SystemExit):
        cli.main([])
    yield from _flags("ocvqa", parse_args.call_args.args[0])


def _settings(place, schema, definitions):
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    yield from (f"{place} may be {value!r}" for value in schema.get("enum", ()))
    for name, inner in schema.get("properties", {}).items():
        yield f"{place}.{name} {'is needed' if name in schema.get('required', ()) else 'is optional'}"
        yield from _settings(f"{place}.{name}", inner, definitions)
    for inner in schema.get("anyOf", ()):
        yield from _settings(place, inner, definitions)
    for inner in (schema.get("additionalProperties"), schema.get("items")):
        if isinstance(inner, dict):
            yield from _settings(f"{place}.*", inner, definitions)


def file_surface(folder):
    """Every key of an experiment file and of a world file."""
    tables = {"experiment": type(load_experiment(folder / "tiny.toml")), "world": world._WorldFile}
    for name, table in (tables | {"world.attributes.*.*": world._Value}).items():
        schema = TypeAdapter(table).json_schema()
        yield from _settings(f"file {name}", schema, schema.get("$defs"))


def in_own_process(*args):
    return subprocess.check_output([Path(sys.executable).with_name("ocvqa"), *args])


def printed(folder, *args):
    """What a command prints with --json. Those that start workers get a process of their own."""
    args = [*map(str, args), "--json", "--home", str(folder / "home")]
    if args[0] in ("run", "probe", "score", "export", "images"):
        return json.loads(in_own_process(*args))
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert cli.main(args) == 0, out.getvalue()
    return json.loads(out.getvalue())


def _json_keys(place, value):
    kinds = {dict: "an object", list: "a list", str: "text", bool: "true or false", int: "a number", float: "a number"}
    if value is not None:
        yield f"{place} is {kinds[type(value)]}"
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield from _json_keys(f"{place}.{key}", inner)
    for inner in value if isinstance(value, list) else ():
        yield from _json_keys(f"{place}[]", inner)


def json_surface(folder):
    """The JSON of the commands that need no user's code. This runs tiny.toml again."""
    scenes, questions = folder / "data/examples/toy-photos/val/scenes.json", folder / "questions.json"
    commands = {
        "plan": [folder / "tiny.toml"],
        "run": [folder / "tiny.toml"],
        "report": ["tiny", "--only", "table-10"],
        "splits": [folder / "data/examples/toys.toml"],
        "questions": [scenes, "--out", questions],
        "answer": [scenes, questions],
        "bench": ["questions"],
        **{name: [] for name in ("doctor", "status", "verify", "clean")},
    }
    for name, args in commands.items():
        yield from _json_keys(f"ocvqa {name} --json: $", printed(folder, name, *args))


def own_json_surface(folder):
    """The JSON of the commands that serve a user's own model."""
    photos = ["--world", "toy-photos"]
    commands = {
        "leaderboard": [own_card(folder), "--against", "mine"],
        "probe": [f"mine={folder / 'mine.py'}:encode", "--world", folder / "data/examples/toy-photos", *SHORT_PROBE],
        "score": [folder / "tiny.toml", folder / "answers.csv", *photos],
        "difference": ["tiny", "small", "oracle"],
        "export": [folder / "tiny.toml", *photos, "--out", folder / "exported"],
        "images": [folder / "tiny.toml", *photos, "--out", folder / "pictures"],
    }
    for name, args in commands.items():
        yield from _json_keys(f"ocvqa {name} --json: $", printed(folder, name, *args))


def check_surface(surface, release, folder):
    """Assert that `surface` still gives every line that it gave in `release`."""
    parts = [part.splitlines() for part in (release / "surface.txt").read_text().split("\n\n")]
    [pinned] = [set(lines) for title, *lines in parts if title == f"# {surface.__name__}"]
    lost = sorted(pinned - set(surface(folder)))
    assert pinned and not lost, "\n".join([f"These held in {release.name}, and no longer do:", *lost])


def _surface_text(folder):
    parts = {"python_surface": python_surface(folder, manual_only=True)}
    parts |= {each.__name__: each(folder) for each in (flag_surface, file_surface, json_surface, own_json_surface)}
    return "\n\n".join("\n".join([f"# {title}", *sorted(set(lines))]) for title, lines in parts.items()) + "\n"


def _sizes(model):
    return [sum(each.numel() for each in model.parameters()), sum(p.abs().sum().item() for p in model.parameters())]


def run_contents(run):
    """Numbers that tell whether all of a run was read, and read rightly."""
    scene, first = run.scene(0), run.questions().iloc[0]
    found = {"scenes": [len(run.scenes(name)) for name in run.sets], "reader": _sizes(run.reader)}
    found["scene"] = [*scene.image.size, int(scene.mask.sum()), len(scene.description["objects"])]
    found["predictions"] = [run.answers.index(answer) for answer in run.predictions()["prediction"]]
    found["probabilities"] = run.ask(first["question"], first["image"])[run.answers].tolist()
    if run.columns["representation"] != "question-only":
        found["tokens"] = [*(tokens := run.tokens()[:]).shape, abs(tokens.astype(float)).sum()]
    if run.columns["slots"]:
        found["slot_model"] = _sizes(run.slot_model)
    return {name: [float(f"{number:.6g}") for number in numbers] for name, numbers in found.items()}


def _table_contents(results):
    found = {}
    for name in TABLES:
        sums = results[name].select_dtypes("number").sum()
        found |= {f"{name}: {column}": [len(results[name]), float(total)] for column, total in sums.items()}
    return found


def outside_results(folder):
    """The results of answers.csv, beside those of tiny.toml."""
    [path] = folder.glob("home/experiments/tiny+answers*/results/results.csv")
    return ocvqa.open_results(path)


def _own_contents(folder):
    own, outside = ocvqa.open_results("own", folder / "home"), outside_results(folder)
    found = {f"own {name}": numbers for name, numbers in _table_contents(own).items()}
    found |= {f"own run: {name}": numbers for name, numbers in run_contents(own.run("mine")).items()}
    found |= {f"outside {name}": numbers for name, numbers in _table_contents(outside).items()}
    found["outside run: correct"] = outside.run("answers").predictions()["correct"].astype(int).tolist()
    shards = [path.parent for path in folder.glob("home/artifacts/*/*/segments.zip")]
    found["own masks"] = np.bincount(SlotMasks(sorted(shards)).labels(0, (128, 128)).ravel()).tolist()
    return found


def contents(folder):
    """Sums over each table, and the contents of each run, that the Python API reads from the home."""
    results = ocvqa.open_results("tiny", folder / "home")
    found = _table_contents(results)
    for run in results.runs():
        about = f"{run.columns['world']} {run.columns['representation']}"
        found |= {f"{about}: {name}": numbers for name, numbers in run_contents(run).items()}
    return found | _own_contents(folder) if has_own_code(folder) else found


def ranked(folder, *cards):
    """The scores of each row that `ocvqa leaderboard` prints."""
    rows = printed(folder, "leaderboard", *cards)["rows"]
    return [[round(row[key], 2) for key in ("seen", "unseen", "ci_low", "ci_high")] for row in rows]


def card_scores(folder):
    return {"shipped": ranked(folder, *sorted(folder.glob("cards/*.json"))), "own": ranked(folder, own_card(folder))}


def _write_home(release, folder):
    shutil.copytree(DATA / "examples", folder / "data/examples")
    shutil.copytree(DATA / "leaderboard", folder / "cards")
    for path in (folder / "data/examples").rglob("*"):
        os.utime(path, (1e9, 1e9))
    for name in INPUTS:
        shutil.copy(HERE / name, folder)
    printed(folder, "run", folder / "tiny.toml")
    printed(folder, "run", folder / "own.toml")
    photos = folder / "data/examples/toy-photos"
    printed(folder, "probe", f"mine={folder / 'mine.py'}:encode", "--world", photos, *SHORT_PROBE)
    answers = ocvqa.open_results("own", folder / "home").run("mine").questions()[["question_id", "answer"]]
    answers.loc[::2, "answer"] = "unsure"
    answers.to_csv(folder / "answers.csv", index=False)
    printed(folder, "score", folder / "tiny.toml", folder / "answers.csv", "--world", "toy-photos")
    left_out = ("logs", "locks", "report")  # logs and reports hold paths of this machine

    def portable(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return None if Path(member.name).name in left_out else member

    with tarfile.open(release / "home.tar.xz", "w:xz", preset=9) as archive:
        for name in (*INPUTS, "answers.csv", "cards", "data/examples/toy-photos", "home"):
            archive.add(folder / name, name, filter=portable)


def _write_lines(path, table):
    path.write_text("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in table.items()) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description="Pin the installed release.")
    parser.add_argument("name", help="of the new folder: the release's version or commit")
    release = HERE / parser.parse_args().name
    release.mkdir()
    for name in ("presets", "worlds", "examples"):
        shutil.copytree(DATA / name, release / "data" / name, ignore=shutil.ignore_patterns("toy-photos"))
    with tempfile.TemporaryDirectory() as temporary:
        _write_home(release, Path(temporary, "made"))
        unpack(release, folder := Path(temporary, "unpacked"))
        with presets_and_worlds_in(folder / "data"):
            presets = {preset: keys(preset) for preset in PRESETS}
        (release / "keys.json").write_text(json.dumps(presets, indent=1) + "\n")
        _write_lines(release / "contents.json", contents(folder))
        _write_lines(release / "cards.json", card_scores(folder))
        (release / "surface.txt").write_text(_surface_text(folder))


if __name__ == "__main__":
    main()
