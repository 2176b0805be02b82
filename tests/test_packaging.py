"""The package works away from the checkout."""

import shutil
import subprocess
import sys
import venv
import zipfile
from configparser import ConfigParser
from pathlib import Path

import pytest
from commands import ROOT, ocvqa_json
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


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


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_smoke_from_an_installed_copy(source, wheel, tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    requirement = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", requirement], check=True)
    paths = ocvqa_json("run", "smoke", "--home", "runs", command=tmp_path / "venv/bin/ocvqa", cwd=tmp_path)
    assert "accuracies mean nothing" in Path(paths["report"]).read_text()
    shutil.rmtree(tmp_path / "venv")
