PYTHON ?= python3
BIN := .venv/bin
FOLDERS := callbacks cli core envs evaluation experiments policies training
INSTALL := -m pip install --quiet --constraint
PARALLEL := --numprocesses 2 --dist loadgroup
APART := faults or install or neighbours
DEMO := runs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: setup demo test test-all test-numpy1 test-lowest test-oldest-ray test-install test-browser
.PHONY: faults neighbours bench docs lint

setup:
	@$(MAKE) --silent --jobs 2 .venv/installed .venv-reference/installed build/typing/covey

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) constraints.txt --editable ".[dev]"
	touch $@

# The engines that the tests compare with. Their pins conflict with Ray's.
.venv-reference/installed: constraints-reference.txt
	test -x .venv-reference/bin/python || $(PYTHON) -m venv .venv-reference
	.venv-reference/bin/python $(INSTALL) $< flatland-rl flask jsonschema
	.venv-reference/bin/python $(INSTALL) $< --no-deps kaggle-environments
	touch $@

# mypy and editors cannot follow the package-dir mapping, so they get a tree of links.
build/typing/covey:
	mkdir -p $@
	for folder in $(FOLDERS); do ln -sfn ../../../$$folder $@/$$folder; done

demo: setup
	$(BIN)/covey evaluate Battle-v0 trained scripted --games 2 --out $(DEMO)-battle
	$(BIN)/covey train pursuit_ppo --minutes 2 --set scenario=grid7 --out $(DEMO)
	$(BIN)/covey evaluate Pursuit-v0 $(DEMO)/policy cover chase random \
		--set scenario=grid7 --games 2000 --out $(DEMO)/evaluation

test: setup
	$(BIN)/pytest $(PARALLEL) -m "not ($(APART) or slow)"

test-all: setup
	$(BIN)/pytest $(PARALLEL) -m "not ($(APART))"

test-browser: setup
	COVEY_REQUIRE_PROGRAMS=1 $(BIN)/pytest -m browser

# Beside flatland-rl, which holds numpy below 2.
test-numpy1: build/numpy1/installed .venv-reference/installed
	build/numpy1/bin/pytest $(PARALLEL) -m "not ($(APART) or slow)"

build/numpy1/installed: pyproject.toml
	test -x build/numpy1/bin/python || $(PYTHON) -m venv build/numpy1
	build/numpy1/bin/python -m pip install --quiet $$(grep '^torch==' constraints.txt) \
		--editable ".[dev]" flatland-rl
	touch $@

# With the oldest release that pyproject.toml allows of each package. It needs Python 3.11.
test-lowest: build/lowest/installed .venv-reference/installed build/typing/covey
	build/lowest/bin/mkdocs build --quiet --site-dir build/lowest/site
	build/lowest/bin/pytest $(PARALLEL) -m "not ($(APART) or slow)"

build/lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear build/lowest
	grep -oE '[][[:alnum:]-]+>=[0-9.]+' $< | sed -E 's/(\[.*\])?>=/==/' > build/lowest/bounds.txt
	build/lowest/bin/python $(INSTALL) build/lowest/bounds.txt --editable ".[classic,dev,docs]"
	touch $@

# With the oldest Ray that pyproject.toml allows, in front of the one in .venv.
test-oldest-ray: setup build/oldest-ray
	PYTHONPATH=$(CURDIR)/build/oldest-ray $(BIN)/pytest $(PARALLEL) -m "not ($(APART) or slow)"

build/oldest-ray: pyproject.toml
	rm -rf $@
	$(BIN)/python -m pip install --quiet --no-deps --target $@ \
		"$$(sed -nE 's/.*"ray\[rllib\]>=([0-9.]+).*/ray==\1.*/p' $<)"

test-install: setup
	$(BIN)/pytest -m install

# In a network that has only loopback, with a 32 MB disk to fill. The tests of two hosts need root.
faults: setup
	mkdir -p build/small-disk
	bwrap --dev-bind / / --unshare-net --size 32000000 --tmpfs "$(CURDIR)/build/small-disk" \
		--setenv COVEY_SMALL_DISK "$(CURDIR)/build/small-disk" $(BIN)/pytest -m faults tests/faults

neighbours: setup build/neighbours
	PYTHONPATH=build/neighbours $(BIN)/pytest tests/neighbours

build/neighbours: constraints-neighbours.txt
	rm -rf $@
	$(BIN)/python -m pip install --quiet --no-deps --target $@ --requirement $<

bench: setup build/mctx
	$(BIN)/python benchmarks/table.py

# Outside .venv, since RLlib would import JAX at every start.
build/mctx:
	$(BIN)/python $(INSTALL) constraints.txt --target $@ mctx==0.0.71 jax==0.10.2

docs: setup
	$(BIN)/python $(INSTALL) constraints.txt --editable ".[docs]"
	$(BIN)/mkdocs build

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=build/typing $(BIN)/lint-imports --no-cache
	$(BIN)/mypy
