PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: test test-fast check demo format lock schemas coverage

# A file's tests share their set-up, so each file stays with one worker. tests/conftest.py orders the files.
IN_PARALLEL := -n auto --dist loadfile --no-loadscope-reorder

test: check
	$(BIN)/pytest $(IN_PARALLEL) $(PYTEST_ARGS)

test-fast: $(VENV)/.dev
	$(BIN)/pytest -q $(IN_PARALLEL) -m "not slow and not docker" $(PYTEST_ARGS)

check: $(VENV)/.dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(VENV)/.runtime
	$(BIN)/ci-eval demo

# Jobs are followed only in the `process` sandbox, which Jest and Maven use when no image is named.
coverage: $(VENV)/.dev
	$(BIN)/coverage erase
	env -u CI_EVAL_TEST_NODE_IMAGE -u CI_EVAL_TEST_JVM_IMAGE -u CI_EVAL_TEST_STRICT \
		$(BIN)/coverage run -m pytest -p tests.support.job_coverage $(IN_PARALLEL) $(PYTEST_ARGS)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage json --quiet -o - | $(BIN)/python -m tests.support.coverage_report

schemas: $(VENV)/.runtime
	$(BIN)/ci-eval schema config > docs/config.schema.json
	$(BIN)/ci-eval schema report > docs/report.schema.json
	$(BIN)/python tools/write_reference.py > docs/reference.md

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Needs uv. The files hold names and versions only, so they work with any package index.
LOCK := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --all-extras pyproject.toml
lock:
	$(LOCK) -o requirements.lock
	$(LOCK) --group dev -c requirements.lock -o requirements-dev.lock

$(VENV)/.runtime: pyproject.toml requirements.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r requirements.lock
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@

$(VENV)/.dev: $(VENV)/.runtime requirements-dev.lock
	$(BIN)/pip install --quiet -r requirements-dev.lock
	touch $@
