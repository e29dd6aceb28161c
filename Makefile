PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
# Installed first and alone: otherwise a dependency pulls in a CUDA build of several GB.
TORCH := torch==2.13.0

.PHONY: demo test quick lint docs lock mutants bench compare matrix matrix-short test-gpu bench-gpu

demo: .venv/.demo
	$(BIN)/nnvet demo

test: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

quick: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal -m "not slow"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	PYTHONPATH=tests $(BIN)/python tests/docs/rule_index.py

lock: .venv/.dev
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements-dev.lock

# The fault programs and their twins on other versions, each set in an environment of its own.
MATRIX := $(basename $(notdir $(wildcard tests/matrix/*.yml)))

matrix: $(MATRIX:%=matrix-on-%)

matrix-short: MATRIX_FLAGS := --short
matrix-short: matrix-on-oldest matrix-on-newest

# TensorFlow would load the system's C++ library, which can be too old for conda-forge's optree.
matrix-on-newest: MATRIX_ENV := LD_PRELOAD="$(CURDIR)/.venv/matrix/newest/lib/libstdc++.so.6"

matrix-on-%: .venv/matrix/%/.installed
	$(MATRIX_ENV) PYTHONPATH="$(CURDIR)/src:$(CURDIR)/tests" PYTHONDONTWRITEBYTECODE= \
		$(<D)/bin/python -m pytest -q -p matrix.selection -p no:cacheprovider $(MATRIX_FLAGS) \
		tests/test_programs.py tests/engine/test_step_calls.py

.PRECIOUS: .venv/matrix/%/.installed
.venv/matrix/%/.installed: tests/matrix/%.yml
	@command -v micromamba >/dev/null || { echo "make matrix needs micromamba"; exit 1; }
	rm -rf $(@D)
	PIP_NO_DEPS=1 PIP_COMPILE=false PIP_QUIET=1 \
		micromamba create --quiet --yes --no-pyc --prefix "$(CURDIR)/$(@D)" --file $<
	touch $@

mutants: .venv/.dev
	$(BIN)/python benchmarks/mutants

bench: .venv/.dev
	$(BIN)/python benchmarks/overhead.py
	$(BIN)/python benchmarks/probe_time.py

# These two install nothing: they use $(PYTHON), with the frameworks that were built for its card.
ON_GPU := PYTHONPATH="$(CURDIR)/src$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON)
HAS_GPU := $(PYTHON) -c "import sys, torch; sys.exit(not torch.cuda.is_available())" 2>/dev/null
NO_GPU := echo "skipped: $(PYTHON) has no PyTorch that sees a GPU"

test-gpu:
	@if $(HAS_GPU); then \
		$(ON_GPU) -m pytest tests/devices -m gpu --numprocesses auto --maxprocesses 12; \
	else $(NO_GPU); fi

bench-gpu:
	@if $(HAS_GPU); then \
		$(ON_GPU) benchmarks/overhead.py --device cuda --rounds 1; \
	else $(NO_GPU); fi

compare: .venv/.dev .venv/peers
	PYTHONPATH="$(CURDIR)/tests:$(CURDIR)/.venv/peers" $(BIN)/python benchmarks/compare

.venv/peers: benchmarks/compare/requirements.txt | .venv/.dev
	$(PIP) --upgrade --no-deps --target $@ --requirement $<
	touch $@

.venv/.torch:
	$(PYTHON) -m venv .venv
	$(PIP) $(TORCH)
	touch $@

.venv/.demo: .venv/.torch pyproject.toml
	$(PIP) --editable .
	touch $@

.venv/.dev: .venv/.torch pyproject.toml requirements-dev.txt requirements-dev.lock
	$(PIP) --requirement requirements-dev.txt --constraint requirements-dev.lock
	touch $@
