PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
BENCHMARKS ?= avian avian_replay divides calibration calibration_search batch

.PHONY: demo test test-install test-moveapps test-containers lint generate bench install

demo: $(INSTALLED)
	$(BIN)/fieldsteps avian data/tracks.csv -o out/avian/tracks.csv --settings settings/avian.json --artifacts out/avian
	$(BIN)/fieldsteps divides data/divides.gpkg -o out/divides/divides.gpkg --settings settings/divides.json --artifacts out/divides
	$(BIN)/fieldsteps calibrate data/bore.csv -o out/calibrate/bore.csv --settings settings/calibrate.json --artifacts out/calibrate
	@echo; echo "Open the reports in a browser:"; ls $(CURDIR)/out/avian/report.html $(CURDIR)/out/divides/report.html $(CURDIR)/out/calibrate/report.html

test: .venv/somoclu-tried
	$(BIN)/pytest -n 2 --ignore tests/moveapps/test_bundles.py

test-install test-moveapps: $(INSTALLED)
	.ci/$@

test-containers: $(INSTALLED)
	$(BIN)/pytest tests/containers

generate: $(INSTALLED)
	$(BIN)/python -m tools.generate

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/somoclu-tried
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

install: $(INSTALLED)

$(INSTALLED): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fieldsteps needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

# somoclu needs a C++ compiler, and its tests skip without it. It does not declare that it needs
# numpy to build, and with a CUDA compiler in sight it can install without its compiled core.
.venv/somoclu-tried: $(INSTALLED)
	CUDAHOME=/nonexistent $(BIN)/python -m pip install --quiet --no-build-isolation --no-cache-dir --no-deps somoclu==1.7.6 \
		|| echo "somoclu did not compile here, so its tests will skip."
	touch $@
