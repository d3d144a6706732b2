"""Dopamine's published Atari curves, and where their protocol differs from an arm's."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from agents.errors import ConfigError
from runners.reporting.runs import POOLED
from runners.reporting.scores import Results
from runners.reporting.words import listed, printable

STEPS_PER_ITERATION = 250_000
_PROTOCOL = {
    "Runner.create_environment_fn": "@create_atari_environment",
    "create_atari_environment.sticky_actions": "True",
    "create_atari_environment.frame_skip": "4",
    "create_atari_environment.screen_size": "84",
    "create_atari_environment.stack_size": "4",
    "create_atari_environment.terminal_on_life_loss": "False",
    "create_atari_environment.max_noops": "0",
    "create_atari_environment.mode": "None",
    "create_atari_environment.difficulty": "None",
    "create_atari_environment.full_action_space": "False",
    "Runner.clip_rewards": "True",
    "Runner.max_steps_per_episode": "27000",
    "Runner.training_steps": str(STEPS_PER_ITERATION),
    "DQNAgent.update_period": "4",
    "DQNAgent.epsilon_train": "0.01",
    "DQNAgent.epsilon_decay_period": "250000",
    "DQNAgent.min_replay_history": "20000",
}

Curves = dict[str, tuple[np.ndarray, np.ndarray]]
"""The steps and the mean return over runs, by agent."""


def load(folder: Path, results: Results, cautions: list[str]) -> dict[str, Curves]:
    """The curves of the report's games. Dopamine's file for MsPacman is mspacman.json."""
    files = {f.stem.lower(): f for f in folder.glob("*.json")} if os.path.isdir(folder) else {}
    if not files:
        raise ConfigError(
            f"--baselines: {folder} is not a folder of JSON files. Name a copy of"
            " baselines/atari/data from https://github.com/google/dopamine."
        )
    tasks = [task for task in results if task != POOLED]
    if absent := [task for task in tasks if task.lower() not in files]:
        cautions.append(f"{printable(folder)} has no baseline for {listed(absent)}.")
    curves = {}
    for task in (task for task in tasks if task not in absent):
        try:
            curves[task] = _read(files[task.lower()])
        except (OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError):
            cautions.append(
                f"Skipped {printable(files[task.lower()])}: it is not a list of rows with an"
                " Iteration, a Value and an Agent."
            )
    return curves


def _read(file: Path) -> Curves:
    values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in json.loads(file.read_bytes()):
        if row["Value"] is not None and np.isfinite(value := float(row["Value"])):
            values[printable(row["Agent"])][int(row["Iteration"])].append(value)
    if not values:
        raise ValueError("no rows")
    return {
        agent: (
            (np.array(sorted(rows), float) + 1) * STEPS_PER_ITERATION,
            np.array([np.mean(rows[iteration]) for iteration in sorted(rows)]),
        )
        for agent, rows in values.items()
    }


def protocol_differences(results: Results, curves: dict[str, Curves]) -> Iterator[list[str]]:
    """Rows of: what, Dopamine's value, the value here, and the arms that have it."""
    arms: dict[tuple[str, str, str], dict[str, None]] = defaultdict(dict)
    for result in (result for task in curves for result in results[task]):
        ours = result.runs[0].settings | {"returns": result.scored_by}
        for key, theirs in ({"returns": "training"} | _PROTOCOL).items():
            if ours.get(key, theirs) != theirs:
                arms[key, theirs, ours[key]][result.arm.label] = None
    return ([*difference, "; ".join(labels)] for difference, labels in arms.items())
