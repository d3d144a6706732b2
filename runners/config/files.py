"""Finds and reads gin files, and follows their includes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from absl import logging

from agents.errors import ConfigError
from runners.config.syntax import Binding, Import, Include, Statement, parse
from runners.system.messages import suggest
from runners.system.paths import ROOT, user_path
from runners.system.text import decode

SHIPPED = ROOT / "gin_configs"
MAX_FILE_BYTES = 2**20
MAX_INCLUDE_DEPTH = 16


@dataclass
class Source:
    """Everything that the user wrote, in order, with includes expanded."""

    bindings: list[Binding] = field(default_factory=list)
    imports: list[Import] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    shipped_includes: set[tuple[str, str]] = field(default_factory=set)
    """Each shipped file with each that it includes, at any depth, named as in a `where`."""


def shipped_files() -> list[str]:
    return sorted(path.relative_to(ROOT).as_posix() for path in SHIPPED.rglob("*.gin"))


def _find(name: str, beside: Path | None, where: str) -> Path:
    path = user_path(name.replace("\\", "/") if beside else name)
    shipped = SHIPPED / Path(*path.parts[1:] if path.parts[:1] == (SHIPPED.name,) else path.parts)
    candidates = [*([beside / path] if beside else []), path, shipped]
    for candidate in candidates:
        if os.path.exists(candidate) and not os.path.isdir(candidate):
            return candidate
    if os.path.isdir(path):
        raise ConfigError(f"{where}: {name!r} is a folder. Name a gin file, such as fb.gin.")
    folder = candidates[0].parent
    near = (
        [str(path.parent / f.name) for f in folder.glob("*.gin")] if os.path.isdir(folder) else []
    )
    known = [*near, *shipped_files(), *(f.partition("/")[2] for f in shipped_files())]
    advice = suggest(name, known, "The shipped ones include gin_configs/fb.gin.")
    raise ConfigError(f"{where}: there is no gin file {name!r}.{advice}")


def read_statements(path: Path) -> list[Statement]:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is larger than the limit of 1 MiB. Check that it is a gin file.")
    try:
        text = decode(data)
    except UnicodeError as error:
        raise ConfigError(f"{path} cannot be read as text: {error}. Save it as UTF-8.") from None
    return parse(text, lambda line: f"{_shown(path)}:{line}")


def _shown(path: Path) -> str:
    return str(path.relative_to(ROOT) if path.is_relative_to(SHIPPED) else path)


def _add(source: Source, statements: Sequence[Statement], chain: tuple[Path, ...]) -> None:
    for statement in statements:
        if isinstance(statement, Binding):
            source.bindings.append(statement)
        elif isinstance(statement, Import):
            source.imports.append(statement)
        else:
            _include(source, statement, chain)


def _include(source: Source, include: Include, chain: tuple[Path, ...]) -> None:
    path = _find(include.path, chain[-1].parent if chain else None, include.where)
    real = path.resolve()
    if real in (link.resolve() for link in chain):
        cycle = " -> ".join(link.name for link in (*chain, path))
        shipped = f"gin_configs/{path.name}"
        advice = (
            f", or write '{shipped}' for the shipped file" if shipped in shipped_files() else ""
        )
        raise ConfigError(
            f"{include.where}: the includes form a cycle, {cycle}. Remove this one{advice}."
        )
    if len(chain) > MAX_INCLUDE_DEPTH:
        raise ConfigError(
            f"{include.where}: includes nest deeper than the limit of {MAX_INCLUDE_DEPTH}."
            " Include these files side by side."
        )
    shipped_links = (link for link in chain if link.resolve().is_relative_to(SHIPPED))
    source.shipped_includes |= {(_shown(link), _shown(path)) for link in shipped_links}
    # A file on the command line is always read, since later wins. An include is read once.
    if not chain or real not in source.files:
        logging.info("Reading %s", path)
        source.files.append(real)
        _add(source, read_statements(path), (*chain, path))


def _place_in_flag(text: str, line: int) -> str:
    place = f"--gin_bindings={text!r:.100}"
    return f"{place}, line {line}" if "\n" in text.strip() else place


def read(gin_files: Sequence[str], gin_bindings: Sequence[str | Statement] = ()) -> Source:
    source = Source()
    _add(source, [Include(str(name), "--gin_files") for name in gin_files], ())
    for text in gin_bindings:
        given = parse(text, partial(_place_in_flag, text)) if isinstance(text, str) else [text]
        _add(source, given, ())
    return source
