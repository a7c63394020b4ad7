PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint pytest format bench docs snapshots

demo: .venv/.app
	@$(BIN)/jp-review demo

test: .venv/.dev
	@$(MAKE) --no-print-directory -j2 lint pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/.dev
	$(BIN)/python -m compileall -q jp_review
	$(BIN)/pytest -q -n auto --dist worksteal

format: .venv/.dev
	$(BIN)/ruff format -q .
	$(BIN)/ruff check -q --fix .

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ONLY)

docs: .venv/.dev
	$(BIN)/python -m scripts.references
	$(BIN)/python -m scripts.screenshots

snapshots: .venv/.dev
	$(BIN)/pytest -q tests/tui/test_snapshots.py --snapshot-update

.venv/.app: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("jp-review requires Python 3.15 or later, but $(PYTHON) is %d.%d. Run: make PYTHON=python3.15" % sys.version_info[:2])'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	@touch $@

.venv/.dev: .venv/.app
	$(BIN)/pip install -q -e '.[dev]'
	@touch $@
