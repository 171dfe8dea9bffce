PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
export OPENBLAS_NUM_THREADS ?= 1

.PHONY: demo test lint bench vcan wheel-check lock

demo: $(READY)
	$(BIN)/torquewatch demo

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks

vcan: $(READY)
	bash tests/vcan/boot

wheel-check: $(READY)
	bash .ci/check-wheel

# Pins the newest versions that pyproject.toml allows.
lock:
	rm -rf build/lock && $(PYTHON) -m venv build/lock
	build/lock/bin/pip install --quiet '.[dev]'
	build/lock/bin/pip list --format=freeze --exclude torquewatch --exclude pip \
		--exclude setuptools > constraints.txt

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@echo "Compiling the monitor for this machine..."
	@$(BIN)/python -c 'import torquewatch as t; t.Monitor(t.load_robot("demo"))'
	@touch $@
