# Every target makes its own environment, from a bare Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt
BUILD_HOOK := hatch_build.py $(wildcard build_support/*.py)

# Without cached bytecode, every start of the fake would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: conformance test lint mutants interop bench fuzz specification

# make conformance AGENT="my-agent acp" OPTIONS="--strict"; without AGENT, the built-in fake.
conformance: $(VENV)/.base
	@$(BIN)/acp-harness check $(OPTIONS) $(if $(AGENT),-- $(AGENT))

test: $(VENV)/.dev
	$(BIN)/python -m tests.coverage_tools.run $(BIN)/pytest --numprocesses auto --dist worksteal \
		--proof=check --proof-json=.pytest_cache/proofs.json
	$(BIN)/coverage report --fail-under 95
	$(BIN)/coverage report --fail-under 100 --include '*/acp_harness/wire/*,*/acp_harness/rules/*,*/policy/*'

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports
	$(BIN)/acp-harness docs-check

mutants: $(VENV)/.dev
	$(BIN)/python -m tests.mutants.run

interop: $(VENV)/.peers
	$(BIN)/pytest tests/interop $(OPTIONS)

bench: $(VENV)/.peers
	@set -e; for script in tests/bench/bench_$(or $(ONLY),*).py; do \
		PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m tests.bench.$$(basename $$script .py); done

fuzz: $(VENV)/.fuzz
	$(BIN)/python -m tests.fuzz_parsers.run $(OPTIONS)

# make specification SPEC=PATH lists how a checkout of the ACP specification differs from the ledger.
specification: $(VENV)/.base
	@$(BIN)/python -m tests.specification $(SPEC)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt $(BUILD_HOOK) | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.peers $(VENV)/.fuzz: $(VENV)/.%: pyproject.toml constraints.txt $(BUILD_HOOK) | $(BIN)/python
	$(INSTALL) --editable '.[dev,$*]'
	@touch $@ $(VENV)/.base $(VENV)/.dev
