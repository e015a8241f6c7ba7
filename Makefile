PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-all test-cluster lint benchmark oracle peer gpu-kit pins

demo: $(INSTALLED)
	$(BIN)/semibench run quickstart

test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses=logical --maxprocesses=4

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

# Needs uv. Keeps the pins that still fit pyproject.toml.
pins:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11.4 \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
