# Every target installs what it needs: a virtual environment and, where apt exists, the system libraries.
# uv finds or downloads the Python version. For another: make test PYTHON=3.15 VENV=.venv-3.15
PYTHON ?= $(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
UV := .venv-uv/bin/uv
INSTALL := $(UV) pip install --quiet --python $(VENV) --editable

.PHONY: run test check bench monkey sweep pictures test-windows display

run: $(VENV)/has-gdviz
	@.ci/system-packages
	@if [ "$$(uname)" = Linux ] && [ -z "$$DISPLAY$$WAYLAND_DISPLAY" ]; then \
		echo "There is no display for the window, so here is the opening sample's result and picture."; \
		$(BIN)/gdviz run $(ARGS) && $(BIN)/gdviz export $(ARGS) -o gdviz.png; \
	else \
		$(BIN)/gdviz $(ARGS); \
	fi

test: $(VENV)/has-test display
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

check: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-test $(VENV)/has-bench display
	.ci/headless $(BIN)/python -m tests.benchmarks $(ARGS)

monkey: $(VENV)/has-test display
	MONKEY_ACTIONS=10000 $(BIN)/pytest tests/gui/test_fuzzer.py $(ARGS)

sweep: $(VENV)/has-test
	$(BIN)/python -m tests.sweep $(ARGS)

pictures: $(VENV)/has-test display
	.ci/headless $(BIN)/python -m docs.pictures

test-windows: $(UV)
	@.ci/system-packages xvfb xauth wine wine64 binutils
	.ci/headless .ci/windows-python -m pytest $(ARGS)

display:
	@.ci/system-packages xvfb xauth

# PYENV_VERSION keeps pyenv from failing on a .python-version that it has not installed.
$(UV): CREATE_VENV = PYENV_VERSION=$$(pyenv global 2>/dev/null | paste -sd: -) python3 -m venv .venv-uv
$(UV):
	$(CREATE_VENV) || (.ci/system-packages python3-venv && $(CREATE_VENV))
	.venv-uv/bin/python -m pip install --quiet --disable-pip-version-check 'uv>=0.14,<1'

$(VENV)/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) $(VENV)

$(VENV)/has-gdviz: pyproject.toml $(VENV)/pyvenv.cfg
	$(INSTALL) .
	touch $@

$(VENV)/has-%: pyproject.toml $(VENV)/pyvenv.cfg
	$(INSTALL) '.[$*]'
	touch $@
