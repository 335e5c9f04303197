# Each target does its own set-up. PYTHON must be 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# For example: make e2e PYTEST_ARGS="--kubeconfig=kind.conf"
PYTEST_ARGS ?=
# uv installs no bytecode. Without a cache of it, every process that a test starts compiles its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test e2e e2e-kind versions faults bench lint crds constraints

demo: $(READY)
	$(BIN)/python -m e2e.demo

test: $(READY)
	$(BIN)/pytest tests -n 2 -m "not slow"
	$(BIN)/pytest e2e --ignore=e2e/several_nodes -n 4 -m "not slow" $(PYTEST_ARGS)
	$(BIN)/pytest e2e/several_nodes -m "not slow" $(PYTEST_ARGS)

e2e: $(READY)
	$(BIN)/pytest e2e --ignore=e2e/several_nodes -n 3 $(PYTEST_ARGS)
	$(BIN)/pytest e2e/several_nodes $(PYTEST_ARGS)

e2e-kind: $(READY)
	$(BIN)/python -m e2e.kind

# For example: make versions KUBERNETES=1.29 SLOW=1
versions: $(READY)
	$(BIN)/python -m e2e.versions $(KUBERNETES:%=--kubernetes=%) $(if $(SLOW),--slow) $(PYTEST_ARGS)

faults: $(READY)
	$(BIN)/pytest tests/faults -n 2
	$(BIN)/pytest tests/server tests/scripts -n 2 -m slow

bench: $(READY)
	$(BIN)/python -m e2e.bench

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck .ci/run operator/changeover/helper/*.sh examples/*/*.sh

# Writes everything that is generated from the package: the CRD, and the chart's copies.
crds: $(READY)
	$(BIN)/changeover crd > crds/statefulclusters.yaml
	cp crds/statefulclusters.yaml helm/files/statefulclusters.yaml
	rm -rf helm/files/install
	mkdir helm/files/install
	cp operator/changeover/install/*.yaml helm/files/install/

constraints: $(READY)
	{ head -n 1 constraints.txt; $(BIN)/uv pip compile -q --universal --python-version 3.11 --extra dev \
		--no-header --no-annotate pyproject.toml; } > constraints.new
	mv constraints.new constraints.txt

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install -q -c constraints.txt uv; }
	$(BIN)/uv pip install -q --python $(BIN)/python -c constraints.txt -e '.[dev]'
	touch $@
