"""Build the site in _docs/, and check its links. It writes only to _proc/, _docs/ and .tools/."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from check_links import check_links
from internals import render_internals
from pages import drop_widget_scripts, write_pages
from search_index import write_search_index

from ocvqa.probing.leaderboard import load_leaderboard
from ocvqa.probing.pages import write_leaderboard

ROOT = Path(__file__).resolve().parents[1]
SITE = ROOT / "_docs"
QUARTO = "1.9.38"


async def install_quarto(prefix: Path) -> None:
    """From conda-forge, with neither root nor conda. Quarto's package on PyPI is only an installer."""
    from rattler import VirtualPackage, install, solve

    print(f"Installing Quarto {QUARTO} into {prefix}", flush=True)
    packages = await solve(["conda-forge"], [f"quarto=={QUARTO}"], virtual_packages=VirtualPackage.detect())
    await install(packages, prefix, show_progress=False)
    (prefix / ".ready").touch()


def quarto_and_pandoc() -> tuple[list[str], list[str]]:
    """The commands that run Quarto and its Pandoc: those of $QUARTO, or else of our own copy."""
    if own := os.environ.get("QUARTO"):
        return [own], [own, "pandoc"]
    prefix = ROOT / ".tools" / f"quarto-{QUARTO}"
    if not (prefix / ".ready").exists():
        try:
            asyncio.run(install_quarto(prefix))
        except Exception as error:  # rattler's errors have no common base
            sys.exit(f"Quarto cannot be fetched from conda-forge: {error}\nWith your own: make docs QUARTO=quarto")
    # The package names a file of its build machine for the native HTML parser, and Quarto then takes a slower one.
    activate = 'for each in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$each"; done'
    script = f'{activate}; QUARTO_DENO_DOM="$DENO_DOM_PLUGIN" exec "$CONDA_PREFIX/bin/quarto" "$@"'
    return ["env", f"CONDA_PREFIX={prefix}", "bash", "-c", script, "quarto"], [str(prefix / "bin/pandoc")]


def main() -> None:
    os.chdir(ROOT)
    quarto, pandoc = quarto_and_pandoc()
    shutil.rmtree(SITE, ignore_errors=True)
    pages = write_pages(ROOT / "nbs")
    subprocess.run([*quarto, "render", pages, "--no-execute", "--log-level", "warning"], check=True)
    (pages / "_docs").rename(SITE)
    drop_widget_scripts(SITE)
    render_internals(pandoc, pages, SITE)
    write_search_index(pages, SITE)
    for results in sorted((ROOT / "data/results").iterdir()):
        report = [Path(sys.executable).with_name("ocvqa"), "report", results, "--out", SITE / "results" / results.name]
        subprocess.run(report, check=True, stdout=subprocess.DEVNULL)
    write_leaderboard(SITE / "leaderboard", load_leaderboard())
    check_links(SITE)
    print(f"Open {SITE / 'index.html'}")


if __name__ == "__main__":
    main()
