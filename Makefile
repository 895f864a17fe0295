# Paths are relative, so the checkout may be in a directory with a space in its name.
VENV ?= .venv
CONFIG = $(EXAMPLE_CONFIG)
TAXI = yellow
PORT = 5000

EXAMPLE_CONFIG := configs/project.yaml
BIN := $(VENV)/bin
# Compiling all packages takes longer than installing them, so the gate compiles those that it
# imports as it goes. Many images turn that off, which would double the time of every run.
CACHING := PYTHONDONTWRITEBYTECODE=
MLGATE := $(CACHING) $(BIN)/mlgate
EXAMPLE := $(CACHING) $(BIN)/python -m examples.nyc_taxi
ENV := $(VENV)/.gate

.DEFAULT_GOAL := evaluate
.NOTPARALLEL:
.PHONY: evaluate monitor promote rollback status data features train refusal quantiles reset ui \
	test test-services test-spark lint bench pins always

# The gate. ARGS passes options on, as in `make evaluate ARGS=--dry-run`.

ifeq ($(CONFIG),$(EXAMPLE_CONFIG))
evaluate: data/.trained
endif
evaluate monitor promote rollback status: $(ENV)
	@$(MLGATE) $@ --config "$(CONFIG)" $(ARGS)

# The example.

data: $(ENV)
	@$(EXAMPLE) data $(FILES) --months "$(MONTHS)" --taxi "$(TAXI)" --zones "$(ZONES)"

features train: $(ENV)
	@$(EXAMPLE) $@

data/.trained: $(wildcard data/hourly_pickups.parquet data/labels.parquet) \
		$(if $(wildcard mlflow.db),,always) | $(ENV)
	@$(EXAMPLE) build >&2

refusal: $(ENV)
	@$(EXAMPLE) train --bad
	@$(MLGATE) evaluate; test $$? -eq 1

quantiles: $(ENV)
	@$(EXAMPLE) train --quantiles >&2
	@$(MLGATE) evaluate --config configs/quantiles.yaml $(ARGS)

reset:
	@test -f data/origin.txt || { echo "The example has not been built here." >&2; exit 1; }
	rm -rf mlflow.db mlruns reports feature_repo/data
	rm -f data/.trained data/origin.txt data/hourly_pickups.parquet data/labels.parquet

ui: $(ENV)
	MLFLOW_DISABLE_TELEMETRY=true $(BIN)/mlflow ui --backend-store-uri sqlite:///mlflow.db \
		--host 127.0.0.1 --port $(PORT) --workers 1

# Development.

test: $(VENV)/.test
	$(CACHING) $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

test-services: $(VENV)/.dev
	$(CACHING) $(BIN)/pytest -n 3 --dist worksteal -m services $(ARGS)

test-spark: $(VENV)/.spark
	$(CACHING) $(BIN)/pytest -m spark $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.test
	$(CACHING) $(BIN)/python -m benchmarks $(ARGS)

# Needs uv.
pins:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.14 --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt
	sed -i -e "s/ ; python_full_version < '3.15'$$//" -e "s/python_full_version < '3.15' and //" \
		constraints.txt

# The environment, with a stamp for each set of packages. PYTHON names an interpreter to build it on.

$(ENV) $(VENV)/.test $(VENV)/.dev $(VENV)/.spark: $(VENV)/.%: pyproject.toml constraints.txt
	@sh scripts/create_environment.sh $(VENV)
	@echo "Installing packages in $(VENV), once." >&2
	@$(BIN)/python scripts/install.py --quiet -c constraints.txt --editable ".$(EXTRAS_$*)" \
		$(if $(EXTRAS_$*),--compile-bytecode) >&2
	@touch $@ $(ENV)

EXTRAS_test := [test]
EXTRAS_dev := [test,dev]
EXTRAS_spark := [test,dev,spark]
