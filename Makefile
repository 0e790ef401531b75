# Each target sets up what it needs in $(VENV), given Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
SAMPLE = streamnb/sample

.PHONY: demo test lint

demo: $(VENV)/.has-streamnb
	$(BIN)/streamnb train $(SAMPLE)/train.jsonl $(SAMPLE)/new.jsonl --model demo/model
	$(BIN)/streamnb classify $(SAMPLE)/inbox.jsonl --model demo/model --keep text \
		--output demo/predictions.jsonl --overwrite
	@cat demo/predictions.jsonl
	$(BIN)/streamnb explain "My parcel has not arrived" --model demo/model

test: $(VENV)/.has-extra-test
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(VENV)/.has-extra-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each marker is written last, so a set-up that was interrupted starts again.
$(VENV)/.has-pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or later is needed. Name one: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.has-streamnb: pyproject.toml $(VENV)/.has-pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.has-extra-%: pyproject.toml $(VENV)/.has-pip
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
