"""Compute tokens for ocvqa, anywhere. This needs only NumPy and Pillow, and Python 3.8 or later.

    python encode.py my_model.py:encode tokens.npz

`encode` takes one RGB picture, as a PIL image, and returns an array shaped (tokens, width), or a dict or object with
`tokens` or `slots` and perhaps `masks`, shaped (slots, rows, columns).
From Python, call `save_tokens(encode, "tokens.npz")`.

Take the file back, and give it to ocvqa as the encoder. Each array is stored under the checksum of its picture.
"""

from __future__ import annotations

import argparse
import hashlib
import runpy
import sys
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

IMAGES = Path(__file__).resolve().parent / "images"


def _arrays(output: Any) -> dict[str, np.ndarray]:
    find = output.get if isinstance(output, Mapping) else lambda name: getattr(output, name, None)
    kept = {name: find(name) for name in ("tokens", "slots", "masks") if find(name) is not None}
    kept = {"tokens": output} if hasattr(output, "shape") else kept
    if not kept.keys() - {"masks"}:
        sys.exit("encode.py: return an array, or a dict or object with `tokens` or `slots`")
    kept = {name: each.detach().float().cpu() if hasattr(each, "detach") else each for name, each in kept.items()}
    return {name: np.asarray(each, np.float32) for name, each in kept.items()}


def _store(archive: zipfile.ZipFile, key: str, array: np.ndarray) -> None:
    entry = zipfile.ZipInfo(f"{key}.npy")
    entry.compress_type = zipfile.ZIP_DEFLATED if key.startswith("masks/") else zipfile.ZIP_STORED
    with archive.open(entry, "w") as stream:
        np.lib.format.write_array(stream, array)


def save_tokens(encode: Callable[[Image.Image], Any], out: str | Path) -> None:
    """Write what `encode` gives for each picture to the .npz file `out`, which appears only when it is whole."""
    paths, draft = sorted(IMAGES.glob("[!.]*.png")), Path(f"{out}.partial")
    if not paths or Path(out).suffix != ".npz":
        sys.exit(f"encode.py: needs its pictures in {IMAGES}, and a name that ends in .npz for the tokens")
    with zipfile.ZipFile(draft, "w") as archive:
        _store(archive, "ocvqa-tokens", np.array(1))
        for number, path in enumerate(paths, 1):
            picture = Image.open(path).convert("RGB")
            checksum = hashlib.sha256(f"{picture.width}x{picture.height}".encode() + picture.tobytes()).hexdigest()[:32]
            for name, array in _arrays(encode(picture)).items():
                _store(archive, f"{name}/{checksum}", array)
            print(f"\r{number}/{len(paths)}", end="\n" * (number == len(paths)), file=sys.stderr)
    draft.replace(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("encoder", metavar="FILE.py:NAME")
    parser.add_argument("out", metavar="TOKENS.npz")
    arguments = parser.parse_args()
    file, _, name = arguments.encoder.rpartition(":")
    sys.path.insert(0, str(Path(file).resolve().parent))
    names = runpy.run_path(file) if Path(file).is_file() else {}
    if name not in names:
        parser.error(f"{arguments.encoder}: there is no such file, or no such function in it")
    save_tokens(names[name], arguments.out)
