"""Keeps the import paths of earlier releases working. Stored runs and gin names use them too."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _into(folder: str, names: str) -> dict[str, str]:
    return {f"{folder.partition('.')[0]}.{name}": f"{folder}.{name}" for name in names.split()}


MOVED = {
    **_into("agents.dqn", "c51 dc drq ez_greedy fb iqn miim munchausen qr soft_target"),
    **_into("agents.control", "actor_critic sac"),
    **_into("agents.graph", "acting compiled host_copy metrics precision randomness"),
    **_into("runners.run", "evaluation experiment loading loop memory playback plots"),
    **_into("runners.run", "provenance stepping weights"),
    **_into("runners.system", "global_generators machine signals"),
    "agents.continuous": "agents.control.base",
    "agents.dqn": "agents.dqn.base",
    "agents.ordered_sums": "agents.graph.internals",
    "runners.command": "runners.cli.flags runners.system.messages runners.system.paths",
    "runners.display": "runners.run.display runners.system.messages",
    "runners.runner": "runners.run.settings",
    "runners.runtime": "runners.system.runtime runners.system.devices",
    "runners.sweeping.locks": "runners.storage.folder",
    "runners.training": "runners.run.lifecycle",
}
"""By a module's released name, the module or modules that hold its contents."""


class _Importer:
    """Python asks this last, so only for a name that no file has."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        pass

    def exec_module(self, module: ModuleType) -> None:
        parts = [importlib.import_module(name) for name in MOVED[module.__name__].split()]
        for part in parts:
            vars(module).update(vars(part) | vars(module))
        sys.modules[module.__name__] = parts[0] if len(parts) == 1 else module


sys.meta_path.append(_Importer())  # type: ignore[arg-type]
