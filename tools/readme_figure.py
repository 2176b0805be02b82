"""Draw the README's figure of our results. Run it after an ablation or a baseline has been added.

    .venv/bin/python tools/readme_figure.py

The picture's metadata holds the numbers that it shows, so that a test can tell when it is out of date.
"""

import io
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ocvqa.vqa.report.ablations import leads, leads_figure, leads_table

PICTURE = Path(__file__).parents[1] / "nbs/guide/images/leads.png"


def main() -> None:
    rows, metadata = leads(), PngInfo()
    plot = leads_figure(rows)
    assert plot is not None
    metadata.add_itxt("Description", leads_table(rows).to_markdown(""))
    Image.open(io.BytesIO(plot.save("png", dpi=130))).save(PICTURE, pnginfo=metadata, optimize=True)


if __name__ == "__main__":
    main()
