"""Groups runs into arms, the runs of one experiment, and gives each a label of its own."""

import contextlib
import hashlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agents.errors import ConfigError, RunError
from runners.reporting.runs import CHANGED, DATA, MODULE, Run, read
from runners.reporting.words import printable, shortened

WARM_START = "first weights"
UNKNOWN_SOURCE = "the unknown run"
HISTORY = (WARM_START, CHANGED)
"""The settings that tell of a run's past, and are in no gin file."""

_MOST_SETTINGS = 4
Settings = Mapping[str, str]
_ENVIRONMENT = "Runner.create_environment_fn"
_LOOP = "Runner.loop"
_CHOSEN_BY_GAME = ("@create_atari_environment", "@create_gym_environment")
_TASK_SETTINGS = tuple(f"{reference[1:]}." for reference in _CHOSEN_BY_GAME)


@dataclass(eq=False)
class Arm:
    settings: dict[str, str]
    runs: list[Run]
    label: str = ""

    @property
    def tasks(self) -> set[str]:
        return {run.task for run in self.runs}

    @property
    def is_sequential(self) -> bool:
        """Whether its scores decided how many runs it has. A fixed test would then be wrong."""
        return any(run.comparison_folder for run in self.runs)


def group(runs: Sequence[Run], cautions: list[str]) -> list[Arm]:
    """The arms, in the order of their labels. No two runs of an arm repeat each other."""
    by_id = {run.id: run for run in runs}
    alike: dict[frozenset[tuple[str, str]], Arm] = {}
    sources = defaultdict(set)
    for run in runs:
        if run.clone:
            sources[run.clone.commit].add(run.clone.source)
    for run in runs:
        settings = dict(run.settings)
        # Other source on the same commit is an idea that was edited into a clone.
        if run.clone and len(sources[run.clone.commit]) > 1:
            settings[f"{MODULE}Gimlet"] = run.clone.source
        if settings.get(_ENVIRONMENT) in _CHOSEN_BY_GAME:
            del settings[_ENVIRONMENT]
        if run.init_from:
            settings[WARM_START] = _origin(run, by_id)
        alike.setdefault(frozenset(settings.items()), Arm(settings, [])).runs.append(run)
    arms = list(alike.values())
    everything = {key for arm in arms for key in arm.settings}
    universal = {key for key in everything if all(key in arm.settings for arm in arms)}
    # The closest matches first: those that differ only in which environment's settings they have.
    arms = _join_across_tasks(arms, {k for k in everything if not k.startswith(_TASK_SETTINGS)})
    arms = _join_across_tasks(arms, {*universal, *HISTORY, _ENVIRONMENT} - {_LOOP})
    for arm in arms:
        arm.runs = _without_repeats(arm.runs, cautions)
    names = [Counter(run.config_name for run in arm.runs).most_common(1)[0][0] for arm in arms]
    for arm, label in zip(arms, _labels(names, [a.settings for a in arms]), strict=True):
        arm.label = label
    return sorted(arms, key=lambda arm: list(map(natural_order, arm.label.split(", "))))


def differing_keys(arms: Sequence[Arm]) -> list[str]:
    keys = {key for arm in arms for key in arm.settings}
    return sorted(key for key in keys if len({arm.settings.get(key) for arm in arms}) > 1)


def _origin(run: Run, by_id: Mapping[str, Run]) -> str:
    """The experiment that gave the first weights. Not its run: each seed may have its own."""
    source = by_id.get(str(run.init_from))
    if source is None and run.init_path:
        with contextlib.suppress(ConfigError, RunError):
            source = read(run.init_path)
    if source is None or source.id != run.init_from:
        return f"{UNKNOWN_SOURCE} {printable(run.init_from)[:8]}"
    digest = hashlib.sha256(ascii(sorted(source.settings.items())).encode()).hexdigest()[:8]
    return f"settings {digest} on {'the same task' if source.task == run.task else source.task}"


def _join_across_tasks(arms: list[Arm], strict: set[str]) -> list[Arm]:
    """Joins the groups that one config gives on different kinds of task.

    A task decides which settings are in effect at all: CartPole has no sticky actions. So groups
    on separate tasks are one arm if they agree on every setting that both use, unless that leaves
    a choice, as between Pong with and without sticky actions. A key in `strict` may not be
    absent from one side only. The task also decides the loop.
    """
    candidates = defaultdict(list)
    for arm in arms:
        candidates[tuple(map(arm.settings.get, strict))].append(arm)
    tasks = {arm: arm.tasks for arm in arms}
    partners = {arm: {arm} for arm in arms}
    for bucket in candidates.values():
        for a, b in itertools.combinations(bucket, 2):
            if tasks[a].isdisjoint(tasks[b]) and all(
                key == _LOOP or b.settings.get(key, value) == value
                for key, value in a.settings.items()
            ):
                partners[a].add(b)
                partners[b].add(a)
    joined: dict[frozenset[Arm], Arm] = {}
    for arm in arms:
        clear = all(partners[other] == partners[arm] for other in partners[arm])
        whole = joined.setdefault(frozenset(partners[arm] if clear else [arm]), Arm({}, []))
        whole.settings |= arm.settings
        whole.runs += arm.runs
    return list(joined.values())


def _without_repeats(runs: Sequence[Run], cautions: list[str]) -> list[Run]:
    """A copy, or a second run of one seed, is no new evidence. The longest is kept."""
    kept: dict[tuple[str, int, str | None], Run] = {}
    for run in sorted(runs, key=lambda run: (-run.last_step, run.name)):
        first = kept.setdefault((run.task, run.seed, run.init_from), run)
        if first is not run:
            relation = "is a copy of" if first.id == run.id else "repeats the settings and seed of"
            cautions.append(f"{run.name} {relation} {first.name}. Only the latter counts.")
    return sorted(kept.values(), key=lambda run: (run.task, run.seed, run.name))


def natural_order(text: str) -> list[tuple[float, str]]:
    """A sort key that puts 'k=5' before 'k=10'."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", text)
    return [(float(part) if index % 2 else 0.0, part) for index, part in enumerate(parts)]


def _labels(names: Sequence[str], settings: Sequence[Settings]) -> list[str]:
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
    if key.startswith((MODULE, DATA)):
        return f"{key.removeprefix(MODULE).removeprefix(DATA)} {value[:6]}"
    parameter = key.rpartition(".")[2]
    ambiguous = sum(other.endswith(f".{parameter}") for other in beside) > 1
    return f"{key if ambiguous else parameter}={shortened(value.replace('@', ''), 32)}"
