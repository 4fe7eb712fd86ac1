# Holds the Python environment, the test servers and the benchmark's lakes. Several checkouts can share one.
TOOLS ?= .tools
# The build that `test` and `demo` use: release or debug.
PROFILE ?= release
PYTHON ?= python3
# Arguments for pytest, such as PYTEST_ARGS='-k sqlite'.
PYTEST_ARGS ?= --numprocesses 2
# Arguments for the benchmark, such as BENCH_ARGS='tiny small --runs 1'.
BENCH_ARGS ?=

VENV := $(abspath $(TOOLS))/venv
# Named after its input's content, as file times mean nothing between checkouts.
stamp = $(VENV)/.installed-$(firstword $(shell cksum < $(1)))
PACKAGES := $(call stamp,requirements-dev.txt)
SERVERS := $(call stamp,scripts/install_test_tools.sh)

CARGO_FLAGS_debug := --locked
CARGO_FLAGS_release := --locked --release
extension = build/$(1)/lake_compactor.duckdb_extension
run = LAKE_COMPACTOR=$(abspath $(call extension,$(1))) PYTHONPATH=python:test $(VENV)/bin/python

.PHONY: release debug configure dist test demo bench lint clean

release debug:
	$(PYTHON) scripts/build_extension.py --profile $@ $(addprefix --platform=,$(DUCKDB_PLATFORM)) $(call extension,$@)

configure: $(PACKAGES) $(SERVERS)

# An extension repository, and the wheel.
dist: release
	$(PYTHON) scripts/write_repository.py $(call extension,release) dist
	LAKE_COMPACTOR_PREBUILT=$(call extension,release) $(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir dist .

test: configure $(PROFILE)
	cargo test $(CARGO_FLAGS_$(PROFILE))
	$(call run,$(PROFILE)) -m pytest $(PYTEST_ARGS)

demo: $(PACKAGES) $(PROFILE)
	$(call run,$(PROFILE)) scripts/demo.py

bench: configure release
	$(call run,release) -m bench --cache $(TOOLS)/bench $(BENCH_ARGS)

lint: $(PACKAGES)
	cargo fmt --check
	cargo clippy --locked --all-targets -- --deny warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

clean:
	cargo clean
	rm -rf build dist

include community/targets.mk

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(PACKAGES): | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --requirement requirements-dev.txt
	touch $@

$(SERVERS): | $(PACKAGES)
	bash scripts/install_test_tools.sh $(abspath $(TOOLS))
	touch $@
