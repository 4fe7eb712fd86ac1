# Builds to hand out, and their tests on other platforms. CONTRIBUTING.md says what each needs.

# DuckDB's name for the platform of `dist`, such as linux_arm64 or windows_amd64. By default it is this machine's.
PLATFORM :=

DIST_VENV := $(abspath $(TOOLS))/dist
DIST_PACKAGES := $(DIST_VENV)/.installed-$(firstword $(shell cksum < requirements-dist.txt))
dist_script = $(DIST_VENV)/bin/python scripts/$(1).py --tools $(TOOLS) $(addprefix --platform=,$(PLATFORM))

.PHONY: dist test-wheel test-arm test-windows test-alerts

dist: $(DIST_PACKAGES)
	$(call dist_script,build_dist) --profile $(PROFILE)

test-wheel: dist
	$(call dist_script,try_wheel) -- $(WHEEL_PYTEST_ARGS)

test-arm:
	$(MAKE) test-wheel PLATFORM=linux_arm64

test-windows:
	$(MAKE) test-wheel PLATFORM=windows_amd64

# It needs Prometheus's promtool on the PATH. Debian's package prometheus has it.
test-alerts:
	promtool check rules examples/alerts.yml
	promtool test rules test/alerts.yml

$(DIST_PACKAGES):
	$(PYTHON) -m venv $(DIST_VENV)
	$(DIST_VENV)/bin/python -m pip install --quiet --disable-pip-version-check --requirement requirements-dist.txt
	touch $@
