# uv finds or downloads the Python in .python-version, whatever `python3` is.
PYTHON_VERSION := $(shell cat .python-version)
LOCAL_UV := .tools/uv/bin/uv
UV := $(or $(shell command -v uv),$(LOCAL_UV))
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --compile-bytecode
FIND_BROWSER := command -v chromium || command -v chromium-browser || command -v google-chrome
# Each worker loads the models, so the default is capped.
export PYTEST_XDIST_AUTO_NUM_WORKERS ?= $(shell n=$$(nproc 2>/dev/null || echo 4); echo $$((n < 4 ? n : 4)))

# Keeps the virtual environment $(1) only if it has the required Python.
create_venv = $(1)/bin/python --version 2>/dev/null | grep -qF ' $(PYTHON_VERSION).' \
	|| $(UV) venv --quiet --clear --python $(PYTHON_VERSION) $(1)

.PHONY: install install-dev run check test lint bench pins

install: .venv/installed

install-dev: .venv/installed-dev

run: export CITEWELL_HOME = .citewell/example
run: install
	$(BIN)/citewell serve examples/handbook --bank examples/bank.jsonl --golden examples/golden.jsonl

check: lint
	$(BIN)/pytest --quiet --numprocesses auto -m 'not integration'

test: install-dev
	($(FIND_BROWSER)) >/dev/null || $(BIN)/playwright install chromium
	$(BIN)/pytest --numprocesses auto

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install .venv-peers/installed
	$(BIN)/python benchmarks/run.py $(DATA) $(OPTIONS)

# Pins every library at its latest release, and raises the lower bounds to match. Run `make test` afterwards.
pins: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --all-extras --no-header --no-annotate \
		--python $(PYTHON_VERSION) --output-file constraints.txt pyproject.toml
	$(UV) run --quiet --no-project --python $(PYTHON_VERSION) .ci/update_lower_bounds.py

.venv/installed: pyproject.toml constraints.txt .python-version | $(UV)
	@echo "Installing Citewell into .venv"
	@$(call create_venv,.venv)
	$(INSTALL) --python .venv --constraint constraints.txt --editable .
	@$(BIN)/python -m compileall -q src
	@touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --python .venv --constraint constraints.txt --editable '.[dev]'
	@touch $@

.venv-peers/installed: benchmarks/peers.txt .python-version | $(UV)
	@$(call create_venv,.venv-peers)
	$(INSTALL) --python .venv-peers --requirement benchmarks/peers.txt
	@touch $@

# Outside the checkout, because pyenv's `python3` fails where .python-version names a version that it lacks.
$(LOCAL_UV):
	cd / && python3 -m venv "$(CURDIR)/.tools/uv"
	.tools/uv/bin/python -m pip install --quiet --constraint constraints.txt uv
