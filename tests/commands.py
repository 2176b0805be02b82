"""Calling the `ocvqa` command as a user would, and processes that start without importing torch again."""

import gc
import importlib.util
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

OCVQA = Path(sys.executable).with_name("ocvqa")
ROOT = Path(__file__).parents[1]
TINY = ROOT / "tests/tiny.toml"

# Fresh processes, forked from one that has imported the slow libraries, but none of our code, and computed nothing.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        *("torch._dynamo", "transformers.modeling_utils", "transformers.processing_utils", "numba", "luigi"),
        *("pandas", "pyarrow.parquet", "scipy.stats", "sklearn.metrics", "matplotlib.figure"),
        *("IPython", "hypothesis", "pytest"),
    ]
)


_NOT_POSIX = ROOT / "tests/not_posix"
WITHOUT_POSIX = {
    "PYTHONPATH": os.pathsep.join([str(_NOT_POSIX), *filter(None, [os.environ.get("PYTHONPATH")])]),
    "PYTHONWARNDEFAULTENCODING": "1",
}


def hide_posix():
    """From here on, this process and all that it starts look like Windows to our code."""
    assert "ocvqa" not in sys.modules
    os.environ.update(WITHOUT_POSIX)
    spec = importlib.util.spec_from_file_location("not_posix", _NOT_POSIX / "sitecustomize.py")
    spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _main(args, folder, posix):
    gc.freeze()  # or the collector walks, and so copies, all that was preloaded
    for number, name in [(1, "stdout"), (2, "stderr")]:
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    if not posix:
        hide_posix()
    from ocvqa.cli import main

    sys.exit(main(args))


def _run_forked(args, posix):
    with tempfile.TemporaryDirectory() as folder:
        process = PROCESSES.Process(target=_main, args=(args, Path(folder), posix))
        process.start()
        process.join()
        streams = (Path(folder, name).read_text() for name in ("stdout", "stderr"))
        return subprocess.CompletedProcess(args, process.exitcode, *streams)


def ocvqa(*args, code=0, command=None, posix=True, **options):
    """Run in a forked process; or, given a `command` or options for subprocess.run, start the installed program."""
    args = list(map(str, args))
    if command or options:
        done = subprocess.run([command or OCVQA, *args], capture_output=True, text=True, **options)
    else:
        done = _run_forked(args, posix)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def ocvqa_json(*args, **options):
    return json.loads(ocvqa(*args, "--json", **options).stdout)


def records(home):
    """When each artifact in `home` was made."""
    return {path: path.stat().st_mtime_ns for path in home.glob("artifacts/*/*/artifact.json")}
