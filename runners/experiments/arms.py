"""The arms of a comparison: their names, their games, and how they differ from the reference."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from agents.errors import ConfigError
from runners.config.changes import Change
from runners.experiments import library
from runners.experiments.cells import config_name
from runners.experiments.recipe import Recipe
from runners.system.messages import say, warn


@dataclass(frozen=True)
class Arm:
    """`recipes` and `shelves` have an item for each game."""

    label: str
    recipes: list[Recipe]
    shelves: list[str]

    @property
    def games(self) -> list[str]:
        return [recipe.game for recipe in self.recipes]


def gather(recipes: Sequence[Recipe], runs: library.Library) -> list[Arm]:
    """In the order of `--configs`, so the reference is first."""
    by_config: dict[str, list[Recipe]] = {}
    for recipe in recipes:
        by_config.setdefault(recipe.config, []).append(recipe)
    names = Counter(config_name(own[0]) for own in by_config.values())
    arms = []
    for config, own in by_config.items():
        name = config_name(own[0])
        shelves = [runs.shelf(recipe, name) for recipe in own]
        arms.append(Arm(name if names[name] == 1 else config, own, shelves))
    for arm in arms:
        if arm.games != arms[0].games:
            raise ConfigError(
                f"{arm.label} plays {arm.games[0]}, and {arms[0].label} plays {arms[0].games[0]}."
                " Choose the games with --games."
            )
    return arms


def tell_differences(arm: Arm, reference: Arm) -> None:
    changes: dict[Change, None] = {}
    pairs = list(zip(arm.recipes, reference.recipes, strict=True))
    for pair in pairs:
        new, old = map(library.settings, pair)
        keys = (key for key in sorted({*old, *new}) if old.get(key) != new.get(key))
        changes |= dict.fromkeys(Change(key, old.get(key), new.get(key)) for key in keys)
    if changes:
        say("\n  ".join([f"{arm.label} differs from {reference.label} in:", *map(str, changes)]))
    else:
        warn(f"{arm.label} differs from {reference.label} in no setting, so they share their runs.")
    lengths = [sorted([a.steps, b.steps]) for a, b in pairs if a.steps and b.steps]
    if shorter := [least for least, most in lengths if most > least * 1.01]:
        warn(
            f"{arm.label} and {reference.label} have unequal lengths. Both are scored at step"
            f" {shorter[0]:,}, where the shorter one ends."
        )
