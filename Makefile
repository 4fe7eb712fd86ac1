# Holds the Python environment, the test servers and the benchmark's lakes. Several checkouts can share one.
TOOLS ?= .tools
# The build that `test`, `demo`, `dist` and the tests of other platforms use: release or debug.
PROFILE ?= release
PYTHON ?= python3
# Arguments for pytest, such as PYTEST_ARGS='-k sqlite'.
PYTEST_ARGS ?= --numprocesses 2
# Arguments for the benchmark, such as BENCH_ARGS='tiny small --runs 1'.
BENCH_ARGS ?=
# Runs the tests on another DuckDB. It names a folder with the Python package duckdb and, anywhere below, that DuckDB's
# build of ducklake.duckdb_extension. Tests that need a further extension which is not there are skipped, by name.
#   pip install --target other duckdb==2.0.1 && cp /path/to/*.duckdb_extension other && make test OTHER_DUCKDB=other
export OTHER_DUCKDB ?=
# With OTHER_DUCKDB, the catalog version of new lakes, such as 1.0. By default it is that DuckLake's own choice.
export CATALOG_VERSION ?=
# The seeds of `fuzz`.
FUZZ_SEEDS ?= 200000
# The seeds of `histories` and `feeds`, as first:end.
SEEDS ?= 0:2000

VENV := $(abspath $(TOOLS))/venv
# Named after its input's content, as file times mean nothing between checkouts.
stamp = $(VENV)/.installed-$(firstword $(shell cksum < $(1)))
PACKAGES := $(call stamp,requirements-dev.txt)
SERVERS := $(call stamp,scripts/install_test_tools.sh)

CARGO_FLAGS_debug := --locked
CARGO_FLAGS_release := --locked --release
extension = build/$(1)/lake_compactor.duckdb_extension
run = LAKE_COMPACTOR=$(abspath $(call extension,$(1))) PYTHONPATH=python:test $(VENV)/bin/python

.PHONY: release debug configure check test fuzz faults histories feeds demo bench lint deny clean

release debug:
	$(PYTHON) scripts/build_extension.py --profile $@ $(addprefix --platform=,$(DUCKDB_PLATFORM)) $(call extension,$@)

configure: $(PACKAGES) $(SERVERS)

# The quick check before a commit. It needs no servers.
CORE_TESTS := sql merge deletes compact_lake maintain queue settings stored_format layering
check: lint debug
	cargo test --locked
	$(call run,debug) -m pytest --numprocesses 2 -k 'not postgres and not sqlite and not s3' $(CORE_TESTS:%=test/python/test_%.py)

test: configure $(PROFILE)
	cargo test $(CARGO_FLAGS_$(PROFILE))
	$(call run,$(PROFILE)) -m pytest $(PYTEST_ARGS)

# `test` runs a sample of each of the next four.
fuzz:
	FUZZ_SEEDS=$(FUZZ_SEEDS) cargo test --locked --release fuzz_

faults: configure $(PROFILE)
	READ_STRIDE=1 $(call run,$(PROFILE)) -m pytest $(PYTEST_ARGS) --timeout 3600 test/python/test_network_faults.py

histories: $(PACKAGES) $(PROFILE)
	SEEDS=$(SEEDS) $(call run,$(PROFILE)) -m pytest $(PYTEST_ARGS) test/python/test_random_histories.py test/python/test_random_upkeep.py

# Reads the change feeds of a compacted lake and its twin, and names the cause of each difference.
feeds: $(PACKAGES) $(PROFILE)
	$(call run,$(PROFILE)) -m harness.feeds $(SEEDS)

demo: $(PACKAGES) $(PROFILE)
	$(call run,$(PROFILE)) scripts/demo.py

bench: configure release
	$(call run,release) -m bench --cache $(TOOLS)/bench $(BENCH_ARGS)

lint: $(PACKAGES)
	cargo fmt --check
	rustfmt --check --edition 2024 bench/datafusion/main.rs
	cargo clippy --locked --all-targets -- --deny warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

deny: $(SERVERS)
	$(TOOLS)/bin/cargo-deny --locked check licenses bans sources

clean:
	cargo clean
	rm -rf build dist

include scripts/platforms.mk
include community/targets.mk

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(PACKAGES): | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --requirement requirements-dev.txt
	touch $@

$(SERVERS): | $(PACKAGES)
	bash scripts/install_test_tools.sh $(abspath $(TOOLS))
	touch $@
