"""Imports a run's own copies of the user's modules, whatever else has their names."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import gin
import gymnasium
import psutil

from runners.config import registry

_from_runs: dict[str, ModuleType] = {}


def _names(folder: Path) -> dict[str, Path]:
    files = {file.relative_to(folder).with_suffix("").parts: file for file in folder.rglob("*.py")}
    return {".".join(parts).removesuffix(".__init__"): file for parts, file in files.items()}


def _unload(name: str) -> tuple[ModuleType | None, list[registry.Configurable]]:
    return sys.modules.pop(name, None), registry.forget(name)


def _is_same(module: ModuleType, copy: Path) -> bool:
    """A file that was written since this process began may not be what it imported."""
    file = Path(getattr(module, "__file__", None) or copy)
    settled = file.exists() and file.stat().st_mtime < psutil.Process().create_time()
    return settled and file.read_bytes() == copy.read_bytes()


def unload() -> None:
    """Takes away the modules that runs have brought."""
    for name in [name for name, module in _from_runs.items() if sys.modules.get(name) is module]:
        _unload(name)
    _from_runs.clear()


@contextlib.contextmanager
def preferred(folder: Path) -> Iterator[None]:
    """Within this, the modules in `folder` stand in for the user's own, and for other runs'."""
    unload()
    copies = _names(folder)
    loaded = copies.keys() & sys.modules.keys()
    same = all(_is_same(sys.modules[name], copies[name]) for name in loaded)
    own = {name: _unload(name) for name in loaded if not same}
    games = dict(gymnasium.registry)
    sys.path.insert(0, str(folder))
    registry.favoured.update(copies)
    try:
        with gin.config.interactive_mode(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Overriding environment")
            yield
    finally:
        registry.favoured.clear()
        sys.path[:] = [path for path in sys.path if path != str(folder)]
        _from_runs.update({n: sys.modules[n] for n in copies.keys() - loaded if n in sys.modules})
        for name, (module, configurables) in own.items():
            _unload(name)
            sys.modules[name] = module  # type: ignore[assignment]
            registry.remember(configurables)
        gymnasium.registry.update(games if own else {})
