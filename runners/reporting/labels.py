"""Short names for arms, no two alike."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from runners.reporting.runs import CHANGED, MODULE
from runners.reporting.words import printable, shortened

WARM_START = "first weights"
HISTORY = (WARM_START, CHANGED)
"""The settings that tell of a run's past, and are in no gin file."""

_MOST_SETTINGS = 4
Settings = Mapping[str, str]


def natural_order(text: str) -> list[tuple[float, str]]:
    """A sort key that puts 'k=5' before 'k=10'."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", text)
    return [(float(part) if index % 2 else 0.0, part) for index, part in enumerate(parts)]


def choose(names: Sequence[str], settings: Sequence[Settings]) -> list[str]:
    """Arms that share a name get the settings that tell them apart, or at last a number."""
    namesakes = defaultdict(list)
    for name, values in zip(names, settings, strict=True):
        namesakes[name].append(values)
    keys = {name: _telling_keys(group) for name, group in namesakes.items()}
    labels: dict[str, None] = {}
    for name, values in zip(names, settings, strict=True):
        parts = [_describe(key, values[key], keys[name]) for key in keys[name] if key in values]
        label = stem = printable(", ".join([name, *parts]))
        number = 1
        while label in labels:
            number += 1
            label = f"{stem} ({number})"
        labels[label] = None
    return list(labels)


def _telling_keys(group: Sequence[Settings]) -> list[str]:
    """A few keys whose values tell the members apart."""
    chosen: list[str] = []

    def kinds(keys: Sequence[str]) -> int:
        return len({tuple(values.get(key) for key in keys) for values in group})

    keys = sorted({key for values in group for key in values})
    while useful := [key for key in keys if kinds([*chosen, key]) > kinds(chosen)]:
        # A key that some lack, such as FBAgent.k, follows from one that all have: the agent.
        shared = [key for key in useful if all(key in values for values in group)]
        chosen.append(max(shared or useful, key=lambda key: kinds([*chosen, key])))
        if len(chosen) == _MOST_SETTINGS:
            break
    return sorted(chosen)


def _describe(key: str, value: str, beside: Sequence[str]) -> str:
    if key in HISTORY:
        return "warm start" if key == WARM_START else "changed midway"
    if key.startswith(MODULE):
        return f"{key.removeprefix(MODULE)} {value[:6]}"
    parameter = key.rpartition(".")[2]
    ambiguous = sum(other.endswith(f".{parameter}") for other in beside) > 1
    return f"{key if ambiguous else parameter}={shortened(value.replace('@', ''), 32)}"
