PYTHON ?= python3
BIN := .venv/bin

# Of llama.cpp, only the library that runs a model is used. Leaving out the rest saves minutes.
export CMAKE_ARGS ?= -DLLAVA_BUILD=OFF "-DCMAKE_PROJECT_llama.cpp_INCLUDE=$(CURDIR)/scripts/only-llama.cmake"
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell getconf _NPROCESSORS_ONLN)
# Some versions of GCC optimise away the settings of llama.cpp's AMX kernels, which then cannot be used.
export CXXFLAGS += $(shell grep -qs amx_int8 /proc/cpuinfo && $(CXX) -v 2>&1 | grep -q '^gcc version' && echo -fno-tree-dse -fno-dse)
# Most installed modules are never imported. Python compiles the others as it needs them, and must keep the result.
INSTALL := $(BIN)/pip install --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo check test test-large lint

run: .venv/.installed
	$(BIN)/workbench $(ARGS)

demo: .venv/.installed-demo
	$(BIN)/workbench serve --demo $(ARGS)

check: lint
	$(BIN)/pytest --numprocesses 2 -m "not slow" $(ARGS)

test: .venv/.installed-dev
	@echo "The first test run downloads SmolLM2-135M-Instruct (270 MB) and Granite-4.0-350m (700 MB)."
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-large: .venv/.installed-dev
	@echo "The first run downloads SmolLM3-3B (6 GB), unless WORKBENCH_TEST_THINKING_GGUF names a GGUF file of it."
	$(BIN)/pytest -m large $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/.installed-demo: pyproject.toml | $(BIN)/python
	@echo "Installing into .venv, without the local backend. Nothing is compiled."
	$(BIN)/python scripts/demo_requirements.py > .venv/demo-requirements.txt
	$(INSTALL) --requirement .venv/demo-requirements.txt
	$(INSTALL) --no-deps --editable .
	@touch $@

.venv/.installed: pyproject.toml | $(BIN)/python
	@echo "Installing into .venv. The first time, llama.cpp is compiled, which takes some minutes."
	$(INSTALL) --editable .
	@touch $@ .venv/.installed-demo

.venv/.installed-dev: .venv/.installed
	$(INSTALL) --editable '.[dev]'
	@touch $@
