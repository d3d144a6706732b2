"""Minari's store of datasets. Nothing here downloads."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from agents.errors import ConfigError, RunError
from runners.environments import interface, parts
from runners.environments.interface import Interface
from runners.environments.worker import Worker
from runners.environments.wrappers import State
from runners.storage.staging import staged
from runners.system.messages import suggest
from runners.system.paths import user_path

_STORE = "MINARI_DATASETS_PATH"
_OURS = "gimlet"
"""The key in a dataset's metadata under which `record` says what game it played."""
LIFE_LOST = "life_lost"
"""The key in `info` that ends the bootstrap in mid-episode."""


def _minari() -> ModuleType:
    try:
        import minari
    except ImportError:
        raise ConfigError(
            "Datasets need Minari. Install Gimlet's offline extra: pip install '.[offline]' in its"
            " clone."
        ) from None
    if store := os.environ.get(_STORE):  # Minari cannot write below a relative path
        os.environ[_STORE] = str(user_path(store).absolute())
    return minari


def _folder(name: str, setting: str) -> Path:
    minari = _minari()
    try:
        minari.dataset.minari_dataset.parse_dataset_id(name)
        return Path(minari.storage.get_dataset_path(name))
    except (ValueError, TypeError):
        raise ConfigError(
            f"{setting} is {name!r}, which is no Minari id. One looks like mine/cartpole-v0."
        ) from None
    except OSError as error:
        raise ConfigError(
            f"Minari's store, {error.filename}, cannot be used: {error.strerror}. Set"
            " MINARI_DATASETS_PATH to another folder."
        ) from None


def folder_of(name: str) -> Path:
    return _folder(name, "Runner.dataset")


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, ImportError, AssertionError) as error:
        raise ConfigError(
            f"Runner.dataset, {name}, cannot be read: {str(error).rstrip('.'):.300}. Record or"
            " download it again."
        ) from None


def load(name: str) -> Any:
    folder = folder_of(name)
    if not folder.exists():
        advice = f"Run `minari download {name}` or `gimlet record`, or set MINARI_DATASETS_PATH."
        raise ConfigError(
            f"Runner.dataset is {name}, and there is no {folder}."
            f"{suggest(name, _minari().list_local_datasets(), advice)}"
        )
    with _reading(name):
        return _minari().load_dataset(name, download=False)


def episodes(dataset: Any) -> Iterator[Any]:
    with _reading(dataset.id):
        yield from dataset.iterate_episodes()


def origin(dataset: Any) -> tuple[list[Interface], State]:
    """The games that a dataset says it is for, and what their wrappers had learned."""
    with _reading(dataset.id):
        metadata = dataset.storage.metadata
        if _OURS in metadata:
            ours = json.loads(metadata[_OURS], object_hook=_as_array)
            return [ours["interface"]], ours["learned"]
        texts = (metadata.get("eval_env_spec"), metadata.get("env_spec"))
        return [interface.of_spec(json.loads(text)) for text in texts if text], {}


def _as_json(array: np.ndarray) -> dict[str, Any]:
    return {"$array": array.tolist(), "dtype": array.dtype.str}


def _as_array(node: dict[str, Any]) -> Any:
    return np.array(node["$array"], node["dtype"]) if "$array" in node else node


def require_free(name: str) -> Path:
    if (folder := _folder(name, "--dataset")).exists():
        raise ConfigError(f"{folder} exists. Choose another --dataset, such as its next version.")
    return folder


def require_storable(observations: gymnasium.Space, mask: str | None) -> None:
    """Minari would write these, and could not read them back."""
    for path, part in parts.leaves(observations):
        if not isinstance(part, parts.ARRAYS):
            raise ConfigError(
                f"A dataset cannot hold {part!s:.80}. Wrap the game so that it is a Box."
            )
        for key in (*path, mask or "mask"):
            if isinstance(key, str) and ("/" in key or key in ("", ".")):
                raise ConfigError(
                    f"A dataset cannot hold the key {key!r}, since HDF5 reads it as a path."
                    " Rename it."
                )


def write(
    name: str,
    played: Iterable[dict[str, Any]],
    env: gymnasium.Env,
    about: str,
    game: Interface,
    learned: State,
) -> int:
    """Holds one episode in memory at a time. Returns the number of steps."""
    folder, minari = require_free(name), _minari()
    metadata = {
        "dataset_id": name,
        "description": about,
        "minari_version": minari.__version__,
        _OURS: json.dumps({"interface": game, "learned": learned}, default=_as_json),
    }
    with staged(folder, f"--dataset={name}") as new:
        # HDF5 ends its process when a write fails, as on a full disk.
        writer = _WriterProcess(partial(_Writer, new, env, metadata))
        try:
            for episode in played:
                steps = _add(writer, episode, folder)
        finally:
            writer.close()
        namespace = name.rpartition("/")[0]
        if namespace and namespace not in minari.namespace.list_local_namespaces():
            minari.namespace.create_namespace(namespace)
        require_free(name)
    return steps


def _add(writer: Worker, episode: dict[str, Any], folder: Path) -> int:
    try:
        writer.send("add", episode)
        return writer.receive()
    except RunError as error:
        number = re.search(r"errno = (\d+)", str(error))
        cause = os.strerror(int(number[1])) if number else str(error).splitlines()[-1]
        raise RunError(
            f"{folder} could not be written ({cause:.200}), so there is no dataset. See that the"
            " disk has room, and that files of this size are allowed."
        ) from None


class _WriterProcess(Worker):
    FAILED = "{}"
    ENDED = "HDF5 ended with status {}"


class _Writer:
    """Lives in a process of its own."""

    def __init__(self, folder: Path, env: gymnasium.Env, metadata: dict[str, Any]) -> None:
        from minari.dataset.minari_storage import MinariStorage

        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # h5py prints a traceback for each object
        folder.mkdir()
        spec = env.spec if _can_be_named(env) else None
        self._storage = MinariStorage.new(
            folder / "data", env.observation_space, env.action_space, spec, jpeg_encoding=False
        )
        self._storage.update_metadata(metadata)

    def add(self, episode: dict[str, Any]) -> int:
        self._storage.update_episodes([_minari().data_collector.EpisodeBuffer(**episode)])
        next(iter(self._storage.get_episodes([self._storage.total_episodes - 1])))  # is it sound?
        return self._storage.total_steps


def _can_be_named(env: gymnasium.Env) -> bool:
    """Whether Gymnasium could make it again, as it is, from the text in a dataset."""
    with contextlib.suppress(TypeError, ValueError):
        return env.spec is not None and bool(env.spec.to_json())
    return False
