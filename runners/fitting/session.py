"""One call of `fit`: the train command, in the caller's process."""

import contextlib
import hashlib
import math
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gin

from agents.errors import ConfigError
from runners.config.bindings import Config
from runners.config.isolation import IsolatedCode
from runners.config.user_modules import DEFINITIONS
from runners.fitting.altered import refuse_altered_modules
from runners.fitting.arguments import Arguments
from runners.run.experiment import Experiment, default_base_dir
from runners.run.lifecycle import Request, train_config
from runners.run.loading import Run
from runners.storage.folder import RunFolder
from runners.system import global_generators, runtime
from runners.system.messages import note
from runners.system.paths import local_path

Callback = Callable[[dict[str, float], Any], Any]


@contextlib.contextmanager
def _keeping_generators() -> Iterator[None]:
    state = global_generators.get_state()
    try:
        yield
    finally:
        global_generators.set_state(state)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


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
) -> Run:
    files, watchers = _listed(gin_files), _listed(callbacks or ())
    if not all(isinstance(file, str | os.PathLike) for file in files):
        raise ConfigError("fit takes a gin file first, such as 'd3qn.gin', or a list of them.")
    if not all(map(callable, watchers)):
        raise ConfigError("callbacks= takes functions of an iteration's row and the agent.")
    values = _values({} if bindings is None else bindings, env, agent, game)
    folder, start = _path("base_dir", base_dir), _path("init_from", init_from)
    code = IsolatedCode(trust_code)
    with _keeping_generators(), contextlib.ExitStack() as undo:
        undo.callback(gin.clear_config)
        config = Arguments(files, code).config(values, game)
        undo.enter_context(code.entered())
        refuse_altered_modules(code)
        if seed is not None:
            config.bind("Runner.seed", int(seed) if hasattr(seed, "dtype") else seed, "seed=")
        if definitions := code.digests().get(f"{DEFINITIONS}.py"):  # they are arguments too
            config.fingerprint = hashlib.sha256(
                f"{config.fingerprint}{definitions}".encode()
            ).hexdigest()
        folder = folder or default_base_dir(files, config, start)
        _settle_threads(config, RunFolder(folder))
        request = Request(
            files,
            base_dir=folder,
            init_from=start,
            accept_changes=accept_changes,
            command=["runners.fit", *sys.argv],
        )
        status = train_config(config, request, lambda *given: _stops(watchers, code, *given))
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


def _stops(
    callbacks: Sequence[Callback], code: IsolatedCode, row: dict[str, Any], experiment: Experiment
) -> bool:
    if not callbacks:
        return False
    numbers = {name: math.nan if value is None else value for name, value in row.items()}
    code.leave()  # a callback is the caller's code, among the caller's modules
    with _keeping_generators():
        answers = [bool(callback(dict(numbers), experiment.agent)) for callback in callbacks]
    code.enter()
    experiment.config.apply()  # one may have opened another run
    return any(answers)
