# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
export PYTHONPATH := $(CURDIR)/src

.PHONY: test test-oldest stress sanitize lint docs figures demo bench build clean

# Each process has its own threads, so a few are enough.
test: build .venv/test.stamp
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(ARGS)

# The tests, on the lowest version that pyproject.toml allows of each dependency and extra.
OLDEST ?= build/oldest
test-oldest: build .venv/oldest.stamp
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip compile --quiet --python $(OLDEST) --all-extras --no-deps \
		--resolution lowest-direct pyproject.toml > $(OLDEST)/bounds.txt
	$(BIN)/uv pip install --quiet --python $(OLDEST) -r $(OLDEST)/bounds.txt --group build --group test
	$(OLDEST)/bin/python -m pytest $(ARGS)

stress: build .venv/test.stamp
	LSQCORE_STRESS=1 $(BIN)/python -m pytest tests/stress $(ARGS)

# Linux and GCC. Python is not built with the sanitizers, so their runtime is preloaded, with the
# C++ runtime whose exceptions it intercepts. Python's own allocator would hide small blocks.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
sanitize: .venv/build.stamp .venv/test.stamp
	LSQCORE_CHECKS=1 CC=gcc CFLAGS='$(SANITIZERS)' \
		$(BIN)/python setup.py --quiet build --build-base build/sanitize --build-lib build/sanitize/lib
	PYTHONPATH=$(CURDIR)/build/sanitize/lib PYTHONMALLOC=malloc \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
		$(BIN)/python -m pytest --capture=sys $(ARGS)

# cython-lint looks for pycodestyle on the path. Stubs leave out what only Cython code uses.
lint: build .venv/lint.stamp .venv/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint $$(find src tests examples -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi')
	$(BIN)/mypy
	$(BIN)/stubtest --mypy-config-file pyproject.toml --ignore-missing-stub --ignore-disjoint-bases \
		$$(find src -name '*.pyi' | sed 's|src/||; s|.pyi$$||; s|/|.|g')
	$(BIN)/lint-imports --no-cache

docs: .venv/docs.stamp
	$(BIN)/mkdocs build

figures: build .venv/test.stamp
	$(BIN)/python tools/draw_figures.py
	$(BIN)/python tools/draw_gallery.py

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
