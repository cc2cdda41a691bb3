PYTHON ?= python3
VENV ?= .venv
DATA ?=
ARGS ?=
RECIPE ?= $(@:train-%=%)
STARTED := $(shell date +%Y%m%d-%H%M%S)
OUT ?= runs/$(basename $(notdir $(RECIPE)))-$(STARTED)

INSTALLED := $(VENV)/.installed
DEV_INSTALLED := $(VENV)/.dev-installed
TSRLAB := $(VENV)/bin/tsrlab
# Generated tables are easy, so a short run is enough to see the model learn.
DEMO = --data.source generated --trainer.max_steps 600 --trainer.val_check_interval 150
train-conrtf: DEMO += --model.image_size "[320, 448]"
SOURCES = $(if $(DATA),$(foreach source,$(DATA),--data.source "$(source)"),$(DEMO))

.PHONY: install train-conrtf train-ncgm test lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --editable .
	touch $@

$(DEV_INSTALLED): $(INSTALLED)
	$(VENV)/bin/python -m pip install --editable '.[dev]'
	touch $@

train-conrtf train-ncgm: $(INSTALLED)
	$(if $(DATA),,@echo "No DATA was given, so this trains on built-in generated tables. For real ones add DATA=PATH.")
	$(TSRLAB) fit --config "$(RECIPE)" $(SOURCES) --out "$(OUT)" $(ARGS)
	$(TSRLAB) test --ckpt_path "$(OUT)/best.ckpt" --out "$(OUT)/test"

test: $(DEV_INSTALLED)
	$(VENV)/bin/pytest

lint: $(DEV_INSTALLED)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache
