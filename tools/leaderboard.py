"""Score the rows of the shipped leaderboard, and copy each card to `data/leaderboard` as it ends.

.venv/bin/python tools/leaderboard.py             # every row that has no card of today's benchmark
.venv/bin/python tools/leaderboard.py dinosaurv2  # these rows, even if they have one
"""

import argparse

from ocvqa.core.files import DATA
from ocvqa.engine.runner import run_jobs
from ocvqa.engine.store import default_home
from ocvqa.probing.benchmark import BENCHMARK
from ocvqa.probing.leaderboard import shipped_cards
from ocvqa.probing.run import Probing
from ocvqa.probing.score_cards import write_card

DINOV2_GROUPINGS = ("+kmeans7", "+kmeans128", "+true-masks", "+slot-masks", "+global")
ROWS = (
    *("oracle", "pixels", "untrained-vit"),
    *("dinov2", "dinosaurv2", *(f"dinov2{suffix}" for suffix in DINOV2_GROUPINGS)),
    *("facebook/dinov2-base", "facebook/dinov2-with-registers-small", "siglip2", "siglipsaur2"),
    *("facebook/vit-mae-base", "facebook/vit-mae-base+true-masks", "google/vit-base-patch16-224"),
    *("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "timm/convnext_tiny.in12k_ft_in1k"),
    "timm/convnext_tiny.in12k_ft_in1k+true-masks",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("encoders", nargs="*")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--home")
    args = parser.parse_args()
    home = default_home(args.home)
    done = [] if args.encoders else [c.representation for c in shipped_cards().values() if c.benchmark == BENCHMARK]
    for encoder in args.encoders or ROWS:
        [row] = (probing := Probing([(None, encoder)], home=home)).rows
        if row.name in done:
            continue
        if row.representation.variant.bottleneck:
            probing = Probing([(None, encoder)], settings={"seeds": [0, 1, 2]}, home=home)
        probing.choose_layers(home, args.workers)
        [row] = probing.rows
        run_jobs(probing.name, probing.goals(row), home, args.workers)
        write_card(DATA / "leaderboard" / f"{row.name}.json", card := probing.card(row, home))
        print(f"{row.name}: layer {card.layer}, unseen {card.unseen(card.worlds).value:.1f}", flush=True)


if __name__ == "__main__":
    main()
