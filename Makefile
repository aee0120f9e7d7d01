PYTHON ?= python3
BIN := .venv/bin
FLY ?= --sim --wind 3,-2

.PHONY: fly test lint benchmark

fly: .venv/.installed
	$(BIN)/hilkit fly $(FLY)

test: .venv/.dev-installed
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/.dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.benchmark-installed
	$(BIN)/python -m tools.benchmark_rollouts

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hilkit needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	@echo "Installing hilkit into .venv"
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.%-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@ .venv/.installed
