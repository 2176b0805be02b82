"""Write nbs/fonts/math.woff2, the subset of Latin Modern Math that the site's formulas are set in.

Usage: math_font.py latinmodern-math.otf. Debian's fonts-lmodern has that file. Writing WOFF2 needs `brotli`.
"""

import sys
from pathlib import Path

from fontTools import subset
from fontTools.ttLib import TTFont

UNICODES = [
    "20-7E,A0,AC,AF,B0,B1,B7,D7,F7,2C6-2DC,300-30C,338,20D7",  # ASCII, signs and accents
    "391-3A9,3B1-3C9,3D5,3F5",  # upright Greek
    "2000-2044,2061-2064,2102-2134",  # spaces, punctuation and letterlike symbols
    "2190-2195,21A6,21D0-21D4",  # arrows
    "2200-222B,2236,223C,2243-2249,2260-226B,2282-2287,2295-2299,22A4,22A5,22C0-22C6,22EE,22EF",  # operators
    "2308-230B,23DE,23DF,27E8,27E9",  # brackets and braces
    "1D400-1D467,1D49C-1D4B5,1D538-1D551",  # bold, italic, script and blackboard Latin
    "1D6E2-1D71B,1D7CE-1D7D9",  # italic Greek; bold and blackboard digits
]

if __name__ == "__main__":
    font = TTFont(sys.argv[1], recalcTimestamp=False)
    for table in font["cmap"].tables:  # browsers raise a prime as a superscript, so it must not be raised already
        if 0x2032 in table.cmap:
            table.cmap[0x2032] = "minute.st"
    subsetter = subset.Subsetter(subset.Options(hinting=False, desubroutinize=True, layout_features=[]))
    subsetter.populate(unicodes=subset.parse_unicodes(",".join(UNICODES)))
    subsetter.subset(font)
    for record in font["name"].names:
        if record.nameID in (1, 3, 4, 6):  # the licence asks that a derived font have another name
            record.string = "OcvqaMath"
    font["CFF "].cff.fontNames = ["OcvqaMath"]
    font.flavor = "woff2"
    font.save(Path(__file__).resolve().parents[1] / "nbs/fonts/math.woff2")
