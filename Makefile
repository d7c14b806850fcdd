PYTHON ?= python3
PROFILE ?=
OUT ?=
ONLY ?=
# To use an environment that already has the kit, such as conda's: make reproduce VENV=$CONDA_PREFIX
VENV ?= .venv

BIN := $(VENV)/bin
READY := $(VENV)/.cosmo-ready
WHOLE := $(VENV)/.cosmo-installed
# They reach the commands through the environment, so that any path is safe.
export COSMO_PROFILE := $(value PROFILE)
export COSMO_OUT := $(value OUT)
STUDY := $(if $(COSMO_PROFILE),--profile "$$COSMO_PROFILE") $(if $(COSMO_OUT),--out "$$COSMO_OUT")

.PHONY: help install reproduce figures notebooks test lint lab prefetch bench publish lock

help: ## list these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' Makefile

install: $(WHOLE) ## set up .venv with every tool, from the pinned versions (each target installs what it needs)

$(READY): TO_INSTALL = .
$(WHOLE): TO_INSTALL = .[bench,dev,ray,spark]
$(READY) $(WHOLE): pyproject.toml constraints.txt
	@$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) -I cosmo/host/platforms.py
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --constraint constraints.txt --editable '$(TO_INSTALL)'
	touch $(READY) $@

reproduce: $(READY) ## run a study and print the claims table [PROFILE=quick] [OUT=results/<profile>]
	@$(BIN)/python -m cosmo reproduce $(STUDY)

figures: $(READY) ## redraw tables, figures and the report from results, with no training [PROFILE] [OUT]
	@$(BIN)/python -m cosmo figures $(STUDY)

notebooks: $(READY) ## run the notebooks and lessons, and save their outputs in the committed ones
	@$(BIN)/python -m benchmarks.save_notebooks

test: $(WHOLE) ## run the tests
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(WHOLE) ## ruff on all code, mypy on the source
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy

lab: $(READY) ## open the notebooks in JupyterLab
	@$(BIN)/python -m cosmo lab --out notebooks

prefetch: $(READY) ## fetch the models and the data for a class with no network
	@$(BIN)/python -m cosmo prefetch

bench: $(WHOLE) ## time the kit beside the stock tools, into results/bench.csv; ONLY="train generate" picks jobs
	@$(BIN)/python -m benchmarks $(if $(ONLY),--only $(ONLY))

publish: $(WHOLE) ## make the runs that results/published lacks, and redraw it
	@$(BIN)/python -m cosmo publish

# The first line of each name wins, so the pins of an extra that is not installed stay.
lock: ## update constraints.txt from what is installed
	$(BIN)/python -m pip list --format=freeze --exclude cosmocore-kit --exclude pip --exclude setuptools | sed 's/+.*//' \
		| LC_ALL=C sort --stable --unique --ignore-case -t = -k 1,1 -o constraints.txt - constraints.txt
