"""What a laptop's user runs, with processes spawned and without what Windows lacks: see not_posix/sitecustomize.py."""

import json
import os
import runpy
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from commands import PROCESSES, ROOT, WITHOUT_POSIX, hide_posix, ocvqa

RELEASES = [path.parent for path in ROOT.glob("tests/release/*/cards.json")]
# It has no `if __name__ == "__main__"`, so a worker that imported it would start it all again.
SCRIPT = """
import json, pathlib, shutil
import torch, transformers
import ocvqa

here = pathlib.Path(__file__).parent
with open(here / "starts", "a") as starts:
    starts.write("started\\n")

config = transformers.T5Config(d_model=8, d_kv=8, d_ff=8, num_layers=1, num_heads=1)  # T5-base would take a minute
transformers.T5EncoderModel(config).save_pretrained(here / "t5")
shutil.copy(TOKENIZER, here / "t5" / "tokenizer.json")

def thumbnail(images):
    return torch.nn.functional.adaptive_avg_pool2d(images, 2)

tiny = {
    "representations": ["mine"],
    "only": ["table-10"],
    "text": {"source": str(here / "t5")},
    "reader": {"width": 8, "hidden": 8, "heads": 2},
    "budget": {"steps": 4, "every": 4, "first": 4},
}
table = ocvqa.compare({"mine": {"source": thumbnail, "size": 32}}, settings=tiny, home=here / "home", workers=1)
(here / "table.json").write_text(json.dumps([table.to_dict("list"), table.attrs["report"]]))
"""


def run_script(path):
    hide_posix()
    from ocvqa.encoders.pretrained import Pretrained

    runpy.run_path(str(path), {"TOKENIZER": Pretrained("google-t5/t5-base").fetch("tokenizer.json")}, "__main__")


def test_compare_from_an_unguarded_script_trains_on_frozen_images_and_reports(tmp_path):
    (script := tmp_path / "mine.py").write_text(SCRIPT)
    with ProcessPoolExecutor(1, PROCESSES) as executor:
        executor.submit(run_script, script).result()
    table, report = json.loads((tmp_path / "table.json").read_text())
    assert table["representation"] == ["mine"] and 0 <= table["cood"][0] <= 100
    assert "mine" in Path(report).read_text()
    assert (tmp_path / "home/artifacts/frozen").is_dir() and not (tmp_path / "home/artifacts/images").exists()
    assert (tmp_path / "starts").read_text() == "started\n"


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_probe_score_and_the_other_commands_for_a_users_model_keep_their_json(release, tmp_path, monkeypatch):
    from release import pin  # here, as this file is also imported where our code must not be yet

    pin.unpack(release, tmp_path)
    monkeypatch.setattr(pin, "in_own_process", lambda *args: ocvqa(*args, posix=False).stdout)
    pin.check_surface(pin.own_json_surface, release, tmp_path)


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("import fcntl", "Windows has no module 'fcntl'"),
        ("import os; os.sched_getaffinity(0)", "Windows has no os.sched_getaffinity"),
        ("from pathlib import Path; Path('/proc/cpuinfo').read_bytes()", "Windows has no /proc/cpuinfo"),
        ("import os; os.mkdir('a'); file = open('a/b', 'wb'); os.rename('a', 'c')", "a/b is open"),
        ("open('text', 'w')", "EncodingWarning"),
    ],
)
def test_the_stand_in_for_windows_refuses(statement, error, tmp_path):
    command = [sys.executable, "-c", f"exec({statement!r}, {{'__name__': 'ocvqa.any'}})"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | WITHOUT_POSIX, capture_output=True, text=True)
    assert error in done.stderr.splitlines()[-1]
