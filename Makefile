PYTHON ?= python3
BIN := .venv/bin
# Pinned for this environment only; the package itself takes a wide range.
TORCH := torch==2.13.0

.PHONY: run test test-ecosystem lint bench

run: .venv/.app
	$(BIN)/loaderlens serve $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

test-ecosystem: .venv/.ecosystem
	$(BIN)/pytest -n 2 -m ecosystem $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

bench: .venv/.dev
	$(BIN)/python benchmarks/run.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.app: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet $(TORCH) -e .
	touch $@

.venv/.dev: .venv/.app
	$(BIN)/pip install --quiet $(TORCH) -e ".[dev]"
	touch $@

.venv/.ecosystem: .venv/.dev
	$(BIN)/pip install --quiet $(TORCH) -e ".[ecosystem]"
	touch $@
