"""The arms of a comparison: their labels, their recipes, and how each differs from the first."""

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from agents.errors import ConfigError
from runners.config.changes import Change
from runners.experiments import layout, planning
from runners.experiments.cells import Recipe
from runners.experiments.request import Request, gin_files
from runners.system.paths import user_path

TUNED = "# Trial {best} of the {count} of gimlet tune. It goes on top of its config."
_TUNED = re.compile(rb"# Trial \d+ of (?:the (\d+) of )?gimlet tune\.")


class Item(NamedTuple):
    """One of `--configs`."""

    label: str
    config: str


class Arm(NamedTuple):
    """`recipes` has one for each game. `family` is its label without the values of `--vary`."""

    family: str
    recipes: list[Recipe]

    @property
    def label(self) -> str:
        return ", ".join([self.family, *map(str, self.recipes[0].choices)])

    @property
    def trials(self) -> int:
        """Those of the searches whose `best.gin` it reads."""
        paths = [Path(path) for path in self.recipes[0].originals]
        found = [(path, _TUNED.match(path.read_bytes())) for path in paths]
        return sum(int(m[1] or len(list(p.parent.glob("trial*-*/")))) for p, m in found if m)

    def changes_from(self, reference: "Arm") -> list[Change]:
        changes: dict[Change, None] = {}
        for pair in zip(self.recipes, reference.recipes, strict=True):
            new, old = map(layout.traits, pair)
            keys = (key for key in sorted({*old, *new}) if old.get(key) != new.get(key))
            changes |= dict.fromkeys(Change(key, old.get(key), new.get(key)) for key in keys)
        return list(changes)


def items(request: Request) -> list[Item]:
    """The reference comes first. With `--vary`, one config may be both it and the arm."""
    first, *others = map(_item, request.configs)
    if not request.vary:
        others = [each for each in others if each != first]
    if not (others := list(dict.fromkeys(others)) or [first] * bool(request.vary)):
        raise ConfigError(
            "--configs: name the reference and at least one other arm, as in"
            " --configs=base.gin,base.gin+mine.gin."
        )
    names = {c: "+".join(Path(file).stem for file in gin_files(c)) for _, c in (first, *others)}
    uses = Counter(names.values())
    return [
        Item(label or (names[config] if uses[names[config]] == 1 else config), config)
        for label, config in (first, *others)
    ]


def _item(text: str) -> Item:
    label, sign, config = text.partition("=")
    if not sign or os.path.isfile(user_path(gin_files(text)[0])):
        return Item("", text)
    if not label.strip() or not config.strip():
        raise ConfigError(f"--configs: write {text!r} as a label and its files, as in DQN=a.gin.")
    return Item(label.strip(), config.strip())


def build(request: Request, named: Sequence[Item]) -> list[Arm]:
    """Call it in a fork, as `planning.build`. `--vary` leaves the reference alone."""
    first, *others = named
    request = dataclasses.replace(request, bindings_may_miss=True)
    sides = [
        planning.build(dataclasses.replace(request, configs=[first.config], vary=())),
        planning.build(dataclasses.replace(request, configs=[each.config for each in others])),
    ]
    recipes = layout.in_one_loop([*sides[0], *sides[1]], request.base_dir)
    for binding, reason in recipes[0].missed.items():
        if all(binding in recipe.missed for recipe in recipes):
            raise ConfigError(f"--gin_bindings: none of the arms uses {binding}. {reason}")
    arms = [Arm(first.label, recipes[: len(sides[0])])]
    for label, config in others:
        own = [recipe for recipe in recipes[len(sides[0]) :] if recipe.config == config]
        for choices in dict.fromkeys(recipe.choices for recipe in own):
            arms.append(Arm(label, [recipe for recipe in own if recipe.choices == choices]))
    _check(arms)
    return arms


def _check(arms: Sequence[Arm]) -> None:
    reference, games = arms[0], [recipe.game for recipe in arms[0].recipes]
    for arm in arms:
        if (own := [recipe.game for recipe in arm.recipes]) != games:
            raise ConfigError(
                f"{arm.label} plays {', '.join(own)}, and {reference.label} plays"
                f" {', '.join(games)}. Choose the games with --games."
            )
    ((label, uses),) = Counter(arm.label for arm in arms).most_common(1)
    if uses > 1:
        raise ConfigError(f"--configs: two arms are called {label}. Give one another label.")
