"""What an experiment was asked to do."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agents.errors import ConfigError
from runners.config.syntax import Binding, parse, render
from runners.storage.outputs import writing_to
from runners.system.paths import user_path

_OWN_FLAGS = {"Runner.seed": "--seeds", "_environment.game_name": "--games"}


@dataclass
class Request:
    """The flags of `runners.sweep`.

    Attributes:
      rehearse: whether each config also runs for a moment first.
      bindings_may_miss: whether a config goes without those `gin_bindings` that it cannot use.
      searched: the bindings of one trial of `tune`.
    """

    configs: Sequence[str]
    base_dir: Path
    games: Sequence[str] = ()
    seeds: Sequence[int] = ()
    vary: Sequence[str] = ()
    gin_bindings: Sequence[str] = ()
    workers: int | None = None
    ray_address: str | None = None
    gpus_per_cell: float | None = None
    gb_per_cell: float | None = None
    retries: int = 2
    trust_code: bool = False
    dry_run: bool = False
    rehearse: bool = False
    bindings_may_miss: bool = False
    searched: Sequence[str] = ()

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return writing_to(self.base_dir, "--base_dir")


@dataclass(frozen=True)
class Choice:
    """One value of one `--vary`. The value is gin text."""

    key: str
    value: str

    def __str__(self) -> str:
        return f"{self.key}={self.value}"


def gin_files(config: str) -> list[str]:
    """The files of one item of `--configs`. A plus may also be part of a path."""
    files: list[str] = []
    parts = config.split("+")
    while parts:
        prefixes = ("+".join(parts[:count]) for count in range(len(parts), 0, -1))
        files.append(next((p for p in prefixes if os.path.isfile(user_path(p))), parts[0]))
        del parts[: files[-1].count("+") + 1]
    if not all(files):
        raise ConfigError(f"--configs: {config!r} has an empty item. Write it as a.gin+b.gin.")
    return files


def axes(vary: Sequence[str]) -> list[list[Choice]]:
    """The choices of each `--vary`."""
    found: dict[str, list[Choice]] = {}
    advice = "It takes one parameter and a list, as in --vary='FBAgent.k=[10,30]'."
    for text in vary:
        binding = one_binding(text, f"--vary={text!r:.100}", advice)
        for ending, flag in _OWN_FLAGS.items():
            if binding.key.endswith(ending):
                raise binding.error(f"{binding.key} has a flag of its own. Use {flag}.")
        if binding.key in found:
            raise binding.error(f"{binding.key} is varied twice. Put all its values in one list.")
        values: Any = binding.value
        if not isinstance(values, list | tuple) or not values:
            example = "..." if isinstance(values, list | tuple) else f"{render(values)}, ..."
            raise binding.error(f"list the values in brackets, as in {binding.key}=[{example}].")
        found[binding.key] = [Choice(binding.key, v) for v in dict.fromkeys(map(render, values))]
    return list(found.values())


def one_binding(text: str, place: str, advice: str) -> Binding:
    try:
        statements = parse(text, lambda _: place)
    except ConfigError as error:
        problem = str(error).partition(" Write: ")[0].partition(" A binding looks like")[0]
        raise ConfigError(f"{problem} {advice}") from None
    if len(statements) != 1 or not isinstance(statements[0], Binding):
        raise ConfigError(f"{place}: this is not one binding. {advice}")
    return statements[0]
