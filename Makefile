PYTHON ?= python3
VENV ?= .venv
DATA ?=
ARGS ?=
RECIPE ?= $(@:train-%=%)
STARTED := $(shell date +%Y%m%d-%H%M%S)
OUT ?= runs/$(basename $(notdir $(RECIPE)))-$(STARTED)

INSTALLED := $(VENV)/.installed
DEV_INSTALLED := $(VENV)/.dev-installed
OCR_INSTALLED := $(VENV)/.ocr-installed
TSRLAB := $(VENV)/bin/tsrlab
# Generated tables are easy, so a short run is enough to see the model learn.
DEMO = --data.source generated --trainer.max_steps 600 --trainer.val_check_interval 150
train-conrtf: DEMO += --model.image_size "[320, 448]"
train-ncgm: DEMO = --data.source generated --trainer.max_steps 150 --trainer.val_check_interval 75
SOURCES = $(if $(DATA),$(foreach source,$(DATA),--data.source "$(source)"),$(DEMO))

SWEEP ?= efl-ratio
SWEEP_FILE = $(or $(wildcard experiments/sweeps/$(SWEEP).yaml),$(SWEEP))

# The papers' experiments. Each keeps one folder, so that running it again carries on.
CONRTF_EXPERIMENTS := conrtf-pubtables conrtf-2k conrtf-3k
NCGM_EXPERIMENTS := ncgm-scitsr ncgm-modalities ncgm-fusion
$(CONRTF_EXPERIMENTS) $(NCGM_EXPERIMENTS): OUT = runs/$@
$(CONRTF_EXPERIMENTS): DATA := $(or $(DATA),pubtables-1m)
$(CONRTF_EXPERIMENTS): METRIC = grits_con
$(NCGM_EXPERIMENTS): METRIC = adjacency_f1
LOW_DATA = --trainer.max_epochs 100 --trainer.val_check_interval 500
SCITSR = --trainer.max_epochs 60 --trainer.val_check_interval 5000
conrtf-pubtables: TRIALS = conrtf-x
conrtf-2k: TRIALS = conrtf-x --data.train_tables 2000 $(LOW_DATA)
conrtf-3k: TRIALS = conrtf-x --data.train_tables 3000 $(LOW_DATA)
ncgm-scitsr: TRIALS = ncgm-seeds $(SCITSR)
ncgm-modalities ncgm-fusion: TRIALS = $@ $(SCITSR)
ncgm-scitsr-ocr: OUT = runs/ncgm-scitsr

.PHONY: install train-conrtf train-ncgm sweep test lint bench gpu-check
.PHONY: $(CONRTF_EXPERIMENTS) $(NCGM_EXPERIMENTS) ncgm-scitsr-ocr

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --editable .
	touch $@

$(DEV_INSTALLED) $(OCR_INSTALLED): $(VENV)/.%-installed: $(INSTALLED)
	$(VENV)/bin/python -m pip install --editable '.[$*]'
	touch $@

train-conrtf train-ncgm: $(INSTALLED)
	$(if $(DATA),,@echo "No DATA was given, so this trains on built-in generated tables. For real ones add DATA=PATH.")
	$(TSRLAB) fit --config "$(RECIPE)" $(SOURCES) --out "$(OUT)" $(ARGS)
	$(TSRLAB) test --ckpt_path "$(OUT)/best.ckpt" --out "$(OUT)/test"

# `wandb sweep` gives the sweep's ID only in a message. With no input it fails where it would ask for a login.
sweep: export TSRLAB_SWEEP_FLAGS = $(SOURCES) $(ARGS)
sweep: export PATH := $(abspath $(VENV))/bin:$(PATH)
sweep: $(INSTALLED)
	@id="$(ID)"; \
	if [ -z "$$id" ]; then \
	    said=$$(wandb sweep "$(SWEEP_FILE)" 2>&1 </dev/null); echo "$$said"; \
	    id=$$(echo "$$said" | sed -n "s/.*with: wandb agent '\{0,1\}\([^']*\).*/\1/p"); \
	fi; \
	[ -n "$$id" ] || { echo "W&B made no sweep. Run 'wandb login', or use 'tsrlab sweep' with no account."; exit 1; }; \
	wandb agent $(if $(COUNT),--count $(COUNT)) "$$id"

$(CONRTF_EXPERIMENTS) $(NCGM_EXPERIMENTS): $(INSTALLED)
	$(if $(DATA),,$(error This experiment needs tables. Add DATA=PATH, with SciTSR's folder for the paper's))
	$(TSRLAB) sweep $(TRIALS) $(SOURCES) --then test --out "$(OUT)" $(ARGS)
	$(TSRLAB) compare "$(OUT)"/*/test --metric $(METRIC) $(foreach source,$(DATA),--truth "$(source)") --out "$(OUT)/report"

# The same weights on SciTSR's test images alone. OCR gives the boxes and the text.
ncgm-scitsr-ocr: ncgm-scitsr $(OCR_INSTALLED)
	set -e; for trial in "$(OUT)"/[0-9]*; do \
	    $(TSRLAB) predict --ckpt_path "$$trial/best.ckpt" --data.source "$(DATA)/test/img" --data.ocr true \
	        --format html --out "$$trial/ocr-tables" || echo "The images that failed score 0."; \
	    $(TSRLAB) score "$$trial/ocr-tables" "$(DATA)" --out "$$trial/ocr"; \
	done
	$(TSRLAB) compare "given boxes=$(OUT)/*/test" "OCR=$(OUT)/*/ocr" --metric adjacency_f1 --out "$(OUT)/report-ocr"

test: $(DEV_INSTALLED)
	$(VENV)/bin/pytest --numprocesses 2 --dist loadfile

lint: $(DEV_INSTALLED)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

bench: $(DEV_INSTALLED)
	$(VENV)/bin/python benchmarks/bench.py --source "$(or $(DATA),$(error Give labelled tables with words as DATA=PATH))" $(ARGS)

gpu-check:
	$(or $(wildcard $(VENV)/bin/python),$(PYTHON)) benchmarks/gpu_check.py $(ARGS)
