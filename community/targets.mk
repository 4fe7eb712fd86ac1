# What the CI of DuckDB's community extensions asks of a Makefile. It sets DUCKDB_PLATFORM, and runs `make release`.

.PHONY: configure_ci set_duckdb_repository set_duckdb_tag set_duckdb_version test_release

# One binary serves every version of DuckDB, and is built without its source.
set_duckdb_repository set_duckdb_tag set_duckdb_version: ;

# It collects the extension from this folder.
ifdef DUCKDB_PLATFORM
extension = build/$(1)/extension/lake_compactor/lake_compactor.duckdb_extension
endif

ifeq ($(LINUX_CI_IN_DOCKER),1)
# Its container is manylinux, whose own python3 is too old, or Alpine.
PYTHON := $(or $(wildcard /opt/python/cp312-cp312/bin/python),$(PYTHON))
# It runs these two again outside its container. In there they would leave files that only root can replace.
configure_ci test_release: ;
else
COMMUNITY := $(TOOLS)/community
# DUCKDB_GIT_VERSION is a tag, or else a branch or commit, to which the latest pre-release comes closest.
DUCKDB_RELEASE := $(patsubst v%,duckdb==%,$(filter v%,$(DUCKDB_GIT_VERSION)))

# On macOS and Windows only this step is told the version.
configure_ci:
	mkdir -p $(COMMUNITY)
	echo '$(or $(DUCKDB_RELEASE),$(if $(DUCKDB_GIT_VERSION),--pre))' > $(COMMUNITY)/requirements.txt

# Its machines lack the servers that `make test` needs.
test_release:
	rm -rf $(COMMUNITY)/site
	LAKE_COMPACTOR_PREBUILT=$(call extension,release) $(PYTHON) -m pip install --quiet --target $(COMMUNITY)/site \
		--requirement $(COMMUNITY)/requirements.txt .
	PYTHONPATH=$(COMMUNITY)/site $(PYTHON) examples/first_merge.py
endif
