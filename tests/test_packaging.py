"""The package works away from the checkout, beside a researcher's own packages, and at both ends of its version ranges.

The long tests install PyTorch, which takes some GB. uv finds or fetches each Python.
"""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from configparser import ConfigParser

import pytest
from commands import OCVQA, ROOT, ocvqa, ocvqa_json
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

OLDEST_PYTHON, NEWEST_PYTHON = "3.11", "3.15"
UV = OCVQA.with_name("uv")
# The probe with a backbone of each library, and VQA on frozen images with `quick`'s reader, slots and kernels.
PROBE_AND_VQA = """
import pathlib, shutil
import huggingface_hub, torch, transformers
import ocvqa

short = {"steps": 10, "draws": 4, "shares": [0.6]}
scores = ocvqa.probe(["dinov2", "timm/resnet18.a1_in1k"], worlds=[PHOTOS], settings=short, home="home")
assert len(scores) == 2 and scores["unseen"].between(0, 100).all()

config = transformers.T5Config(d_model=16, d_kv=8, d_ff=8, num_layers=1, num_heads=1)  # T5-base would take a minute
transformers.T5EncoderModel(config).save_pretrained("t5")
shutil.copy(huggingface_hub.hf_hub_download("google-t5/t5-base", "tokenizer.json"), "t5")

def patches(images):
    return torch.nn.functional.pixel_unshuffle(images, 8)

tiny = {
    "representations": ["mine", "mine+slots"],
    "text": {"source": "t5"},
    "slot_training": {"steps": 4, "optimizer": {"warmup": 2}},
    "budget": {"steps": 4, "every": 4, "first": 4},
}
table = ocvqa.compare({"mine": {"source": patches, "size": 48}}, settings=tiny, home="home")
assert len(table) == 2 and table["cood"].between(0, 100).all() and pathlib.Path(table.attrs["report"]).exists()
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source distribution, from a copy so that nothing is left in the checkout."""
    folder = tmp_path_factory.mktemp("build")
    shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "_[dp]*", "ocvqa-runs", "*.egg-info"))
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, folder / "source"]
    subprocess.run(command, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_ships_the_data_and_the_report_notebooks(wheel):
    shipped = set(zipfile.ZipFile(wheel).namelist())
    for folder, inside in [("data", "ocvqa/shipped"), ("nbs/reports", "ocvqa/reports"), ("ocvqa", "ocvqa")]:
        files = [path.relative_to(ROOT / folder) for path in (ROOT / folder).rglob("*") if path.is_file()]
        wanted = {f"{inside}/{path}" for path in files if not any(part.startswith((".", "__p")) for part in path.parts)}
        assert wanted and not wanted - shipped


@pytest.mark.parametrize(("system", "machine"), [("linux", "x86_64"), ("linux", "aarch64"), ("darwin", "arm64")])
def test_the_lock_file_meets_every_requirement(system, machine):
    place = {"sys_platform": system, "platform_machine": machine}

    def wanted_there(text):
        listed = [Requirement(line) for line in text.splitlines() if line and not line.startswith("#")]
        there = [each for each in listed if not each.marker or each.marker.evaluate(place)]
        return {canonicalize_name(each.name): each.specifier for each in there}

    text = (ROOT / "requirements.lock").read_text()
    locked = {name: str(pin).removeprefix("==") for name, pin in wanted_there(text).items()}
    assert "/" not in text, "the lock file names a host or a path"
    assert ("bpy" in locked) == (machine != "aarch64") and ("triton" in locked) == (system == "linux")
    (settings := ConfigParser()).read(ROOT / "settings.ini")
    for key in ("requirements", "render_requirements", "dev_requirements"):
        for name, allowed in wanted_there(settings["DEFAULT"][key]).items():
            assert name in locked and locked[name] in allowed, f"{name}{allowed}: run `make lock`"


def test_only_the_extra_render_brings_blender_or_holds_numpy_back(wheel):
    archive = zipfile.ZipFile(wheel)
    [metadata] = (archive.read(name).decode() for name in archive.namelist() if name.endswith("/METADATA"))
    listed = [
        Requirement(line.partition(": ")[2]) for line in metadata.splitlines() if line.startswith("Requires-Dist")
    ]

    def allowed(name, extra):
        place = {"extra": extra, "python_version": "3.11", "platform_machine": "x86_64"}
        return [
            each.specifier for each in listed if each.name == name and (not each.marker or each.marker.evaluate(place))
        ]

    assert not allowed("bpy", "") and allowed("bpy", "render")
    assert all("2.4" in each for each in allowed("numpy", "")) and not all(
        "2.4" in each for each in allowed("numpy", "render")
    )


@pytest.fixture
def environment(tmp_path):
    yield tmp_path / "venv"
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)


@pytest.mark.long
@pytest.mark.parametrize("resolution", ["lowest-direct", "highest"])
@pytest.mark.parametrize("python", [OLDEST_PYTHON, NEWEST_PYTHON])
def test_both_ends_of_the_version_ranges(python, resolution, wheel, environment, tmp_path):
    """The lowest versions are those that have a wheel for that Python."""
    subprocess.run([UV, "venv", "--quiet", "--python", python, environment], check=True)
    (settings := ConfigParser()).read(ROOT / "settings.ini")
    ranges = settings["DEFAULT"]["requirements"].strip().splitlines()
    wheels_only = [
        "--only-binary",
        ":all:",
        "--no-binary",
        "luigi",
        "--no-binary",
        "pylatexenc",
    ]  # both are pure Python
    install = [UV, "pip", "install", "--python", environment, "--resolution", resolution, *wheels_only]
    subprocess.run([*install, *ranges, wheel], check=True)
    script = f"PHOTOS = {str(ROOT / 'data/examples/toy-photos')!r}\n{PROBE_AND_VQA}"
    subprocess.run(
        [environment / "bin/python", "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": ""}, check=True
    )


@pytest.mark.long
def test_the_readmes_first_commands_beside_numpy_2(wheel, environment, tmp_path):
    venv.create(environment, with_pip=True, upgrade_deps=True)  # PyTorch needs a newer setuptools than Python 3.11 has
    options = {"command": environment / "bin/ocvqa", "cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}}

    def pip(*arguments):
        command = [environment / "bin/pip", *arguments]
        return subprocess.run(command, env=options["env"], check=True, capture_output=True, text=True).stdout

    def installed():
        return {each["name"]: each["version"] for each in json.loads(pip("list", "--format", "json"))}

    pip("install", "--no-compile", "numpy>=2")
    before = installed()
    for source in (wheel, f"git+{ROOT.as_uri()}"):
        pip("install", "--no-compile", source)
        after = installed()
        assert "bpy" not in after and all(after[name] == before[name] for name in before)
        [card] = ocvqa_json("probe", "timm/resnet18.a1_in1k", "--home", "runs", **options)["cards"]
        assert "resnet18" in ocvqa("leaderboard", card, "--home", "runs", **options).stdout
        assert "ocvqa[render]" in ocvqa("run", "smoke", "--home", "runs", code=2, **options).stderr
        pip("uninstall", "--yes", "ocvqa")
    assert not (tmp_path / "runs/artifacts/images").exists()
