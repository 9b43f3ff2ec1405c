PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
C_FILES := $(shell find csrc tests docs -name '*.[ch]' -o -name '*.cc' -o -name '*.cu' -o -name '*.cuh')

# setuptools and PyTorch ask for gcc by name, so where there is none they are pointed to clang.
ifeq ($(shell command -v gcc)$(filter-out default,$(origin CC)),)
export CC := clang
export CXX := clang++
endif

.PHONY: demo test test-slow lint format docs bench clean

demo: $(VENV)/opsdk.stamp
	$(BIN)/python docs/examples/demo.py
	@echo
	$(BIN)/python docs/examples/catch_a_bug.py

# The second run takes every call through Python alone. It leaves out tests that make no calls.
test: $(VENV)/opsdk.stamp $(VENV)/test.group
	$(BIN)/pytest -ra -n auto --dist worksteal -m "not slow"
	OPSDK_FAST_PATH=0 $(BIN)/pytest -ra -n auto --dist worksteal -m "not slow and not once"

test-slow: $(VENV)/opsdk.stamp $(VENV)/test.group
	$(BIN)/pytest -ra -n auto --dist worksteal -m slow

lint: $(VENV)/opsdk.stamp $(VENV)/test.group $(VENV)/lint.group
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=plugins/layers:plugins/opencl $(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run --Werror $(C_FILES)

format: $(VENV)/lint.group
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(C_FILES)

docs: $(VENV)/opsdk.stamp $(VENV)/docs.group $(VENV)/lint.group
	NO_MKDOCS_2_WARNING=1 PATH="$(abspath $(BIN)):$$PATH" mkdocs build --strict --quiet

# make bench FILTER=ops runs one group, and FILTER="ops tile" only its cases that mention tile.
bench: $(VENV)/opsdk.stamp $(VENV)/test.group $(VENV)/bench.group
	$(BIN)/python -m compileall -q opsdk plugins
	$(BIN)/python tests/benchmarks $(FILTER)

clean:
	rm -rf $(VENV) build dist site *.egg-info opsdk/*.so

$(VENV)/pip.stamp:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "pip>=25.1"
	touch $@

$(VENV)/opsdk.stamp: $(VENV)/pip.stamp pyproject.toml setup.py $(wildcard csrc/*.py) $(filter csrc/%,$(C_FILES))
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q opsdk plugins
	touch $@

$(VENV)/%.group: $(VENV)/pip.stamp pyproject.toml
	$(BIN)/pip install --quiet --group $*
	touch $@
