PYTHON ?= python$(shell cat .python-version)
ARGS ?= --env Pong
TESTS ?= not slow
BIN := .venv/bin

.PHONY: run test test-all lint speed setup

run: setup
	@$(BIN)/python launch.py $(ARGS)

test: lint
	@$(BIN)/python -m compileall -q qfleet actors learner replay
	$(BIN)/pytest -q -n 2 --dist worksteal -m "$(TESTS)"

test-all:
	$(MAKE) test TESTS=

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

speed: setup .peers/.ready
	$(BIN)/python -m benchmarks.speed $(ARGS)

setup: .venv/.ready

.peers/.ready: benchmarks/peers/requirements.txt | setup
	$(BIN)/uv venv -q --clear --python $(PYTHON) .peers
	$(BIN)/uv pip install -q --python .peers -r $<
	@touch $@

# uv installs in a quarter of pip's time. A few files of the libraries do not compile.
.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt uv
	$(BIN)/uv pip install -q --python .venv -c constraints.txt -e '.[dev]'
	@$(BIN)/python -W ignore -m compileall -qq -j 0 -x '/(tests|rllib)/' .venv/lib || true
	@touch $@
