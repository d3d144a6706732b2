"""Writes made-up run folders, for the report's tests and timings."""

import json
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from runners.experiments.cells import Recipe
from runners.run.identity import Identity
from runners.statistics.scales import ATARI

HEADER = (
    "iteration,step,train_episodes,train_return,eval_episodes,eval_return,steps_per_second,seconds"
)
_SETTINGS = {"create_agent.agent": "@DQNAgent", "DQNAgent.gamma": 0.99, "Runner.threads": 1}
RECIPE = Recipe(
    config="a.gin",
    game="Pong",
    choices=(),
    arguments=[],
    seed=7,
    identity=Identity({}, {}, {}),
    gimlet_source="",
    config_text="",
    modules={},
    originals={},
    iterations=10,
    steps=1000,
    threads=1,
    workers=1,
    overlap=False,
    replay_bytes=(2e9, 5e9),
    local_gpus=0,
    notes=[],
    warnings=[],
)


def write_run(
    folder: Path,
    returns: Sequence[float | None] | float = 1.0,
    *,
    config: str = "base",
    game: str = "CartPole-v1",
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    training: Sequence[float | None] | None = None,
    steps: int = 1000,
    **record: Any,
) -> Path:
    """`returns` are the evaluations, one an iteration. `record` goes into run.json."""
    evaluations = list(returns) if isinstance(returns, Sequence) else [returns] * 3
    atari = game in ATARI
    environment = f"create_{'atari' if atari else 'gym'}_environment"
    values = {
        **_SETTINGS,
        "Runner.create_environment_fn": f"@{environment}",
        f"{environment}.game_name": repr(game),
        f"{environment}.{'sticky_actions' if atari else 'time_limit'}": True,
        "Runner.num_iterations": len(evaluations),
        "Runner.seed": seed,
        **(settings or {}),
    }
    whole_record = {
        "format_version": 1,
        "id": uuid.uuid4().hex,
        "command": ["gimlet", "train", f"--gin_files={config}.gin"],
        "game": game,
        "agent": "DQNAgent",
        "seed": seed,
        **record,
    }
    rows = [HEADER]
    for index, pair in enumerate(
        zip(training or [-7] * len(evaluations), evaluations, strict=True)
    ):
        means = ",".join("0," if mean is None else f"5,{mean}" for mean in pair)
        rows.append(f"{index},{(index + 1) * steps},{means},100.0,{10 + seed % 7 / 10}")
    folder.mkdir(parents=True)
    config_text = "".join(f"{key} = {value}\n" for key, value in values.items())
    (folder / "config.gin").write_text(config_text, encoding="utf-8")
    (folder / "run.json").write_text(json.dumps(whole_record))
    (folder / "iterations.csv").write_text("\n".join(rows) + "\n")
    (folder / "episodes.csv").write_text("phase,iteration,step,return,length\n")
    return folder
