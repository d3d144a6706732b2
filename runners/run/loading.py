"""A stored run, opened for reading."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from agents.errors import ConfigError, RunError
from agents.task import Actor, Stream
from runners.run.weights import load_policy
from runners.storage import migrate
from runners.storage.curves import Series, Table, read_episodes, read_iterations, read_scalars
from runners.storage.folder import RunFolder, find_runs
from runners.system.messages import note, warn
from runners.system.paths import user_path

if TYPE_CHECKING:
    import gymnasium

    from agents.deterministic import Deterministic
    from agents.protocol import Agent
    from runners.config.bindings import Config
    from runners.config.isolation import IsolatedCode
    from runners.run.experiment import Experiment


class Run:
    """What `runners.load` returns. Only `policy`, `agent` and `experiment` start TensorFlow.

    They also import the folder's copies of the user's modules, which beat any later edits.

    Attributes:
      path: the run folder.
      info: the contents of `run.json`.
      overrides: settings that beat the stored ones, if they are set before the agent is built.
    """

    def __init__(
        self,
        base_dir: str | os.PathLike[str],
        best: bool = False,
        owns_process: bool = False,
        trust_code: bool = False,
    ) -> None:
        self.path = user_path(base_dir)
        self._folder = RunFolder(self.path)
        self._best = best
        self._owns_process = owns_process
        self._trust_code = trust_code
        self.info = self._folder.require_record()
        self.overrides: dict[str, Any] = {}

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """Every setting, such as `config['DQNAgent.gamma']`. A reference stays gin text."""
        return self._folder.values()

    @property
    def config_text(self) -> str:
        """`config.gin`, as it was written."""
        return self._folder.config_text()

    @property
    def episodes(self) -> Table:
        """The columns of `episodes.csv`."""
        return read_episodes(self.path)

    @property
    def iterations(self) -> Table:
        """The columns of `iterations.csv`."""
        return read_iterations(self.path)

    @property
    def metrics(self) -> dict[str, Series]:
        """Each name of `metrics.csv`, with its `steps` and its `values`."""
        return read_scalars(self.path)

    @property
    def summary(self) -> dict[str, Any]:
        """One row of a table: the path, game and seed, the last iteration, and every setting."""
        last = {name: column[-1].item() for name, column in self.iterations.items() if len(column)}
        own = {"path": str(self.path), "game": self.info["game"], "seed": self.info["seed"]}
        return own | last | self.config

    @functools.cached_property
    def experiment(self) -> "Experiment":
        """The run's agent, with the policy's weights. This replaces gin's global bindings."""
        from runners.run.experiment import Experiment

        if self._folder.config_was_edited():
            note(f"{self._folder.config_path} was edited. The run keeps the settings that it had.")
        with self._config() as config:
            experiment = Experiment(config, owns_process=self._owns_process, strict=False)
            load_policy(experiment, self._folder, self._best)
        return experiment

    def environment(self, render_mode: str | None = None) -> "gymnasium.Env":
        """A new environment as evaluation has it, with its wrappers' statistics frozen."""
        from runners.environments import lasting, wrappers
        from runners.run.experiment import make_environment
        from runners.run.settings import Runner

        learned = self.experiment.learned
        with self._config() as config:
            config.apply()
            env = make_environment(Runner(), render_mode)
        lasting.Learning(env).write(learned)
        wrappers.freeze(env)
        return env

    @contextlib.contextmanager
    def _config(self) -> Iterator["Config"]:
        from runners.config.bindings import Config

        folder, code = self._folder, self._code
        migrate.admit_code(self.info)
        with code.entered():
            folders = [folder.modules_path.absolute(), Path.cwd()]
            config = Config([], folder.statements(), module_folders=folders, code=code)
            config.assume(migrate.implied_by(self.info))
            if config.value("Runner.device") == "gpu":  # this machine may have none
                config.bind("Runner.device", "auto", str(self.path))
            yield config.with_bindings(self.overrides, str(self.path))

    @functools.cached_property
    def _code(self) -> "IsolatedCode":
        from runners.config.isolation import IsolatedCode

        code = IsolatedCode(self._trust_code, self._folder.modules_path)
        for file in self.info.get("modules", {}):
            code.set_aside(file.partition("/")[0].removesuffix(".py"))
        if self._owns_process:
            code.enter()
        return code

    @property
    def agent(self) -> "Agent":
        """With the policy's weights. Building it replaces gin's bindings."""
        return self.experiment.agent

    def policy(
        self, observations: Any, info: Any = None, first: Any = None, deterministic: bool = False
    ) -> Any:
        """The action for one observation as the environment gives it, or actions for a batch.

        Args:
          info: what came with it: a dict, a list of those, or a vector environment's. A policy with
            an action mask needs it.
          first: whether it begins an episode, or a list of those. A policy with a memory needs it,
            and takes each row of a batch for one environment.
          deterministic: True gives the greedy or the mean action, with no epsilon, noise or draw.
        """
        policy = self.deterministic_policy if deterministic else self._policy
        if first is None and policy.remembers:
            raise ConfigError(
                "This policy remembers. Pass first=True with an episode's first observation, and"
                " first=False with the others."
            )
        if info is None and self.experiment.task.action_mask is not None:
            raise ConfigError("This policy has an action mask. Pass the environment's info too.")
        adapter = self.experiment.adapter
        seen, single = adapter.observations(observations, info, first)
        actions = [adapter.action(action) for action in policy.act(seen)]
        return actions[0] if single else np.array(actions)

    @functools.cached_property
    def _policy(self) -> Actor:
        return Actor.of(self.agent.policy(self.experiment.task.rng(Stream.PLAYBACK)))

    @functools.cached_property
    def deterministic_policy(self) -> "Deterministic":
        agent = self.agent
        from agents.deterministic import Deterministic
        from runners.run import python_hooks

        python_hooks.require_no_effect(self.experiment, self.environment)
        return Deterministic(agent)


def load_all(folder: str | os.PathLike[str], best: bool, trust_code: bool) -> list[Run]:
    runs = []
    for path in find_runs(user_path(folder), set(), warn):
        try:
            run = Run(path, best, trust_code=trust_code)
            run.iterations  # noqa: B018
            runs.append(run)
        except (ConfigError, RunError) as error:
            warn(f"Skipped {path}: {error}")
    if not runs:
        raise ConfigError(f"There is no run under {folder}. Name a folder above some.")
    return runs
