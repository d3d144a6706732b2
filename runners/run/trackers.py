"""Callbacks that copy a run's settings and metrics to Weights & Biases, or to MLflow."""

import abc
import contextlib
import hashlib
import importlib.util
import itertools
import os
import re
from collections.abc import Sequence
from typing import Any

import gin

from agents.errors import ConfigError
from runners.storage.curves import Point, read_events, scalars_in
from runners.storage.files import ensure_contents
from runners.storage.folder import RunFolder
from runners.system.messages import warn


class Tracker(abc.ABC):
    """Sends only what a checkpoint holds, so no resume has anything to take back.

    `trackers/` in the run folder notes how far each destination has got.
    """

    library: str
    _folder: RunFolder | None = None
    _run: Any = None

    def require_library(self) -> None:
        if importlib.util.find_spec(self.library) is None:
            raise ConfigError(
                f"{type(self).__name__} needs {self.library}. Install Gimlet's {self.library}"
                f" extra: pip install '.[{self.library}]' in its clone."
            )

    def follow(self, folder: RunFolder) -> None:
        self._folder, self._run = folder, None

    def __call__(self, row: object = None, agent: object = None) -> None:
        """After a failure it rests until the next command, since each try may wait for minutes."""
        if (folder := self._folder) is None:
            return
        try:
            name = hashlib.sha256(ascii(self._destination()).encode()).hexdigest()[:10]
            mark = folder.path / "trackers" / f"{self.library}-{name}"
            events, sent = read_events(folder.path), int(mark.read_text()) if mark.exists() else 0
            if sent < len(events):
                self._run = self._run or self._open(folder)
                self._send(list(scalars_in(events[sent:])))
                ensure_contents(mark, b"%d" % len(events))
        except Exception as error:
            self._folder = None
            warn(
                f"{type(self).__name__} has failed, and the run goes on without it:"
                f" {str(error).rstrip('.'):.300}. The same command later sends what is missing."
            )

    def close(self, finished: bool) -> None:
        try:
            if self._run is not None:
                self._close(finished)
        except Exception as error:
            warn(f"{type(self).__name__} could not close its run: {error!s:.300}")

    @abc.abstractmethod
    def _destination(self) -> object: ...

    @abc.abstractmethod
    def _open(self, folder: RunFolder) -> Any: ...

    @abc.abstractmethod
    def _send(self, points: Sequence[Point]) -> None: ...

    @abc.abstractmethod
    def _close(self, finished: bool) -> None: ...


def _name(folder: RunFolder) -> str:
    """In an experiment, this is the arm, the game and the seed."""
    return "/".join(folder.path.absolute().parts[-3:])


@gin.configurable
class wandb_callback(Tracker):  # it is bound as a function is
    """Copies the run to Weights & Biases, under the run's own id.

    Args:
      project: the project there. None takes `WANDB_PROJECT`, or else 'gimlet'.
      options: further arguments of `wandb.init`, such as {'entity': 'lab', 'mode': 'offline'}.
    """

    library = "wandb"

    def __init__(self, project: str | None = None, options: dict[str, Any] | None = None) -> None:
        self._project = project or os.environ.get("WANDB_PROJECT", "gimlet")
        self._options = options or {}

    def _destination(self) -> object:
        return self._project, self._options.get("entity")

    def _open(self, folder: RunFolder) -> Any:
        import wandb

        ours: dict[str, Any] = {
            "project": self._project,
            "id": folder.require_record()["id"],
            "name": _name(folder),
            "dir": folder.path,
            "config": folder.values(),
            "resume": "allow",
            "allow_val_change": True,
            "reinit": "create_new",  # a notebook may have a run of its own
            "settings": {"console": "off", "quiet": True},
        }
        return wandb.init(**ours | self._options)

    def _send(self, points: Sequence[Point]) -> None:
        for step, alike in itertools.groupby(points, lambda point: point.step):
            self._run.log({point.name: point.value for point in alike}, step=step, commit=True)

    def _close(self, finished: bool) -> None:
        self._run.finish(exit_code=0 if finished else 1)


@gin.configurable
class mlflow_callback(Tracker):
    """Copies the run to MLflow, where the tag `gimlet.id` finds it again.

    Args:
      experiment: the experiment there. None takes `MLFLOW_EXPERIMENT_NAME`, or else 'gimlet'.
      tracking_uri: a server, or a store such as 'sqlite:///mlflow.db'. None takes MLflow's own.
    """

    library = "mlflow"

    def __init__(self, experiment: str | None = None, tracking_uri: str | None = None) -> None:
        self._experiment = experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME", "gimlet")
        self._uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")

    def _destination(self) -> object:
        return self._experiment, self._uri

    def _open(self, folder: RunFolder) -> Any:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        import mlflow
        from mlflow.entities import Param, RunTag

        client = self._client = mlflow.MlflowClient(self._uri)
        if client.get_experiment_by_name(self._experiment) is None:
            with contextlib.suppress(mlflow.MlflowException):  # another cell was quicker
                client.create_experiment(self._experiment)
        home: Any = client.get_experiment_by_name(self._experiment)
        ours = folder.require_record()["id"]
        found = client.search_runs([home.experiment_id], f"tags.`gimlet.id` = '{ours}'")
        tags = {"gimlet.id": ours, "mlflow.runName": _name(folder)}
        run = found[0] if found else client.create_run(home.experiment_id, tags=tags)
        settings, first = {k: str(v) for k, v in folder.values().items()}, run.data.params
        new = [Param(key, text) for key, text in settings.items() if key not in first]
        # MLflow lets no parameter change.
        changed = [RunTag(f"now.{k}", v) for k, v in settings.items() if first.get(k, v) != v]
        client.log_batch(run.info.run_id, params=new, tags=changed)
        client.update_run(run.info.run_id, "RUNNING")
        return run.info.run_id

    def _send(self, points: Sequence[Point]) -> None:
        from mlflow.entities import Metric

        metrics = [
            Metric(re.sub(r"[^\w ./-]|^[./]|/$|\.\.", "_", name), value, int(time * 1000), step)
            for step, name, value, time in points
        ]
        self._client.log_batch(self._run, metrics)

    def _close(self, finished: bool) -> None:
        self._client.set_terminated(self._run, "FINISHED" if finished else "KILLED")
