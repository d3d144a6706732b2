PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install test lint train

install: $(INSTALLED)

$(INSTALLED): setup.py
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[all]'
	touch $@

test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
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
