#!/usr/bin/env bash
# Build the site in _docs/. Quarto is taken from PATH, or else installed from conda-forge into .tools/.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PWD/.venv/bin:$PATH"

with_quarto=()
if ! command -v quarto >/dev/null; then
    conda=$(command -v micromamba mamba conda | head -n 1) || true
    if [ -z "$conda" ]; then
        echo "The docs need Quarto. Install it (https://quarto.org), or micromamba or conda, and run this again." >&2
        exit 1
    fi
    [ -x .tools/quarto/bin/quarto ] ||
        "$conda" create --yes --quiet --prefix "$PWD/.tools/quarto" --override-channels --channel conda-forge quarto
    with_quarto=("$conda" run --prefix "$PWD/.tools/quarto")
fi

rm -rf _proc _docs
nbdev-proc-nbs
"${with_quarto[@]}" quarto render _proc --no-execute
mv _proc/_docs _docs
for results in data/results/*/; do
    ocvqa report "$results" --out "_docs/results/$(basename "$results")" >/dev/null
done
python tools/check_links.py _docs
echo "Open $PWD/_docs/index.html"
