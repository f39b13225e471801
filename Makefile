PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
LOCKS := deploy/locks

.PHONY: install demo lint test test-servers test-full bench chaos docs lock

install: $(READY)

$(READY): pyproject.toml $(LOCKS)/dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Headrace needs Python 3.11 or later: set PYTHON=")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --requirement $(LOCKS)/dev.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

demo: $(READY)
	@exec $(BIN)/python -m headrace_sandbox demo $(if $(DURATION),--duration $(DURATION))

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 4 --dist loadgroup

test-servers: $(READY)
	$(BIN)/pytest -m servers --numprocesses 4 --dist loadgroup $(ARGS)

test-full: lint
	$(BIN)/pytest --full --timeout 1800

bench: $(READY)
	$(BIN)/python -m tests.bench $(ARGS)

chaos: $(READY)
	$(BIN)/python -m tests.chaos $(ARGS)

docs: $(READY)
	$(BIN)/python -m headrace_sandbox reference

PIN := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate
lock:
	$(PIN) --all-extras --group dev --output-file $(LOCKS)/dev.txt
	for daemon in writer harvester enricher; do \
		$(PIN) --extra $$daemon --constraint $(LOCKS)/dev.txt --output-file $(LOCKS)/$$daemon.txt || exit; \
	done
