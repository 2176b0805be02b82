"""Write the manual's glossary, nbs/guide/glossary.md, from data/glossary.toml."""

import os
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "nbs/guide/glossary.md"
INTRODUCTION = """---
title: Glossary
toc: false
body-classes: glossary
---

<!-- Generated from data/glossary.toml by `make export`. Edit that file. -->

The terms of this manual and of the reports. Where [the paper](https://arxiv.org/abs/2602.16689) has a term for the same
thing, it follows ours.
"""


def terms() -> list[dict[str, str]]:
    return tomllib.loads((ROOT / "data/glossary.toml").read_text(encoding="utf-8"))["term"]


def entry(term: dict[str, str]) -> str:
    link = Path(os.path.relpath(ROOT / "nbs" / term["page"], PAGE.parent)).as_posix()
    in_the_paper = f" In the paper: *{term['paper']}*." if term["paper"] else ""
    return f"## {term['name']}\n\n{term['meaning']}{in_the_paper} [More]({link})\n"


def glossary() -> str:
    """The page's text, with a heading, and so an anchor, for each term."""
    return "\n".join([INTRODUCTION, *map(entry, sorted(terms(), key=lambda term: term["name"].lower()))])


if __name__ == "__main__":
    PAGE.write_text(glossary(), encoding="utf-8")
