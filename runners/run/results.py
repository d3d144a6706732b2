"""Puts back the files of a finished run that have been edited or removed. Needs no TensorFlow."""

import contextlib

from runners.run.plots import plot_returns
from runners.storage.folder import RunFolder
from runners.storage.logs import Logs


def restore_files(folder: RunFolder) -> None:
    """Call it with the folder locked."""
    saved = folder.checkpoints.read(["logs"], lambda _: None)
    with contextlib.closing(Logs()) as logs:
        logs.open(folder.path, saved["logs"])
    folder.write_config(folder.config_text())
    if not (folder.path / "returns.png").exists():
        plot_returns(folder.path, folder.require_record()["game"])
