PYTHON ?= python3
BIN := .venv/bin

# llama.cpp's image tools are not used, and leaving them out saves minutes.
export CMAKE_ARGS ?= -DLLAVA_BUILD=OFF
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell getconf _NPROCESSORS_ONLN)

.PHONY: run check test lint

run: .venv/.installed
	$(BIN)/workbench $(ARGS)

check: lint
	$(BIN)/pytest --numprocesses 2 -m "not slow" $(ARGS)

test: .venv/.installed-dev
	@echo "The first test run downloads SmolLM2-135M-Instruct (270 MB). The tests take 15 to 20 minutes on two cores."
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	@echo "Installing into .venv. The first time, llama.cpp is compiled, which takes 5 to 15 minutes."
	$(BIN)/pip install --editable .
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --editable '.[dev]'
	@touch $@
