"""Minari's store of datasets. Nothing here downloads."""

import contextlib
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium

from agents.errors import ConfigError
from runners.system.messages import suggest
from runners.system.paths import user_path

_STORE = "MINARI_DATASETS_PATH"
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


def require_free(name: str) -> Path:
    if (folder := _folder(name, "--dataset")).exists():
        raise ConfigError(f"{folder} exists. Choose another --dataset, such as its next version.")
    return folder


def write(name: str, played: Iterable[dict[str, Any]], env: gymnasium.Env, about: str) -> Any:
    """Holds one episode in memory at a time. A failure leaves no dataset behind."""
    folder, minari = require_free(name), _minari()
    buffers = (minari.data_collector.EpisodeBuffer(**episode) for episode in played)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=UserWarning, module="minari")  # no author
            return minari.create_dataset_from_buffers(
                name, buffers, env if _can_be_named(env) else None, description=about,
                observation_space=env.observation_space, action_space=env.action_space,
                jpeg_encoding=False,
            )  # fmt: skip
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _can_be_named(env: gymnasium.Env) -> bool:
    """Whether Gymnasium could make it again, as it is, from the text in a dataset."""
    with contextlib.suppress(TypeError, ValueError):
        return env.spec is not None and bool(env.spec.to_json())
    return False
