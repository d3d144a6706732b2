"""The small files through which a sweep and its tasks talk, on the storage that they share.

Unlike a Ray actor, they outlive any node. Opening a file is what refreshes it on NFS, so each
question opens one.
"""

import contextlib
import shutil
import socket
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_GO, _STOP = "go", "stop"


@dataclass(frozen=True)
class Board:
    path: Path

    def is_visible(self) -> bool:
        return bool(self._read("order"))

    def is_stopped(self) -> bool:
        return self._read("order") == _STOP

    def stop(self) -> None:
        with open(self.path / "order", "r+") as file:  # in place, which works on a full disk
            file.write(_STOP)

    def offer(self, ticket: int) -> None:
        (self.path / str(ticket)).touch()

    def claim(self, ticket: int) -> None:
        (self.path / str(ticket)).write_text(socket.gethostname())

    def host(self, ticket: int) -> str:
        """Where the attempt with this ticket runs. Empty until it has started."""
        return self._read(str(ticket))

    def _read(self, name: str) -> str:
        try:
            return (self.path / name).read_text()
        except OSError:
            return ""


@contextlib.contextmanager
def opened(base_dir: Path) -> Iterator[Board]:
    """Each sweep has its own, so that several can fill one folder."""
    board = Board(Path(tempfile.mkdtemp(prefix=".sweep-", dir=base_dir)).absolute())
    try:
        board.path.chmod(base_dir.stat().st_mode)  # a cluster may run as another user
        (board.path / "order").write_text(_GO)
        yield board
    finally:
        shutil.rmtree(board.path, ignore_errors=True)
