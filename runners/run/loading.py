"""A stored run, opened for reading."""

import functools
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from agents.task import Stream
from runners.config.files import read_statements
from runners.config.syntax import Binding, references, render
from runners.run.weights import load_weights
from runners.storage.curves import Table, read_episodes, read_iterations
from runners.storage.folder import RunFolder
from runners.system.paths import user_path

if TYPE_CHECKING:
    from agents.protocol import Agent
    from agents.task import Policy
    from runners.run.experiment import Experiment


class Run:
    """What `runners.load` returns. Only `policy`, `agent` and `experiment` start TensorFlow.

    They also import the copies of the user's modules in the folder, so open only runs you trust.

    Attributes:
      path: the run folder.
      info: the contents of `run.json`.
    """

    def __init__(
        self, base_dir: str | os.PathLike[str], best: bool = False, owns_process: bool = False
    ) -> None:
        self.path = user_path(base_dir)
        self._folder = RunFolder(self.path)
        self._best = best
        self._owns_process = owns_process
        self.info = self._folder.require_record()

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """Every setting, such as `config['DQNAgent.gamma']`. A reference stays gin text."""
        bindings = [s for s in read_statements(self._folder.config_path) if isinstance(s, Binding)]
        return {b.key: render(b.value) if references(b.value) else b.value for b in bindings}

    @property
    def config_text(self) -> str:
        return self._folder.config_path.read_text(encoding="utf-8")

    @property
    def episodes(self) -> Table:
        """The columns of `episodes.csv`."""
        return read_episodes(self.path)

    @property
    def iterations(self) -> Table:
        """The columns of `iterations.csv`."""
        return read_iterations(self.path)

    @functools.cached_property
    def experiment(self) -> "Experiment":
        """The run's agent, with the policy's weights. This replaces gin's global bindings."""
        from runners.config.bindings import Config
        from runners.run.experiment import Experiment

        copies = self._folder.modules_path.absolute()
        sys.path.insert(0, str(copies))  # the code that was trained beats the user's later edits
        try:
            config = Config([str(self._folder.config_path)], module_folders=[copies, Path.cwd()])
        finally:
            sys.path.remove(str(copies))
        experiment = Experiment(config, owns_process=self._owns_process)
        load_weights(experiment.agent, self._folder, self._best)
        return experiment

    @property
    def agent(self) -> "Agent":
        return self.experiment.agent

    def policy(self, observations: Any) -> Any:
        """The action for one observation as the environment gives it, or actions for a batch."""
        adapter = self.experiment.adapter
        single = adapter.is_single(observations)
        batch = np.array(
            [adapter.observation(o) for o in ([observations] if single else observations)]
        )
        actions = [adapter.action(action) for action in self._policy(batch)]
        return actions[0] if single else np.array(actions)

    @functools.cached_property
    def _policy(self) -> "Policy":
        return self.agent.policy(self.experiment.task.rng(Stream.PLAYBACK))
