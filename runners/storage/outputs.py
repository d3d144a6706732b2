"""The files that a command writes for people, into a folder that may hold theirs too."""

import contextlib
import errno
import hashlib
import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from agents.errors import ConfigError, RunError
from runners.storage.files import PARTIAL, write_atomically, write_synced
from runners.storage.migrate import released_outputs
from runners.system import signals


@contextlib.contextmanager
def writing_to(folder: Path, flag: str) -> Iterator[None]:
    """Makes the folder, and names its flag if that or what follows fails."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise RunError(
                f"The disk of {folder} is full. Free some space, and try again."
            ) from None
        raise ConfigError(
            f"{flag}: {error.filename or folder} cannot be written: {error.strerror}. Choose"
            f" another {flag}."
        ) from None


class Outputs:
    """A ledger holds the checksums of what `command` wrote. Any other file is left alone."""

    def __init__(self, folder: Path, command: str, flag: str) -> None:
        self.folder = folder
        self._command = command
        self._flag = flag
        self._ledger = folder / f".gimlet-{command}"

    def check(self, names: Iterable[str]) -> None:
        """Refuses a folder in which these files could not be written."""
        folder, flag, ours = self.folder, self._flag, self._ours()
        existing = next(p for p in (folder, *folder.absolute().parents) if os.path.lexists(p))
        if not os.path.isdir(existing):
            raise ConfigError(f"{flag}: {existing} is not a folder. Choose another {flag}.")
        if not os.access(existing, os.W_OK | os.X_OK):
            raise ConfigError(f"{flag}: {existing} cannot be written to. Choose another {flag}.")
        for name in names:
            if name not in ours and os.path.lexists(folder / name):
                raise ConfigError(
                    f"{flag}: {folder / name} would be overwritten, and it is not as gimlet"
                    f" {self._command} wrote it. Move it away, or choose another {flag}."
                )

    def write(self, files: Mapping[str, bytes], keep: Collection[str] = ()) -> None:
        """Replaces all that the command wrote before, but for `keep`."""
        self.check(files)
        before, staging = self._ours(), self.folder / f"{self._ledger.name}{PARTIAL}.d"
        new = [(name, hashlib.sha256(data).hexdigest()) for name, data in files.items()]
        with writing_to(self.folder, self._flag), signals.deferred() as received:
            try:
                staging.mkdir(exist_ok=True)
                for number, data in enumerate(files.values()):
                    write_synced(staging / str(number), data)
                # Both are ours, wherever a kill cuts this short.
                write_atomically(self._ledger, json.dumps([*before.items(), *new]).encode())
                # The old go first, so that old and new never lie side by side.
                for name in reversed(before):
                    if name not in keep:
                        (self.folder / name).unlink()
                for number, name in enumerate(files):
                    (self.folder / name).parent.mkdir(exist_ok=True)
                    (staging / str(number)).replace(self.folder / name)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
        for number in received:
            signals.leave(number, None)

    def _ours(self) -> dict[str, str]:
        """The checksum of each file that is still as the command wrote it."""
        try:
            written = [(str(name), mark) for name, mark in json.loads(self._ledger.read_bytes())]
        except FileNotFoundError:
            released = released_outputs(self.folder, self._command)
            written = [(name, _checksum(self.folder / name)) for name in released]
        except (OSError, TypeError, ValueError):
            written = []
        inside = (each for each in written if not re.search(r"^/|\.\.", each[0]))
        return {
            name: mark for name, mark in inside if mark and mark == _checksum(self.folder / name)
        }


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if os.path.isfile(path) else ""
