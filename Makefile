PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test slow quick firefox integration lint interop bench bench-policy constraints

demo: $(READY)
	$(BIN)/eva-pipeline demo

# Many tests wait for a server or a robot, so even two cores keep three busy.
TEST_PROCESSES ?= 3

test: $(READY)
	$(BIN)/pytest --numprocesses $(TEST_PROCESSES) --dist worksteal -m 'not slow'

slow: $(READY)
	$(BIN)/pytest --numprocesses $(TEST_PROCESSES) --dist worksteal -m slow

# The rules, without a browser or Dagster.
quick: $(READY)
	$(BIN)/pytest --numprocesses 2 tests/model tests/media tests/test_*.py tests/catalog/test_one_rule_set.py \
		$(patsubst %,tests/curation/test_%.py,split edits meanings spreadsheet rig false_alarms) \
		$(patsubst %,tests/formats/test_%.py,lerobot embedded modality) tests/recorder/test_alignment.py

# Firefox needs geckodriver, and FFmpeg's libraries to play H.264.
firefox: $(READY)
	TEST_BROWSER=firefox REQUIRE_ALL_TESTS=1 $(BIN)/pytest --numprocesses 2 tests/console

# These wait for Dagster's daemon, and for each run's own process to start.
integration: $(READY)
	$(BIN)/pytest tests/orchestration/under_the_daemon.py

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Pins what is installed now. To move to newer versions, empty constraints.txt and remove .venv first.
constraints: $(READY)
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

# LeRobot's two releases each bring PyTorch, and need different Pythons.
PYTHON_V21 ?= python3.11
PYTHON_V3 ?= python3.12
LEROBOT_V21 ?= .interop/v21/bin/python
LEROBOT_V3 ?= .interop/v3/bin/python
RERUN ?= .interop/rerun/bin/python
TFDS ?= .interop/tfds/bin/python

interop: $(READY) $(LEROBOT_V21) $(LEROBOT_V3) $(RERUN) $(TFDS)
	LEROBOT_V21=$(LEROBOT_V21) LEROBOT_V3=$(LEROBOT_V3) RERUN=$(RERUN) TFDS=$(TFDS) \
		$(BIN)/pytest tests/interop/lerobot_*.py tests/interop/manual.py
	$(LEROBOT_V3) -m pytest --numprocesses 2 tests/export tests/formats tests/catalog tests/media

.interop/v21/bin/python:
	$(PYTHON_V21) -m venv .interop/v21
	$@ -m pip install --quiet 'lerobot==0.3.3' || { rm -r .interop/v21; exit 1; }

.interop/v3/bin/python:
	$(PYTHON_V3) -m venv .interop/v3
	$@ -m pip install --quiet 'lerobot[dataset,training]==0.6.1' --editable '.[dev]' || { rm -r .interop/v3; exit 1; }
	# draccus installs its own tests as the package `tests`, which would hide ours from child processes.
	rm -rf .interop/v3/lib/python*/site-packages/tests

.interop/rerun/bin/python:
	$(PYTHON) -m venv .interop/rerun
	$@ -m pip install --quiet 'rerun-sdk==0.47.0' || { rm -r .interop/rerun; exit 1; }

.interop/tfds/bin/python:
	$(PYTHON_V21) -m venv .interop/tfds
	$@ -m pip install --quiet 'tensorflow==2.22.1' 'tensorflow-datasets==4.9.10' || { rm -r .interop/tfds; exit 1; }

bench: $(READY) $(LEROBOT_V3)
	$(if $(DATASET),,$(error Give a LeRobot v2.1 dataset to repeat: make bench DATASET=path))
	$(BIN)/python -m benchmarks.speed '$(DATASET)' --lerobot $(LEROBOT_V3) $(BENCH_FLAGS)

POLICY ?= .interop/policy/bin/python

bench-policy: $(POLICY)
	OMP_NUM_THREADS=1 $(POLICY) -m benchmarks.policy $(BENCH_FLAGS)

.interop/policy/bin/python:
	$(PYTHON) -m venv .interop/policy
	$@ -m pip install --quiet 'metaworld==3.1.2' scikit-learn --editable '.[dev]' || { rm -r .interop/policy; exit 1; }
