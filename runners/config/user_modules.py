"""Imports the user's own modules, and finds out which files they are."""

import importlib
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path

from agents.errors import ConfigError
from runners.config.files import SHIPPED
from runners.config.syntax import Import
from runners.system.messages import suggest
from runners.system.paths import PACKAGES, ROOT, shadowing_message

SNAPSHOT_FOLDER = "modules"
"""Where a run folder keeps a copy of the modules that it was trained with."""


def search_folders(gin_files: Iterable[Path]) -> list[Path]:
    """The working folder, the folder of each gin file, and the copies beside a run's config."""
    folders = [Path.cwd(), *(path.parent for path in gin_files if SHIPPED not in path.parents)]
    copies = [folder / SNAPSHOT_FOLDER for folder in folders if (folder / "run.json").exists()]
    return list(dict.fromkeys([*folders, *copies]))


def import_all(imports: Sequence[Import], folders: Sequence[Path]) -> None:
    """An exception inside a module is the user's own, and keeps its traceback."""
    sys.path.extend(str(folder) for folder in folders if str(folder) not in sys.path)
    importlib.invalidate_caches()
    for statement in imports:
        name, top = statement.module, statement.module.partition(".")[0]
        for folder in folders if top in PACKAGES else ():
            for path in (folder / f"{top}.py", folder / top / "__init__.py"):
                if path.exists() and folder.resolve() != ROOT:
                    raise ConfigError(f"{statement.where}: {shadowing_message(path, top)}")
        if top == "__gin__":
            raise ConfigError(
                f"{statement.where}: dynamic registration is not supported. Remove this line, and"
                " mark your classes with @gin.configurable."
            )
        if name == "gin.tf" or name.startswith("gin.tf."):
            continue  # it crashes on Keras 3, and Keras' classes are registered already
        dont_write, sys.dont_write_bytecode = (
            sys.dont_write_bytecode,
            True,
        )  # run folders stay clean
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            near = [path.stem for folder in folders for path in folder.glob("*.py")]
            advice = f"Put {top}.py in the working folder or beside the gin file."
            raise ConfigError(
                f"{statement.where}: there is no module {name!r}.{suggest(top, near, advice)}"
            ) from None
        finally:
            sys.dont_write_bytecode = dont_write


def is_library(path: Path) -> bool:
    libraries = (Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))
    return "site-packages" in path.parts or any(map(path.is_relative_to, libraries))


def sources(imports: Sequence[Import], folders: Sequence[Path]) -> dict[str, bytes]:
    """The source of each loaded module that is the user's own, by its path as a module."""
    if not imports:
        return {}
    named = {statement.module.partition(".")[0] for statement in imports}
    found = {}
    for name, module in sorted(sys.modules.items()):
        file, top = vars(module).get("__file__") if module else None, name.partition(".")[0]
        if not file or not file.endswith(".py") or top in (*PACKAGES, "__main__", "__mp_main__"):
            continue
        relative = name.replace(".", "/") + (
            "/__init__.py" if "__path__" in vars(module) else ".py"
        )
        path = Path(file).absolute()
        wanted = top in named or any(path == folder / relative for folder in folders)
        if wanted and not is_library(path) and path.exists():
            found[relative] = path.read_bytes()
    return found
