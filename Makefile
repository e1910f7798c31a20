PYTHON ?= python3
# Any PyTorch from 2.4 on will do: make test TORCH=torch
TORCH ?= torch==2.13.0
BIN = .venv/bin

.PHONY: demo test lint bench devices fuzz soak

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: .venv/installed
	$(BIN)/python examples/demo.py $(if $(MNIST),--mnist "$(MNIST)")

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest -q

bench: .venv/installed
	$(BIN)/python benchmarks/bench.py --against benchmarks/scallop-0.2.5.json discrete probabilistic differentiable
	$(BIN)/python benchmarks/bench.py shapes training_shapes

devices: .venv/installed
	$(BIN)/python -m pytest tests/nn/device
	$(BIN)/python benchmarks/devices.py --batch 64 --batch 1024

fuzz: .venv/installed
	$(BIN)/python -m tests.fuzzing.run

COUNT ?= 100000
FIRST ?= 0
soak: .venv/installed
	$(BIN)/python -m tests.soak --count $(COUNT) --first $(FIRST)
