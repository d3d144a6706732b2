"""The user's own modules: which ones a run uses, and their import from the bytes it records."""

import hashlib
import importlib
import importlib.util
import modulefinder
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader, all_suffixes
from pathlib import Path
from types import CodeType
from typing import Any

from agents.errors import ConfigError
from runners.config import trust
from runners.config.files import SHIPPED
from runners.config.syntax import Import
from runners.system.messages import suggest
from runners.system.paths import PACKAGES, ROOT, shadowing_message

SNAPSHOT_FOLDER = "modules"
"""Where a run folder keeps a copy of the modules that it was trained with."""
DEFINITIONS = "gimlet_definitions"
"""The module that `fit` makes of the code in a script or a notebook."""
FINGERPRINT = "# fingerprint: "
"""Begins that module. Equal definitions have equal fingerprints, but not equal bytes."""
_NEVER_THE_USERS = (
    *PACKAGES,
    "__main__",
    "ale_py",
    "gin",
    "gymnasium",
    "keras",
    "minari",
    "numpy",
    "tensorflow",
)
"""Not even if they are installed from a clone."""
_ENTRY_POINT = re.compile(r"([\w.]+):[\w./-]+")


def search_folders(gin_files: Iterable[Path]) -> list[Path]:
    """The working folder, the folder of each gin file, and the copies beside a run's config."""
    folders = [Path.cwd(), *(path.parent for path in gin_files if SHIPPED not in path.parents)]
    copies = [folder / SNAPSHOT_FOLDER for folder in folders if (folder / "run.json").exists()]
    return list(dict.fromkeys([*folders, *copies]))


def is_library(path: Path) -> bool:
    libraries = (Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))
    installed = {"site-packages", "dist-packages"} & {*path.parts}
    return bool(installed) or any(map(path.is_relative_to, libraries))


