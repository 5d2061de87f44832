PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

# The same settings for cargo and maturin, so that they share compiled dependencies.
export VIRTUAL_ENV := $(CURDIR)/$(VENV)
export PYO3_PYTHON := $(VIRTUAL_ENV)/bin/python
export PYO3_BUILD_EXTENSION_MODULE := 1
unexport CONDA_PREFIX

MODULES := $(addprefix statrs_py.,$(filter-out _% py,$(basename $(notdir $(wildcard python/statrs_py/*)))))
PORTABLE := $(if $(filter Linux,$(shell uname -s)),--zig --compatibility manylinux2014)

.PHONY: demo test test-peers lint format bench docs dist build

demo: build
	$(BIN)/python examples/tour.py

test: lint
	cargo test --release --workspace
	$(BIN)/pytest -q -n auto

# scikit-learn's and SciPy's own tests, on our classes. They change with each release, so CI skips them.
test-peers: build $(VENV)/test.installed
	$(BIN)/python -m tests.peers

lint: build $(VENV)/test.installed
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml statrs_py._statrs

format: $(VENV)/test.installed
	cargo fmt
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

# `make bench FILTER=kdtree` runs the rows whose name matches that regular expression.
bench: build $(VENV)/bench.installed
	$(BIN)/python -m benchmarks $(BENCH_FLAGS) '$(FILTER)'

# The API reference, from the docstrings.
docs: build $(VENV)/docs.installed
	$(BIN)/pdoc --docformat numpy --template-directory docs/api -o target/docs statrs_py $(MODULES)
	@echo "Open target/docs/index.html"

# On Linux, zig links against an old glibc, so that the wheel runs wherever manylinux2014 does.
dist: $(VENV)/dist.installed
	rm -rf dist
	PATH="$(VIRTUAL_ENV)/bin:$$PATH" maturin build --release --out dist $(PORTABLE)
	$(BIN)/maturin sdist --out dist
	env -u VIRTUAL_ENV -u PYO3_PYTHON $(BIN)/python scripts/check_install.py dist/*

build: $(VENV)/build.installed
	$(BIN)/maturin develop --release

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp per dependency group of pyproject.toml.
$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
