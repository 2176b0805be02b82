#!/usr/bin/env bash
# Make .venv with the package and all of requirements.lock, which has its tools and Blender. Safe to run again.
set -euo pipefail
cd "$(dirname "$0")/.."

is_311() { "$1" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 11))' 2>/dev/null; }

# Blender 4.5 is built for Python 3.11 alone. If this machine has none, uv fetches one.
find_python() {
    for candidate in ${PYTHON:-} python3.11 python3 python; do
        if is_311 "$candidate"; then echo "$candidate" && return; fi
    done
    python3 -m venv .tools/uv >&2 && .tools/uv/bin/pip install --quiet uv >&2 &&
        .tools/uv/bin/uv python install --no-bin 3.11 >&2 && .tools/uv/bin/uv python find --system 3.11 && return
    echo "ocvqa needs Python 3.11. Install it, then run: make PYTHON=/path/to/python3.11 setup" >&2
    return 1
}

if ! is_311 .venv/bin/python || [ ! -x .venv/bin/pip ]; then
    python=$(find_python)
    "$python" -m venv --clear .venv
fi
echo "Installing packages into .venv (about 7 GB, a few minutes)"
.venv/bin/pip install --quiet --no-compile --no-deps --requirement requirements.lock
.venv/bin/pip install --quiet --no-compile --no-deps --no-build-isolation --editable .

if [ "$(uname -m)" = aarch64 ]; then
    echo "Blender has no build for Linux on Arm: imported datasets run here, rendered worlds do not." >&2
    exit 0
fi

has_blender() { .venv/bin/python -c 'import bpy' 2>/dev/null; }

if ! has_blender; then
    install="apt-get update -qq && apt-get install -y -qq --no-install-recommends libgl1 libx11-6 libxext6"
    install+=" libxfixes3 libxi6 libxrender1 libxkbcommon0 libsm6 libice6"
    if ! command -v apt-get >/dev/null; then
        :
    elif [ "$(id -u)" = 0 ]; then
        sh -c "$install"
    elif sudo -n true 2>/dev/null; then
        sudo -n sh -c "$install"
    fi
    if ! has_blender; then
        .venv/bin/python -c 'import bpy' 2>&1 | tail -n 1 >&2 || true
        printf "Blender does not load. On Debian or Ubuntu, run this and then make again:\n  sudo sh -c '%s'\n" "$install" >&2
        exit 1
    fi
fi
