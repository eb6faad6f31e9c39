PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint requirements.txt
INSTALLED := .venv/installed
BENCHMARKS ?= avian avian_sites avian_field avian_replay divides regionalization regionalization_skill \
	calibration calibration_wells calibration_forecasts calibration_causes calibration_records \
	calibration_closures calibration_network calibration_search calibration_bbob batch

.PHONY: demo test test-install test-lowest test-moveapps test-containers lint generate site bench install

demo: .venv/apps
	$(BIN)/python tools/demo.py

test: .venv/somoclu-tried
	$(BIN)/pytest -n 2 --ignore tests/moveapps/test_bundles.py

test-install test-lowest test-moveapps: $(INSTALLED)
	.ci/$@

test-containers: $(INSTALLED)
	$(BIN)/pytest tests/containers

generate: $(INSTALLED)
	$(BIN)/python -m tools.generate

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

site: $(INSTALLED)
	$(BIN)/mkdocs build --quiet --strict

bench: .venv/somoclu-tried
	$(PIP) --editable ".[bench]"
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

install: $(INSTALLED)

.venv/apps: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fieldsteps needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

$(INSTALLED): .venv/apps
	$(PIP) --editable ".[batch,moveapps,dev]"
	touch $@

# somoclu needs a C++ compiler, and its tests skip without it. It does not declare that it needs
# numpy to build, and with a CUDA compiler in sight it can install without its compiled core.
.venv/somoclu-tried: $(INSTALLED)
	CUDAHOME=/nonexistent $(BIN)/python -m pip install --quiet --no-build-isolation --no-cache-dir --no-deps somoclu==1.7.6 \
		|| echo "somoclu did not compile here, so its tests will skip."
	touch $@
