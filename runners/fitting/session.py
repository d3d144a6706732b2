"""One call of `fit`: the train command, in the caller's process."""

import contextlib
import hashlib
import math
import os
import signal
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gin

from agents.errors import ConfigError
from runners.config.bindings import Config
from runners.fitting.arguments import Arguments
from runners.run.experiment import Experiment, default_base_dir
from runners.run.lifecycle import Request, train_config
from runners.run.loading import Run
from runners.storage.folder import RunFolder
from runners.system import global_generators
from runners.system.messages import warn
from runners.system.paths import local_path

Callback = Callable[[dict[str, float], Any], Any]


class _Fitted(Run):
    """Its agent is of the caller's own classes, and not of their saved copies."""

    arguments: Arguments

    def _users_code(self, folder: Path) -> contextlib.AbstractContextManager[Any]:
        return self.arguments.registered()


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


def _arguments(bindings: Any, env: Any, agent: Any, game: Any) -> Arguments:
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
    return Arguments(values)


def fit(
    gin_files: Any, bindings: Any, game: Any, env: Any, agent: Any, seed: Any, base_dir: Any,
    callbacks: Any, init_from: Any, accept_changes: bool,
) -> Run:  # fmt: skip
    files, watchers = _listed(gin_files), _listed(callbacks or ())
    if not all(isinstance(file, str | os.PathLike) for file in files):
        raise ConfigError("fit takes a gin file first, such as 'd3qn.gin', or a list of them.")
    if not all(map(callable, watchers)):
        raise ConfigError("callbacks= takes functions of an iteration's row and the agent.")
    arguments = _arguments({} if bindings is None else bindings, env, agent, game)
    folder, start = _path("base_dir", base_dir), _path("init_from", init_from)
    with _keeping_generators(), arguments.registered(), contextlib.ExitStack() as undo:
        undo.callback(gin.clear_config)
        config = Config(files, arguments.statements(), game)
        if seed is not None:
            config.bind("Runner.seed", int(seed) if hasattr(seed, "dtype") else seed, "seed=")
        missing = arguments.define(config).missing
        for each in missing:
            warn(f"fit cannot save {each}. Another process will need it, to open this run.")
        # Other code is another run, and code that cannot be read may be any.
        code = b"".join(config.definitions.values()) + uuid.uuid4().bytes * bool(missing)
        if code:
            config.fingerprint = hashlib.sha256(config.fingerprint.encode() + code).hexdigest()
        folder = folder or default_base_dir(files, config, start)
        request = Request(
            files, base_dir=folder, init_from=start, accept_changes=accept_changes,
            command=["runners.fit", *sys.argv],
        )  # fmt: skip
        status = train_config(config, request, lambda *given: _stops(watchers, *given))
    if status:  # it has saved, and now the signal does what it would have done
        signal.raise_signal(status - 128)
        raise KeyboardInterrupt
    saved = {file.name: file.read_bytes() for file in RunFolder(folder).modules_path.glob("*.py")}
    if not config.definitions or not config.definitions.items() <= saved.items():
        return Run(folder.absolute())
    run = _Fitted(folder.absolute())
    run.arguments = arguments
    return run


def _stops(callbacks: Sequence[Callback], row: dict[str, Any], experiment: Experiment) -> bool:
    numbers = {name: math.nan if value is None else value for name, value in row.items()}
    with _keeping_generators():
        answers = [bool(callback(dict(numbers), experiment.agent)) for callback in callbacks]
    if callbacks:  # one may have opened another run
        experiment.config.apply()
    return any(answers)
