PYTHON ?= python3
ARGS ?= --env Pong
BIN := .venv/bin

.PHONY: run test lint speed setup

run: setup
	@$(BIN)/python launch.py $(ARGS)

test: lint
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

speed: setup .peers/.ready
	$(BIN)/python -m benchmarks.speed $(ARGS)

setup: .venv/.ready

.peers/.ready: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .peers
	.peers/bin/pip install -q -r $<
	@touch $@

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-compile -c constraints.txt -e '.[dev]'
	@touch $@
