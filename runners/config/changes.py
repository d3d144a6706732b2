"""What may differ between a run's stored settings and those that resume it."""

from dataclasses import dataclass
from pathlib import Path

from runners.config.files import read_statements
from runners.config.syntax import Binding, render

FREE = ("Runner.num_iterations", "Runner.checkpoint_seconds", "Runner.workers")
"""These never change a result, and need no flag."""

# These define the run, or are baked into the replay or the environments' saved state.
_FIXED_PARAMETERS = (
    "seed", "game_name", "num_envs", "max_steps_per_episode", "clip_rewards", "gamma",
    "update_horizon", "bootstrap_on_time_limit", "replay_capacity", "compress", "population_size",
    "use_target_network", "sync_at_start", "standardize_observations", "centered",
)  # fmt: skip
_FIXED_SUFFIXES = ("_environment", "_torso", "_head", "_network", "_actor", "_policy")
_SAFE_REFERENCES = ("loss", "epsilon_fn", "learning_rate")


@dataclass(frozen=True)
class Change:
    key: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        return f"{self.key}: {self.old or '(not used)'} -> {self.new or '(not used)'}"

    @property
    def is_safe(self) -> bool:
        """Whether the saved state still means the same under the new value."""
        name, _, parameter = self.key.rpartition(".")
        if self.old is None or self.new is None:
            return True  # it follows from another change, which is judged itself
        if parameter in _FIXED_PARAMETERS or name.endswith(_FIXED_SUFFIXES):
            return False
        return parameter in _SAFE_REFERENCES or "@" not in self.old + self.new


def read_settings(path: Path) -> dict[str, str]:
    """The settings in a run's `config.gin`, as gin text by key. Needs no TensorFlow."""
    return {s.key: render(s.value) for s in read_statements(path) if isinstance(s, Binding)}


def differences(old: dict[str, str], new: dict[str, str], defaults: set[str]) -> list[Change]:
    """The changes from `old` to `new`. `defaults` are the keys of `new` that nobody bound.

    A default that the old run does not know was added by a later release, and is no change.
    """
    changes = [Change(key, old.get(key), new.get(key)) for key in sorted({*old, *new})]
    return [c for c in changes if c.old != c.new and not (c.old is None and c.key in defaults)]
