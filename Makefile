PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: test lint test-lab test-real test-deploy test-matrix demo demo-real soak mutate bench

test: lint
	$(BIN)/pytest -m "not slow"
	$(BIN)/pytest --real tests/lab/test_real_guests.py -k host_loses_power

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-lab: $(INSTALLED)
	$(BIN)/pytest -m slow --ignore tests/lab --ignore tests/deploy
	$(BIN)/pytest tests/lab

test-real: $(INSTALLED)
	$(BIN)/pytest --real tests/lab

test-deploy: $(INSTALLED)
	$(BIN)/pytest tests/deploy

test-matrix: $(INSTALLED)
	$(BIN)/python -m tests.lab.matrix
	HA_TEST_ETCD=3.5 $(BIN)/pytest tests/etcd tests/contract/test_store.py
	$(BIN)/pytest tests/broker

demo: $(INSTALLED)
	@$(BIN)/python -m tests.lab.demo

demo-real: $(INSTALLED)
	@$(BIN)/python -m tests.lab.demo --real

soak: $(INSTALLED)
	$(BIN)/python -m tests.soak

mutate: $(INSTALLED)
	$(BIN)/python -m tests.mutation

bench: $(INSTALLED)
	$(BIN)/python -m tests.bench

$(INSTALLED): pyproject.toml | $(BIN)/uv
	@echo "Installing hacontroller and its test tools into .venv"
	@$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[test]"
	@touch $@

$(BIN)/uv:
	@echo "Creating .venv, with uv in it"
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
