PYTHON ?= python3
BIN := .venv/bin
DOCKER ?= docker
IMAGE ?= volcano-py:0.2.0
WORKERS ?= 3

.PHONY: install lint test test-long histories soak demo bench bench-core crds docs image e2e-real e2e-kind lock

install: .venv/installed

.venv/installed: requirements-dev.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps -r requirements-dev.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each worker has its own sandbox. The tests wait much, so there is one more than CI has cores.
# The short unit tests come last, so that the workers end together.
test: lint
	$(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder tests/e2e tests/unit

test-long: install
	$(BIN)/pytest -m long tests/unit tests/e2e

histories: install
	$(BIN)/python -m tests.histories $(ARGS)

soak: install
	$(BIN)/python -m tests.soak $(ARGS)

demo: install
	$(BIN)/volcano-py demo

bench: install
	$(BIN)/python -m benchmarks.throughput $(ARGS)

bench-core: install
	$(BIN)/python -m benchmarks.core $(ARGS)

crds: install
	$(BIN)/volcano-py crds --output-dir crds

docs: install
	$(BIN)/python docs/generate.py

image:
	$(DOCKER) build $(if $(BASE_IMAGE),--build-arg BASE_IMAGE=$(BASE_IMAGE)) --tag $(IMAGE) .

# Real kubelets: on kind if a container engine runs, else in namespaces, as root.
# The first test's time limit also covers the first build of the images.
e2e-real: install
	PROVIDER=$(PROVIDER) DOCKER=$(DOCKER) BASE_IMAGE=$(BASE_IMAGE) \
		$(BIN)/pytest --verbose --timeout=2400 tests/real $(ARGS)

e2e-kind:
	$(MAKE) e2e-real PROVIDER=kind

# Needs uv. Versions already in the lock files are kept.
lock:
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --extra dev -o requirements-dev.lock
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -c requirements-dev.lock -o requirements.lock
