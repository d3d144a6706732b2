"""One call of `fit`: the train command, in the caller's process."""

import contextlib
import hashlib
import os
import signal
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import gin
import tensorflow as tf

from agents.errors import ConfigError
from runners.config.bindings import Config
from runners.config.isolation import IsolatedCode
from runners.config.syntax import as_list
from runners.config.user_modules import DEFINITIONS
from runners.fitting.altered import refuse_altered_modules
from runners.fitting.arguments import Arguments
from runners.run.callbacks import Callback
from runners.run.experiment import default_base_dir
from runners.run.lifecycle import Request, train_config
from runners.run.loading import Run
from runners.run.trackers import Tracker
from runners.storage.folder import RunFolder
from runners.system import global_generators, runtime
from runners.system.messages import note
from runners.system.paths import local_path


def _path(name: str, value: Any) -> Path | None:
    try:
        return None if value is None else local_path(value)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{name}=: {error}.") from None


def _values(bindings: Any, env: Any, agent: Any, game: Any) -> dict[str, tuple[Any, Any]]:
    if not isinstance(bindings, Mapping):
        raise ConfigError("bindings must be a dict, such as {'DQNAgent.gamma': 0.9}.")
    values = {f"bindings[{key!r}]": (key, value) for key, value in bindings.items()}
    if not isinstance(game, str | None) or not (env is None or callable(env)):
        raise ConfigError(
            "env= takes a function that returns a new environment, such as lambda:"
            " gymnasium.make('CartPole-v1'), and game= takes an id."
        )
    if env is not None and game is not None:
        raise ConfigError("fit was given both game= and env=. Remove one.")
    if env is not None:
        values["env="] = "Runner.create_environment_fn", env
    if agent is not None:
        values["agent="] = "create_agent.agent", agent
    return values


def fit(
    gin_files: Any,
    bindings: Any,
    game: Any,
    env: Any,
    agent: Any,
    seed: Any,
    base_dir: Any,
    callbacks: Any,
    init_from: Any,
    accept_changes: bool,
    trust_code: bool,
    init_part: str,
    eager: bool,
) -> Run:
    files, watchers = as_list(gin_files), as_list(callbacks or ())
    if not all(isinstance(file, str | os.PathLike) for file in files):
        raise ConfigError("fit takes a gin file first, such as 'd3qn.gin', or a list of them.")
    if not all(map(callable, watchers)):
        raise ConfigError("callbacks= takes functions of an iteration's row and the agent.")
    if init_part not in ("all", "torso"):
        raise ConfigError(f"init_part= takes 'all' or 'torso', and not {init_part!r}.")
    values = _values({} if bindings is None else bindings, env, agent, game)
    folder, start = _path("base_dir", base_dir), _path("init_from", init_from)
    code = IsolatedCode(trust_code)
    with global_generators.kept(), contextlib.ExitStack() as undo:
        undo.callback(gin.clear_config)
        undo.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
        config = Arguments(files, code).config(values, game)
        undo.enter_context(code.entered())
        refuse_altered_modules(code)
        if seed is not None:
            config.bind("Runner.seed", int(seed) if hasattr(seed, "dtype") else seed, "seed=")
        if definitions := code.digests().get(f"{DEFINITIONS}.py"):  # they are arguments too
            config.fingerprint = hashlib.sha256(
                f"{config.fingerprint}{definitions}".encode()
            ).hexdigest()
        folder = folder or default_base_dir(files, config, start, init_part)
        _settle_threads(config, RunFolder(folder))
        request = Request(
            files,
            base_dir=folder,
            init_from=start,
            init_part=init_part,
            eager=eager,
            accept_changes=accept_changes,
            callbacks=[
                each if isinstance(each, Tracker) else partial(_callers, each, code, config)
                for each in watchers
            ],
            command=["runners.fit", *sys.argv],
        )
        status = train_config(config, request)
    if status:  # it has saved, and now the signal does what it would have done
        signal.raise_signal(status - 128)
        raise KeyboardInterrupt
    return Run(folder.absolute(), trust_code=trust_code)


def _settle_threads(config: Config, folder: RunFolder) -> None:
    """TensorFlow takes its threads once. The run records those that it really has."""
    threads = runtime.threads_taken()
    if threads is None or (folder.record() and folder.is_finished()):
        return
    if (asked := config.value("Runner.threads")) not in (None, threads):
        note(f"TensorFlow has started on {threads} threads, so the run has those, and not {asked}.")
    config.bind("Runner.threads", threads, "this process")


def _callers(
    callback: Callback, code: IsolatedCode, config: Config, row: dict[str, float], agent: Any
) -> Any:
    """Calls it as the caller's code, among the caller's modules."""
    code.leave()
    answer = callback(row, agent)
    code.enter()
    config.apply()  # it may have opened another run
    return answer
