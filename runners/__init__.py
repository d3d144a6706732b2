"""Running experiments. Importing this package does not import TensorFlow."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from runners.system import runtime
from runners.system.paths import hidden_package

if not hidden_package():  # each command reports that
    from agents.errors import ConfigError as ConfigError

if TYPE_CHECKING:
    from runners.experiments.notebook import Verdict
    from runners.run.loading import Run

__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    if name not in ("wandb_callback", "mlflow_callback"):
        raise AttributeError(f"module 'runners' has no attribute {name!r}")
    from runners.run import trackers

    return getattr(trackers, name)


def load(base_dir: str | os.PathLike[str], best: bool = False, trust_code: bool = False) -> "Run":
    """Opens a run folder without changing it: its config, its curves and its policy.

    The policy is the latest one or, with `best`, the one that scored best in the run.
    `trust_code` lets code in the folder run although this user did not train with it.
    """
    from runners.run.loading import Run

    return Run(base_dir, best, trust_code=trust_code)


def load_all(
    folder: str | os.PathLike[str], best: bool = False, trust_code: bool = False
) -> list["Run"]:
    """Opens every run under a folder, as `load` does. A damaged one is named and left out."""
    from runners.run import loading

    return loading.load_all(folder, best, trust_code)


def run_comparison(
    configs: Sequence[Any] | Mapping[str, Any],
    *,
    base_dir: str | os.PathLike[str],
    games: str | Sequence[str] = (),
    bindings: Mapping[str, Any] | None = None,
    **flags: Any,
) -> list["Verdict"]:
    """Runs `gimlet compare`, and returns the rows of `verdict.csv`. A notebook shows its figures.

    Args:
      configs: the reference, then the other arms, or a dict of those by label. Each is a gin
        file, a list of them, or 'a.gin+b.gin'.
      bindings: values by gin name, for all arms. '@name' is a reference.
      flags: any other flag of the command, such as `max_seeds=30`.
    """
    from runners.experiments import notebook

    return notebook.compare(configs, base_dir, games, bindings or {}, flags)


def fit(
    gin_files: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    bindings: Mapping[str, Any] | None = None,
    *,
    game: str | None = None,
    env: Callable[[], Any] | None = None,
    agent: type | None = None,
    seed: int | None = None,
    base_dir: str | os.PathLike[str] | None = None,
    callbacks: Sequence[Callable[[dict[str, float], Any], Any]] = (),
    init_from: str | os.PathLike[str] | None = None,
    accept_changes: bool = False,
    trust_code: bool = False,
    init_part: str = "all",
    eager: bool = False,
) -> "Run":
    """Trains or resumes a run, as `gimlet train` does, and returns it as `load` does.

    Args:
      gin_files: one gin file, or a list.
      bindings: values by gin name. A function or a class stands for itself, as does '@name'.
      env: returns a new environment. It goes in the place of `game`.
      agent: the agent's class.
      callbacks: each gets an iteration's row and the agent. If one returns True, the run stops.
      init_part: 'torso' takes that alone from `init_from`.
      eager: whether hooks run in Python at every call, for a debugger.
    """
    runtime.set_variables()
    runtime.import_tensorflow()
    from runners.fitting import session

    return session.fit(
        gin_files,
        bindings,
        game,
        env,
        agent,
        seed,
        base_dir,
        callbacks,
        init_from,
        accept_changes,
        trust_code,
        init_part,
        eager,
    )
