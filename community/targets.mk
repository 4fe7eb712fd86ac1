# What the CI of DuckDB's community extensions asks of a Makefile. It sets DUCKDB_PLATFORM, and runs `make release`.

.PHONY: configure_ci set_duckdb_repository set_duckdb_tag set_duckdb_version test_release

# One binary serves every version of DuckDB, and is built without its source.
configure_ci set_duckdb_repository set_duckdb_tag set_duckdb_version: ;

# It collects the extension from this folder.
ifdef DUCKDB_PLATFORM
extension = build/$(1)/extension/lake_compactor/lake_compactor.duckdb_extension
endif

# Its machines lack the servers that `make test` needs.
test_release:
	LAKE_COMPACTOR_PREBUILT=$(call extension,release) $(PYTHON) -m pip install --upgrade --target build/installed .
	PYTHONPATH=build/installed $(PYTHON) examples/first_merge.py
