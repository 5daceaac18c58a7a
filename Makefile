PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: run test lint bench manifests

run: .venv/.local  ## Serve a small model in process
	$(BIN)/gateway serve --backend local --inspect $(ARGS)

test: .venv/.test
	$(BIN)/pytest -q -n 2 --dist loadfile $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench  ## The figures in docs/performance.md
	$(BIN)/python -m benchmarks.compare $(ARGS)
	$(BIN)/python -m benchmarks.wide

manifests:  ## Needs helm
	helm template llm deploy/chart --set layout=engine > deploy/sidecar.yaml

$(BIN)/python:
	$(PYTHON) -m venv .venv

# For a CPU-only or other build of torch, install it in .venv first.
.venv/.local .venv/.test: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --disable-pip-version-check -e '.[$(@:.venv/.%=%)]'
	touch $@

.venv/.lint .venv/.agents .venv/.bench: .venv/.test
	$(BIN)/pip install --disable-pip-version-check -q -e '.[$(@:.venv/.%=%)]'
	touch $@
