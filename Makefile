PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint lessons benchmark studies
.PRECIOUS: $(VENV)/.installed-%

demo: $(VENV)/.installed-core
	$(BIN)/bayesreg demo

test: $(VENV)/.installed-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lessons: $(VENV)/.installed-lessons
	$(BIN)/jupyter lab notebooks/01-informed-priors.ipynb --notebook-dir .

benchmark: $(VENV)/.installed-benchmark
	$(BIN)/python benchmarks/sampling.py
	$(BIN)/python benchmarks/verbs.py
	$(BIN)/python benchmarks/large.py
	$(BIN)/python benchmarks/mixed.py
	$(BIN)/python benchmarks/means.py
	$(BIN)/python benchmarks/evidence.py
	$(BIN)/python benchmarks/informed.py
	$(BIN)/python benchmarks/sliders.py
	$(BIN)/python benchmarks/workbench.py

studies: $(VENV)/.installed-benchmark
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/studies.py
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/updating.py
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/calibration.py
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/clusters.py
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/dependent_rows.py
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/mixed_coverage.py
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/real_data.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter core,$*),,[$*])"
	touch $@
