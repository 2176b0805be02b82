"""Make a frozen set again, and say which of its files equal the shipped ones."""

import argparse
import sys
from pathlib import Path

from ocvqa.api.freezing import freeze
from ocvqa.core.errors import OcvqaError
from ocvqa.data.datasets.frozen import frozen_names, frozen_set
from ocvqa.engine.store import default_home


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="such as quick-1 or movic-pool-1")
    parser.add_argument("--out", type=Path, required=True, help="the set goes in OUT/NAME")
    parser.add_argument("--home", help="where the renders are kept")
    args = parser.parse_args()
    shipped = {part.sha256 for part in frozen_set(args.name).parts} if args.name in frozen_names() else set()
    try:
        made = freeze(args.name, args.out, default_home(args.home))
    except OcvqaError as error:
        sys.exit(str(error))
    for part in made.parts:
        print(f"{part.file}: {'as shipped' if part.sha256 in shipped else 'new'}")


if __name__ == "__main__":
    main()
