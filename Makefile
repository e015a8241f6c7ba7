VERSION := $(shell cat .python-version)
PYTHON ?= $(shell command -v python$(VERSION) || echo python3)
BIN := .venv/bin
INSTALLED := .venv/installed
# Not empty if that Python is new enough.
fits = $(shell $(1) -c 'import sys; sys.exit(sys.version_info < ($(subst .,$(COMMA),$(VERSION))))' \
	2>/dev/null && echo yes)
COMMA := ,
REFUSE = $(error semibench needs Python $(VERSION) or later, which $(PYTHON) is not; install it, or \
	name it with `make PYTHON=/path/to/python`)
# The tests start Python dozens of times, and each start would compile semibench again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-cluster lint benchmark oracle peer gpu-kit pins digests

demo: $(INSTALLED)
	$(BIN)/semibench run quickstart

# With work stealing, neighbouring tests share a worker and its fixtures, and no worker ends up idle.
test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses=logical --maxprocesses=4 --dist=worksteal

# Also the tests that need huggingface.co, Chromium or a server of their own.
test-all: $(INSTALLED)
	$(BIN)/python -m pytest -m "not cluster"

# Needs root and SLURM's packages; see the script.
test-cluster: $(INSTALLED)
	tests/cluster.sh $(BIN)/python -m pytest -m cluster

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow

benchmark: peer
	$(BIN)/python benchmarks/run.py

# Records again the numbers from semilearn that the tests compare with.
oracle: peer
	PYTHONPATH=tests:benchmarks $(BIN)/python -m oracle.record

# semilearn's own requirements include logging services that it does not need to train.
peer: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt scikit-image tensorboard progress
	$(BIN)/python -m pip install --quiet --no-deps semilearn==0.3.2

# What benchmarks/gpu.sh needs beyond a usual PyTorch image, for one that has no network.
KIT_PYTHON ?= 3.12
KIT := pydantic pydantic-core annotated-types typing-inspection ruamel.yaml ijson platformdirs \
	soundfile cffi pycparser openpyxl et-xmlfile progress semilearn==0.3.2
gpu-kit: $(INSTALLED)
	rm -rf .gpu-kit
	$(BIN)/python -m pip install --quiet --target .gpu-kit --no-deps --no-compile \
		--python-version $(KIT_PYTHON) --ignore-requires-python --constraint constraints.txt $(KIT) .

# Declares that each built-in algorithm's `version` stands for its code as it is now.
digests: $(INSTALLED)
	$(BIN)/python -m semibench.algorithms.source_digests

# Needs uv. Pins the latest releases that fit together.
pins:
	uv pip compile pyproject.toml --extra dev --universal --python-version $(VERSION) --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

# An environment of another Python is replaced.
$(INSTALLED): pyproject.toml constraints.txt .python-version
	$(if $(call fits,$(BIN)/python),,$(if $(call fits,$(PYTHON)),$(PYTHON) -m venv --clear .venv,$(REFUSE)))
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
