"""What a reader should know before trusting the verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from runners.reporting.arms import UNKNOWN_SOURCE, WARM_START, Arm, differing_keys
from runners.reporting.runs import CHANGED, POOLED
from runners.reporting.scores import Result, Results
from runners.reporting.words import counted, listed
from runners.storage.migrate import ADDED

_FEW_RUNS = 10
_MEASURING = ("Runner.max_steps_per_episode", "Runner.create_environment_fn", ".epsilon_eval")


def review(arms: Sequence[Arm], results: Results) -> Iterator[str]:
    tasks = {task: rivals for task, rivals in results.items() if task != POOLED}
    yield from _warnings(arms)
    yield from _unfinished(arms)
    if not all(arm.is_sequential for arm in arms):
        yield from _missing(tasks)
    yield from _histories(arms)
    for rivals in tasks.values():
        yield from _unlike_measures(rivals)
    yield from _circumstances(tasks)
    if any(1 < len(result.runs) < _FEW_RUNS for rivals in tasks.values() for result in rivals):
        yield (
            f"With fewer than {_FEW_RUNS} runs on a task, bootstrap intervals and bands are too"
            " narrow. Go by the verdict, not by their overlap."
        )


def _warnings(arms: Sequence[Arm]) -> Iterator[str]:
    for arm in arms:
        counts = Counter(warning for run in arm.runs for warning in run.warnings)
        for warning, count in counts.items():
            yield f"{arm.label}, in {count} of {counted(len(arm.runs), 'run')}: {warning}"


def _unfinished(arms: Sequence[Arm]) -> Iterator[str]:
    names = [
        f"{run.name} ({len(run.steps)} of {run.planned_iterations} iterations)"
        for arm in arms
        for run in arm.runs
        if not run.finished
    ]
    if names:
        yield f"{counted(len(names), 'unfinished run')}: {listed(names)}."


def _missing(tasks: Results) -> Iterator[str]:
    """A seed is expected where a rival on the task has it, or the arm has it on another task."""
    seeds: dict[Arm, dict[str, set[int]]] = defaultdict(dict)
    for task, rivals in tasks.items():
        for result in rivals:
            seeds[result.arm][task] = {run.seed for run in result.runs}
    seeds_of = {t: set().union(*(seeds[r.arm][t] for r in rivals)) for t, rivals in tasks.items()}
    met = {t: set().union(*(seeds[r.arm] for r in rivals)) for t, rivals in tasks.items()}
    for arm, own in seeds.items():
        anywhere = set().union(*own.values())
        gaps = defaultdict(list)
        for task, present in own.items():
            if gap := (seeds_of[task] | anywhere) - present:
                gaps[f"{'seeds' if len(gap) > 1 else 'seed'} {listed(sorted(gap))}"].append(task)
        for gap_text, where in gaps.items():
            yield f"{arm.label} is missing {gap_text} on {listed(where)}."
        if absent := set().union(*(met[task] for task in own)) - set(own):
            yield f"{arm.label} is missing from {listed(sorted(absent))}."


def _histories(arms: Sequence[Arm]) -> Iterator[str]:
    for arm in arms:
        if CHANGED in arm.settings:
            yield f"{arm.label} changed during its runs: {arm.settings[CHANGED]}."
        if starts := [(run.task, run.init_from) for run in arm.runs if run.init_from]:
            text = "the steps and time behind its first weights are not counted."
            if len(set(starts)) < len(starts):
                text += " Some of its runs share those weights, so the verdict is about them only."
            if arm.settings[WARM_START].startswith(UNKNOWN_SOURCE):
                text += " To group it with others, name its source's folder too."
            yield f"{arm.label} is a warm start: {text}"


def _unlike_measures(rivals: Sequence[Result]) -> Iterator[str]:
    if trained := [result.arm.label for result in rivals if result.cells[0].phase == "train"]:
        text = f"for want of evaluations: {listed(trained)}."
        if len(trained) < len(rivals):
            text += " Against these, other arms are scored in the same way."
        yield f"Scored by training returns, which include exploration, {text}"
    used = [Arm(result.runs[0].settings, []) for result in rivals]
    keys = [
        key
        for key in differing_keys(used)
        if (key.endswith(_MEASURING) or "_environment." in key)
        and len({arm.settings.get(key, ADDED.get(key)) for arm in used} - {None}) > 1
    ]
    if keys:
        yield f"The arms differ in the task or in how it is scored: {listed(keys)}."


def _circumstances(tasks: Results) -> Iterator[str]:
    differing: dict[str, set[str]] = defaultdict(set)
    for rivals in tasks.values():
        values = defaultdict(set)
        for run in (run for result in rivals for run in result.runs):
            for name, value in run.circumstances.items():
                values[name].add(value)
        for name in (name for name in values if len(values[name]) > 1):
            differing[name] |= values[name]
    for name, found in differing.items():
        effect = "Wall times" if name in ("processor", "device", "threads") else "Results"
        yield f"The runs differ in {name}: {listed(sorted(found))}. {effect} may reflect that."
