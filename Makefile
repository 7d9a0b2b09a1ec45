# Each target does its own set-up, in .venv. Needs Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
# uv, where it is on the PATH, saves two minutes.
PIP := $(if $(shell command -v uv),uv pip install --python $(BIN)/python --compile-bytecode,$(BIN)/python -m pip install)
INSTALL := $(PIP) --quiet --constraint constraints.txt --editable

.PHONY: demo test lint docs check-install check-lowest check-phoenix check-model

demo: .venv/.core
	$(BIN)/runback demo

# The tests start hundreds of processes, which must not each compile the source.
test: .venv/.dev
	$(BIN)/python -m compileall -q proxy replay app
	$(BIN)/pytest -n 3 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.core
	$(BIN)/python docs/generate_cli.py

check-install: .venv/.dev
	.ci/check-install

check-lowest:
	PYTHON=$(PYTHON) .ci/check-lowest

check-phoenix: .venv/.dev
	benchmarks/tracing/phoenix.sh

check-model: .venv/.core
	benchmarks/small_model/run.sh $(PARTS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Runback needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@ .venv/.core
