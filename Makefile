PYTHON ?= python3
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.13
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := -m pytest --numprocesses=2 --dist=worksteal

.PHONY: install lock test test-all test-versions lint train

install: $(INSTALLED)

$(INSTALLED): setup.py constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[all]'
	touch $@

lock:
	$(BIN)/uv pip compile --quiet setup.py --extra all --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt

test: $(INSTALLED)
	$(BIN)/python $(PYTEST) -m 'not slow'

test-all: $(INSTALLED)
	$(BIN)/python $(PYTEST)

# The lowest version of each dependency on the oldest Python, then the highest on the newest.
test-versions: test-on-lowest-direct test-on-highest

test-on-%: $(INSTALLED)
	$(BIN)/uv venv --quiet --clear .venv-$* \
		--python $(if $(filter highest,$*),$(NEWEST_PYTHON),$(OLDEST_PYTHON))
	$(BIN)/uv pip install --quiet --python .venv-$* --resolution $* \
		--editable '.[docs,video,minatar,mlflow,mujoco,offline,onnx,ray,test,wandb]'
	.venv-$*/bin/python $(PYTEST) -m 'not slow'

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# A short real run of fb.gin, in a new folder each time.
train: $(INSTALLED)
	$(BIN)/python -m runners.train --gin_files=gin_configs/fb.gin --game=Pong \
		--base_dir=runs/quickstart/$$(date +%Y%m%d-%H%M%S) \
		--gin_bindings='DQNAgent.min_replay_history = 2000' \
		--gin_bindings='Runner.num_iterations = 2' \
		--gin_bindings='Runner.training_steps = 1300' \
		--gin_bindings='Runner.evaluation_episodes = 1' \
		--gin_bindings='Runner.log_steps = 50'
	@echo 'To see the curves: $(BIN)/tensorboard --logdir runs/quickstart'
