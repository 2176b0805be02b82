# Every target sets up what it needs.
BIN := .venv/bin
READY := .venv/.ready
export OCVQA_HOME ?= $(CURDIR)/ocvqa-runs
# Set-up compiles no bytecode, so Python must be allowed to keep what it compiles on first import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: quick test lint export lab docs layout setup lock

quick: $(READY)  ## dense DINOv2 against slots on one world, ending in a report
	$(BIN)/ocvqa run quick

test: lint  ## every check, every notebook's tests and tests/
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/export.py --check

export: $(READY)  ## after editing a notebook
	$(BIN)/ruff format --quiet .
	$(BIN)/nbdev-clean
	$(BIN)/python tools/export.py
	$(BIN)/python tools/glossary.py

lab: $(READY)  ## the tour and its explorer, in JupyterLab
	$(BIN)/jupyter lab nbs/guide/tour.ipynb --ServerApp.root_dir=. $(LAB)

docs: $(READY)  ## the site, in _docs/, with its links checked
	$(BIN)/python tools/docs.py

layout: docs  ## no page, table or formula is cut off at 390 px; needs Chromium or Chrome
	$(BIN)/python tools/check_layout.py _docs

setup: $(READY)

lock: $(READY)  ## after editing the requirements in settings.ini; UPGRADE=--upgrade also moves to the newest releases
	$(BIN)/uv pip compile setup.py --extra render --extra dev --universal --python-version 3.11 --output-file requirements.lock \
		--quiet --no-annotate --custom-compile-command "make lock" $(UPGRADE)

$(READY): requirements.lock settings.ini setup.py tools/setup.sh
	bash tools/setup.sh
	touch $@
