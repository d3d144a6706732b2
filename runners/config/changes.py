"""What may differ between a run's stored settings and those that resume it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from runners.config import registry
from runners.config.syntax import Binding, references

FREE = ("Runner.num_iterations", "Runner.checkpoint_seconds", "Runner.workers", "Runner.device")
"""These need no flag. The device changes a result by its rounding, and the others not at all."""
_TRACKER = r"[\w./]*\b(?:wandb|mlflow)_callback"


def without_trackers(settings: Mapping[str, str]) -> dict[str, str]:
    """Where a run is copied to is no part of what it is."""
    kept = {key: text for key, text in settings.items() if not re.match(rf"{_TRACKER}\.", key)}
    listed = re.sub(rf"@{_TRACKER}\(\)(, )?", "", kept.pop("Runner.callbacks", "[]"))
    return kept | ({} if listed == "[]" else {"Runner.callbacks": listed.replace(", ]", "]")})


@dataclass(frozen=True)
class Change:
    key: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        return f"{self.key}: {self.old or '(not used)'} -> {self.new or '(not used)'}"

    def is_safe(self, in_effect: Mapping[str, Binding], agent_class: type) -> bool:
        """Whether the saved state still means the same, given the new bindings by their keys."""
        if self.old is None or self.new is None:
            return True  # it follows from another change, which is judged itself
        binding = in_effect[self.key]
        if _is_changeable(binding):
            return True
        owner = registry.get(binding.name).wrapped
        if hasattr(owner, "fixed_settings"):
            heirs = (cls for cls in agent_class.__mro__ if issubclass(cls, owner))
            kin = (*owner.__mro__, *heirs)
            fixed = any(binding.parameter in getattr(cls, "fixed_settings", ()) for cls in kin)
            return not fixed and "@" not in self.old + self.new
        # What may be replaced, such as a loss or a schedule, may also get other settings.
        holders = [
            holder
            for holder in in_effect.values()
            if any(reference.name == binding.name for reference in references(holder.value))
        ]
        return bool(holders) and all(map(_is_changeable, holders))


def _is_changeable(binding: Binding) -> bool:
    """Whether its parameter is `Annotated[..., "changeable"]`, or is of a Keras optimizer."""
    import keras

    configurable = registry.get(binding.name)
    if keras.optimizers.Optimizer in getattr(configurable.wrapped, "__mro__", ()):
        return True
    parameter = registry.parameters(configurable)[0].get(binding.parameter)
    return "changeable" in getattr(parameter and parameter.annotation, "__metadata__", ())


def differences(old: dict[str, str], new: dict[str, str], defaults: set[str]) -> list[Change]:
    """The changes from `old` to `new`.

    `defaults` are the keys that nobody bound in the new run, or that it never reads. If only one
    run has such a setting, that is no change.
    """
    old, new = without_trackers(old), without_trackers(new)
    changes = (Change(key, old.get(key), new.get(key)) for key in sorted({*old, *new}))
    return [
        change
        for change in changes
        if change.old != change.new
        and not (change.key in defaults and None in (change.old, change.new))
    ]