def module_name(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def imported_by(code: CodeType, package: str = "") -> Iterator[str]:
    """What may be a module, among the names that `code` imports at once or in a function."""
    for kind, details in modulefinder.ModuleFinder().scan_opcodes(code):  # type: ignore[attr-defined]
        if kind == "absolute_import":
            members, name = details
        elif kind == "relative_import" and package.count(".") + bool(package) >= details[0]:
            level, members, name = details
            name = importlib.util.resolve_name("." * level + name, package)
        else:
            continue
        yield from (name, *(f"{name}.{member}" for member in members or ()))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from imported_by(constant, package)
        elif isinstance(constant, str) and (match := _ENTRY_POINT.fullmatch(constant)):
            yield match[1]
        elif isinstance(constant, str) and "import_module" in code.co_names:
            yield constant


def _file_in(folders: Iterable[str | Path], parts: Sequence[str]) -> Path | None:
    stems = (Path(folder, *parts) for folder in folders)
    files = (
        Path(f"{each}{suffix}")
        for stem in stems
        for each in (stem / "__init__", stem)
        for suffix in all_suffixes()
    )
    return next((file.absolute() for file in files if file.is_file()), None)


class Loader(SourceFileLoader):
    """Runs code that has been read already, whatever has happened to its file since."""

    def __init__(self, name: str, path: Path, code: CodeType) -> None:
        super().__init__(name, str(path))
        self._code = code

    def get_code(self, fullname: str) -> CodeType:
        return self._code


class Code:
    """The user's modules of one run, and Python's finder for them.

    They are those that the config imports, and all that these import in turn, however late.

    Attributes:
      sources: the bytes of each, by its path as a module, such as 'pkg/helper.py'.
      paths: the file of each, by the same.
      folders: where they are looked for, after Python's own path.
      sealed: whether the run has recorded them, so that no other may join.
    """

    def __init__(self, trust_code: bool = False, stored: Path | None = None) -> None:
        """`stored` is a run's `modules/`, whose copies beat the user's own files."""
        self.sources: dict[str, bytes] = {}
        self.paths: dict[str, Path] = {}
        self.folders: list[Path] = []
        self.sealed = False
        self._trust_code = trust_code
        self._stored = [stored.absolute()] if stored else []
        self._compiled: dict[str, tuple[str, CodeType]] = {}
        self._mentioned: set[str] = set()

    def import_all(self, imports: Sequence[Import], folders: Sequence[Path] = ()) -> None:
        """An exception inside a module is the user's own, and keeps its traceback."""
        self.folders = list(dict.fromkeys([*self.folders, *folders]))
        own = [str(folder) for folder in folders if not trust.is_in_run_folder(folder)]
        sys.path.extend(folder for folder in own if folder not in sys.path)
        sys.meta_path[:] = [self, *(each for each in sys.meta_path if not isinstance(each, Code))]
        importlib.invalidate_caches()
        # gin.tf crashes on Keras 3, and Keras' classes are registered already.
        imports = [each for each in imports if not f"{each.module}.".startswith("gin.tf.")]
        for statement in imports:
            self._refuse_impossible(statement)
        self.add(statement.module for statement in imports)
        for statement in imports:
            self._import(statement)

    def add(self, names: Iterable[str]) -> None:
        """Reads those of these modules that are the user's, with their packages and imports."""
        for name in names:
            if not all(part.isidentifier() for part in name.split(".")):
                continue
            self._mentioned.add(name)
            self.add([name.rpartition(".")[0]])
            if name not in self._compiled and (path := self.locate(name)):
                source = path.read_bytes()
                self._refuse_untrusted(name, path, source)
                if path.suffix == ".py":
                    self.define(name, path, source)

    def define(self, name: str, path: Path, source: bytes) -> None:
        if self.sealed:
            raise ConfigError(
                f"{path} was imported in mid-run by a name that is not in your source, so the run"
                f" has no record of it. Add `import {name}` to the gin file."
            )
        is_package = path.name == "__init__.py"
        file = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
        code = compile(source, path, "exec", dont_inherit=True)
        self.sources[file], self.paths[file], self._compiled[name] = source, path, (file, code)
        self.add(imported_by(code, name if is_package else name.rpartition(".")[0]))

    def locate(self, name: str) -> Path | None:
        """The file of one of the user's modules. None for a library's."""
        if name.partition(".")[0] in _NEVER_THE_USERS:
            return None
        return _file_in(self._stored, name.split(".")) or self._own_file(name)

    def is_near(self, top: str) -> bool:
        """Whether one of the folders has something of this top-level name."""
        return any((f / top).is_dir() or (f / f"{top}.py").exists() for f in self.folders)

    def digests(self) -> dict[str, str]:
        """What stands for each of `sources` in the run's identity."""
        found = {
            file: hashlib.sha256(self.sources[file]).hexdigest() for file in sorted(self.sources)
        }
        first_line = self.sources.get(f"{DEFINITIONS}.py", b"").partition(b"\n")[0].decode()
        if first_line.startswith(FINGERPRINT):
            found[f"{DEFINITIONS}.py"] = first_line.removeprefix(FINGERPRINT)
        return found

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if top in self._mentioned or self.is_near(top):
            self.add([name])
        if name in self._compiled:
            file, code = self._compiled[name]
            # A copy looks for data beside the user's own file, where there is one.
            home = (self._stored and self._own_file(name)) or self.paths[file]
            return importlib.util.spec_from_file_location(
                name, home, loader=self._loader(name, home, code)
            )
        inside = [p for file, p in self.paths.items() if module_name(file).startswith(f"{name}.")]
        if inside and trust.is_in_run_folder(inside[0]):  # a package with no __init__.py
            return ModuleSpec(name, None, is_package=True)
        return None

    def _loader(self, name: str, path: Path, code: CodeType) -> Loader:
        return Loader(name, path, code)

    def _own_file(self, name: str) -> Path | None:
        """Where Python would find a module, worked out without importing its packages."""
        top, *rest = name.split(".")
        loaded = getattr(sys.modules.get(top), "__file__", None)
        if loaded and is_library(Path(loaded)):
            return None
        finders = (each for each in sys.meta_path if not isinstance(each, Code))
        spec = next(filter(None, (finder.find_spec(top, None) for finder in finders)), None)
        spec = spec or PathFinder.find_spec(top, [str(folder) for folder in self.folders])
        if spec is None:
            return Path(loaded) if loaded and not rest and Path(loaded).is_file() else None
        if rest:
            file = _file_in(spec.submodule_search_locations or (), rest)
        else:
            file = Path(str(spec.origin)).absolute() if spec.has_location else None
        return file if file and file.is_file() and not is_library(file) else None

    def _refuse_untrusted(self, name: str, path: Path, source: bytes) -> None:
        if self._trust_code or not trust.is_in_run_folder(path) or trust.was_trained(source):
            return
        own = self._own_file(name)
        if own is None or trust.is_in_run_folder(own) or own.read_bytes() != source:
            raise ConfigError(
                f"{path} is code that came with a run folder. You have not trained with it, and"
                " have no file with the same contents. If you trust it, add --trust_code, or"
                " trust_code=True in Python."
            )

    def _refuse_impossible(self, statement: Import) -> None:
        top = statement.module.partition(".")[0]
        for folder in self.folders if top in PACKAGES else ():
            for path in (folder / f"{top}.py", folder / top / "__init__.py"):
                if path.exists() and folder.resolve() != ROOT:
                    raise ConfigError(f"{statement.where}: {shadowing_message(path, top)}")
        if top == "__gin__":
            raise ConfigError(
                f"{statement.where}: dynamic registration is not supported. Remove this line, and"
                " mark your classes with @gin.configurable."
            )

    def _import(self, statement: Import) -> None:
        name, top = statement.module, statement.module.partition(".")[0]
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            near = [path.stem for folder in self.folders for path in folder.glob("*.py")]
            advice = f"Put {top}.py in the working folder or beside the gin file."
            raise ConfigError(
                f"{statement.where}: there is no module {name!r}.{suggest(top, near, advice)}"
            ) from None
