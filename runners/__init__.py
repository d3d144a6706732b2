"""Running experiments. Importing this package does not import TensorFlow."""

import os
from typing import TYPE_CHECKING

from runners.system.paths import hidden_package

if not hidden_package():  # each command reports that
    import agents.aliases  # noqa: F401

if TYPE_CHECKING:
    from runners.run.loading import Run

__version__ = "0.2.0"


def load(base_dir: str | os.PathLike[str], best: bool = False) -> "Run":
    """Opens a run folder without changing it: its config, its curves and its policy.

    The policy is the latest one or, with `best`, the one that scored best in the run.
    """
    from runners.run.loading import Run

    return Run(base_dir, best)
