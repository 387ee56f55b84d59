# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
export PYTHONPATH := $(CURDIR)/src

.PHONY: test lint docs demo bench build clean

test: build .venv/test.stamp
	$(BIN)/python -m pytest $(ARGS)

lint: .venv/build.stamp .venv/lint.stamp .venv/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $$(find src tests examples -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi')
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/docs.stamp
	$(BIN)/mkdocs build

demo: build .venv/demo.stamp
	$(BIN)/python examples/demo.py build/demo

# These variables would hold the peers' BLAS to older kernels. ARGS selects workloads by name.
bench: build .venv/bench.stamp
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

build: .venv/build.stamp
	$(BIN)/python setup.py --quiet build_ext --inplace

clean:
	rm -rf .venv build
	find src \( -name '*.so' -o -name '*.pyd' \) -delete

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'

.venv/%.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --group $*
	touch $@
