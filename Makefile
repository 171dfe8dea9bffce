PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
ON_TWO_CORES := --numprocesses 2 --dist loadfile --no-loadscope-reorder
# Being nice is not enough, since the previews that the live tests wait for are as nice as can be.
GIVING_WAY := chrt --idle 0
export OPENBLAS_NUM_THREADS ?= 1
# The tests start hundreds of processes, which would each compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-live test-api test-production test-offline test-permit test-recordings
.PHONY: test-devices test-lowest
.PHONY: mutants lint bench kills vcan fastdds arm wheel-check wheelhouse lock

demo: $(READY)
	$(BIN)/torquewatch demo

# Tests of real processes mostly wait. The others compute, and give way to them.
test: $(READY)
	@$(MAKE) --no-print-directory --jobs 4 --keep-going --output-sync \
		test-live test-api test-production test-offline test-devices test-permit

test-live: $(READY)
	$(BIN)/pytest tests/live tests/released

test-api: $(READY)
	$(BIN)/pytest tests/api

# In one process, as they share a simulated shift and its calibration.
test-production: $(READY)
	$(GIVING_WAY) $(BIN)/pytest -m "not recordings" tests/production

test-offline: $(READY)
	$(GIVING_WAY) $(BIN)/pytest -m "not recordings" $(ON_TWO_CORES) \
		$(addprefix --ignore tests/,live released api production hardware safety)

# Some of these time a mock by the clock, so they must not starve.
test-devices: $(READY)
	nice -n 19 $(BIN)/pytest -m "not recordings" tests/hardware tests/safety

# Coverage cannot see into compiled code, so this runs the same source as plain Python.
test-permit: $(READY)
	$(GIVING_WAY) $(BIN)/coverage run -m pytest --interpreted tests/monitor/permit \
		--ignore tests/monitor/permit/test_any_order.py
	$(BIN)/coverage report

test-recordings: $(READY)
	$(BIN)/pytest -m recordings $(ON_TWO_CORES)

# The lowest versions that pyproject.toml allows. The tools that run the tests stay the newest.
LOWEST := build/lowest
test-lowest:
	rm -rf $(LOWEST) && $(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip compile --quiet --python $(LOWEST)/bin/python --resolution lowest-direct \
		--only-binary :all: --extra ros2 --no-deps pyproject.toml --output-file $(LOWEST)/bounds.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST)/bin/python \
		--constraint $(LOWEST)/bounds.txt --editable '.[dev]'
ifdef TESTS
	$(LOWEST)/bin/pytest -m "not recordings" $(TESTS)
else
	$(MAKE) --no-print-directory test BIN=$(LOWEST)/bin READY=
endif

mutants: $(READY)
	$(BIN)/python -m tests.monitor.permit.mutants

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks

kills: $(READY)
	KILLS=50 $(BIN)/pytest tests/api/test_kills.py

vcan: $(READY)
	bash tests/vcan/boot

fastdds: $(READY)
	bash tests/fastdds/run

wheel-check: $(READY)
	bash .ci/check-wheel

# All that an ARM gateway without a network needs.
GATEWAY_PYTHON ?= 3.11
wheelhouse: $(READY)
	rm -rf build/wheelhouse
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir build/wheelhouse \
		--config-settings=--build-option=--plat-name=manylinux2014_aarch64 .
	$(BIN)/pip download --quiet --dest build/wheelhouse --constraint constraints.txt \
		--only-binary :all: --python-version $(GATEWAY_PYTHON) \
		$(foreach glibc,$(shell seq 17 36),--platform manylinux_2_$(glibc)_aarch64) \
		--platform manylinux2014_aarch64 build/wheelhouse/torquewatch-*.whl

# Not in CI: it needs qemu and a Debian root for aarch64.
arm: wheelhouse
	bash tests/aarch64/check

# Pins the newest versions that pyproject.toml allows.
lock:
	rm -rf build/lock && $(PYTHON) -m venv build/lock
	build/lock/bin/pip install --quiet '.[dev]'
	build/lock/bin/pip list --format=freeze --exclude torquewatch --exclude pip \
		--exclude setuptools > constraints.txt

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing, and compiling the kernel..."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
