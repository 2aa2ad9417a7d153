PYTHON ?= python3
BIN := .venv/bin
DEMO := --store .demo/archive.db

.PHONY: demo test lint neo4j bench schema pins

demo: .venv/installed
	@rm -rf .demo
	@$(BIN)/rungraph ingest $(DEMO) --stack-pattern 'estate/{stack}/**' examples/estate
	@echo
	@$(BIN)/rungraph dependents aws_vpc.eks --stack network-prod $(DEMO)
	@echo
	@echo "To explore it in a browser: $(BIN)/rungraph serve $(DEMO)"

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

neo4j: .venv/installed
	$(BIN)/python -m tests.neo4j_server

bench: .venv/installed
	$(BIN)/python -m benchmarks $(ARGS)

schema: .venv/installed
	$(BIN)/python -m rungraph_api.graphql > schema/schema.graphql

# Needs uv. The files name versions only, so they install from any index.
PIN := uv pip compile pyproject.toml --quiet --upgrade --universal --python-version 3.15 --no-header --no-annotate
pins:
	$(PIN) --extra s3 --group dev -o requirements-dev.txt
	$(PIN) --constraints requirements-dev.txt -o requirements.txt

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	@touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	@touch $@
