# Every target sets up what it needs in .venv. To choose the interpreter: make test PYTHON=python3.12
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: verify reproduce notebooks test lint bench clean FORCE
.NOTPARALLEL:

verify: $(VENV)/.has-base
	$(BIN)/python -m sgdsim verify $(ARGS)

reproduce: $(VENV)/.has-base
	$(BIN)/python -m sgdsim reproduce $(ARGS)

# Runs each notebook from top to bottom, and leaves the files as they are.
notebooks: $(VENV)/.has-notebooks
	$(BIN)/jupyter-execute --timeout=600 notebooks/*.ipynb

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -n auto $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv .venv-newer

# One stamp for each extra, written only once its installation has succeeded.
$(VENV)/.has-%: pyproject.toml $(VENV)/.made
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.$(if $(filter base,$*),,[$*])'
	@touch $@

# The stamp names the interpreter, so that an explicit PYTHON= also replaces an older environment.
ifneq ($(origin PYTHON),file)
ifneq ($(PYTHON),$(shell cat $(VENV)/.made 2>/dev/null))
$(VENV)/.made: FORCE
endif
endif

$(VENV)/.made:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "sgdsim needs Python 3.11 or newer, but $(PYTHON) is $$($(PYTHON) -V 2>/dev/null || echo missing or too old)." \
			"Name another, as in: make $(or $(MAKECMDGOALS),verify) PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(if $(wildcard $@),--clear) $(VENV)
	@echo '$(PYTHON)' > $@
