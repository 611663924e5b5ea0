PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: test lint test-lab demo soak mutate bench

test: lint
	$(BIN)/pytest -m "not slow"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-lab: $(INSTALLED)
	$(BIN)/pytest -m slow --ignore tests/lab
	$(BIN)/pytest tests/lab

demo: $(INSTALLED)
	@$(BIN)/python -m tests.lab.demo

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
