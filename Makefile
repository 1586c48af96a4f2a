# Needs only make and Python 3.11 or newer. Everything is installed below this folder.

PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11 python; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)
OWN_UV := .tools/bin/uv
UV := $(or $(shell command -v uv 2>/dev/null),$(OWN_UV))
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --python $(BIN)/python -c constraints.txt
# Without the libraries' own tests, which are a quarter of the work. A library may hold a file that
# is not valid Python, which is no reason to fail.
COMPILE := find .venv/lib src -name tests -prune -o -name '*.py' -print0 | \
	xargs -0 -n 500 -P "$$(getconf _NPROCESSORS_ONLN)" $(BIN)/python -W ignore -m compileall -qq || true
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
PYTEST := pytest --dist loadgroup --no-loadscope-reorder
# One more than CI has cores, since many of the slow tests wait for a time-out or a schedule.
WORKERS := 3

.PHONY: demo check test coverage lint reference install tools ci-python constraints clean

demo: install
	$(BIN)/benchledger demo

check: lint
	$(BIN)/$(PYTEST) -n 2 --quick $(ARGS)

test: .venv/.dev
	$(BIN)/$(PYTEST) -n $(WORKERS) $(ARGS)

coverage: .venv/.dev
	$(BIN)/coverage erase
	$(BIN)/coverage run -m $(PYTEST) -n $(WORKERS) $(ARGS)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage html --quiet
	$(BIN)/coverage report

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src infra/action
	$(BIN)/lint-imports

install: .venv/.installed

reference: install
	$(BIN)/python -m tests.docs.command_reference

tools: .tools/conda/.installed

ci-python: .tools/python/bin/python

constraints: | $(UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --group dev --universal \
		--python-version 3.11 --no-header --no-annotate -o constraints.txt

clean:
	rm -rf .venv .tools dist

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing benchledger into .venv (about 1.3 GB; a minute or two the first time)"
	@$(INSTALL) -e ".[local]"
	@$(COMPILE)
	@touch $@

.venv/.dev: .venv/.installed
	@$(INSTALL) -e . --all-extras -r pyproject.toml --group dev
	@$(COMPILE)
	@touch $@

.tools/conda/.installed: .ci/tools.txt | $(UV)
	$(if $(CONDA),,$(error The programs in $< come from conda-forge. Install micromamba, or conda))
	@rm -rf $(@D)
	$(CONDA) create --quiet --yes --prefix "$(CURDIR)/$(@D)" --override-channels -c conda-forge --file $<
	@touch $@

.tools/python/bin/python:
	$(if $(CONDA),,$(error CI's Python comes from conda-forge. Install micromamba, or conda))
	$(CONDA) create --quiet --yes --prefix "$(CURDIR)/.tools/python" --override-channels -c conda-forge python=3.11

$(BIN)/python: | $(UV)
	$(if $(PYTHON),,$(error benchledger needs Python 3.11 or newer))
	@$(UV) venv --quiet --python "$$($(PYTHON) -c 'import sys; print(sys.executable)')" .venv

# Debian ships Python with pip or with venv as separate packages, so either will do.
$(OWN_UV):
	$(if $(PYTHON),,$(error benchledger needs Python 3.11 or newer))
	@echo "Installing uv into .tools"
	@if $(PYTHON) -m venv .tools >/dev/null 2>&1; then \
		.tools/bin/python -m pip install --quiet -c constraints.txt uv; \
	elif $(PYTHON) -m pip --version >/dev/null 2>&1; then \
		rm -rf .tools && $(PYTHON) -m pip install --quiet --target .tools -c constraints.txt uv; \
	else \
		echo "This Python has neither venv nor pip. Install python3-venv, or uv."; exit 1; \
	fi
