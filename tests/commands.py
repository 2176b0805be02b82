"""Calling the installed `ocvqa` command as a user would."""

import json
import subprocess
import sys
from pathlib import Path

OCVQA = Path(sys.executable).with_name("ocvqa")
ROOT = Path(__file__).parents[1]
TINY = ROOT / "tests/tiny.toml"


def ocvqa(*args, code=0, command=OCVQA, **options):
    done = subprocess.run([command, *map(str, args)], capture_output=True, text=True, **options)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def ocvqa_json(*args, **options):
    return json.loads(ocvqa(*args, "--json", **options).stdout)


def records(home):
    """When each artifact in `home` was made."""
    return {path: path.stat().st_mtime_ns for path in home.glob("artifacts/*/*/artifact.json")}
