PYTHON ?= python$(shell cat .python-version)
ARGS ?= --env Pong
BIN := .venv/bin

.PHONY: run test lint speed setup

run: setup
	@$(BIN)/python launch.py $(ARGS)

test: lint
	@$(BIN)/python -m compileall -q qfleet actors learner replay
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

# pip would compile on one core. A few files of the libraries are for newer Pythons, and fail.
.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-compile -c constraints.txt -e '.[dev]'
	@$(BIN)/python -W ignore -m compileall -qq -j 0 -x '/(tests|rllib)/' .venv/lib || true
	@touch $@
