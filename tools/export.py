"""Export the notebooks to ocvqa/, or with --check say whether ocvqa/ is exactly their export.

nbdev alone can leave behind the module of a deleted notebook, so we export into an empty copy and compare with that.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def modules(root: Path) -> dict[Path, bytes]:
    paths = (path for path in (root / "ocvqa").rglob("*.py") if path.name != "_modidx.py")  # the docs make that index
    return {path.relative_to(root): path.read_bytes() for path in paths}


def fresh_export() -> dict[Path, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        shutil.copytree(ROOT / "nbs", copy / "nbs")
        for name in ("pyproject.toml", "settings.ini"):
            shutil.copy(ROOT / name, copy)
        subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=copy, check=True)
        return modules(copy)


def main() -> None:
    wanted, found = fresh_export(), modules(ROOT)
    stale = sorted(path for path in wanted | found if wanted.get(path) != found.get(path))
    if "--check" in sys.argv and stale:
        sys.exit(f"These differ from the notebooks' export; run `make export`: {', '.join(map(str, stale))}")
    for path in stale:
        if path in wanted:
            (ROOT / path).parent.mkdir(parents=True, exist_ok=True)
            (ROOT / path).write_bytes(wanted[path])
        else:
            (ROOT / path).unlink()
    print(f"ocvqa/ is the notebooks' export ({len(wanted)} modules)")


if __name__ == "__main__":
    main()
