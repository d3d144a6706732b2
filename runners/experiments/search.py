"""The values of each `--search`, the next points to try, and which trials are hopeless.

Optuna's study is rebuilt from the trials for each decision, so a resume needs no database.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

import optuna
from optuna import distributions
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState
from scipy.stats import qmc

from runners.config.syntax import render
from runners.experiments.request import one_binding
from runners.experiments.trials import Stage, Trial, Trials

Space = dict[str, BaseDistribution]
"""By gin key. The choices of a list are gin text."""

_ADVICE = "Write A.b=log(1e-5,1e-2), A.b=range(1,5) or A.b=[1,2]."
_FUNCTION = re.compile(r"([^=]*=)\s*(log|range)\s*(\(.*)", re.DOTALL)
_SPREAD_TRIALS = 8
_UNPRUNED_TRIALS = 4
_DRAWS = 100

optuna.logging.set_verbosity(optuna.logging.ERROR)


def parse(search: Sequence[str]) -> Space:
    space: Space = {}
    for text in search:
        call = _FUNCTION.fullmatch(text)
        binding = one_binding(
            call[1] + call[3] if call else text, f"--search={text!r:.100}", _ADVICE
        )
        if binding.key.endswith(("Runner.seed", ".game_name")):
            raise binding.error(f"{binding.key} is no setting to tune. Remove this --search.")
        if binding.key in space:
            raise binding.error(f"{binding.key} is searched twice. Keep one --search for it.")
        values = binding.value
        if not call:
            if not isinstance(values, list) or not values:
                raise binding.error(f"this is no range or list of values. {_ADVICE}")
            space[binding.key] = CategoricalDistribution(list(dict.fromkeys(map(render, values))))
            continue
        ends = values if isinstance(values, tuple) else ()
        if len(ends) != 2 or not all(type(x) in (int, float) and abs(x) < 1e18 for x in ends):
            raise binding.error(f"{call[2]} takes two numbers. {_ADVICE}")
        if not ends[0] < ends[1]:
            raise binding.error(f"{call[2]} takes the lower end first, and then a higher one.")
        if call[2] == "log" and ends[0] <= 0:
            raise binding.error("log takes numbers above 0. Use range to include 0.")
        whole = all(type(x) is int for x in ends)
        kind = distributions.IntDistribution if whole else distributions.FloatDistribution
        space[binding.key] = kind(*ends, log=call[2] == "log")
    return space


def typed(space: Space, corners: Sequence[Sequence[object]]) -> Space:
    """With whole numbers for just those parameters that took their corners' values as such."""
    found = dict(space)
    for (key, values), taken in zip(space.items(), zip(*corners, strict=True), strict=True):
        if not isinstance(values, CategoricalDistribution):
            whole = all(type(value) is int for value in taken)
            kind = distributions.IntDistribution if whole else distributions.FloatDistribution
            low, high = _extremes(values)
            found[key] = kind(low, high, log=values.log)  # type: ignore[attr-defined]
    return found


def corners(space: Space) -> list[dict[str, Any]]:
    """A few points, among which are all ends of the ranges and all values of the lists."""
    axes = {key: _extremes(values) for key, values in space.items()}
    count = max(map(len, axes.values()))
    return [{key: axis[min(i, len(axis) - 1)] for key, axis in axes.items()} for i in range(count)]


def _extremes(values: Any) -> Sequence[Any]:
    return values.choices if hasattr(values, "choices") else (values.low, values.high)


def _rounded(value: Any, values: Any) -> Any:
    """To a thousandth of the range or finer, which reads better in a gin file."""
    if not isinstance(value, float):
        return value
    size = min(values.high - values.low, value if values.log else math.inf)
    return min(max(round(value, 3 - math.floor(math.log10(size))), values.low), values.high)


def bindings(point: dict[str, Any]) -> list[str]:
    return [f"{key} = {value}" for key, value in point.items()]


def _at(share: float, values: Any) -> Any:
    """The value that far along a list or a range."""
    if isinstance(values, CategoricalDistribution):
        return values.choices[int(share * len(values.choices))]
    whole = isinstance(values, distributions.IntDistribution)
    low, high = values.low, values.high + whole
    value = low * (high / low) ** share if values.log else low + (high - low) * share
    return math.floor(value) if whole else value


def propose(trials: Trials, space: Space) -> Trial:
    """The first few cover the space, along a Sobol sequence. The Tree-structured Parzen Estimator
    chooses the rest.

    A repeat would train the same seed again, so a random point takes its place.
    """
    number, tried = len(trials.all), [trial.point for trial in trials.all]
    if number < _SPREAD_TRIALS:
        shares = qmc.Sobol(len(space), seed=0).random(_SPREAD_TRIALS)[number].tolist()
        drawn = {key: _at(share, space[key]) for key, share in zip(space, shares, strict=True)}
    else:
        sampler = optuna.samplers.TPESampler(n_startup_trials=_UNPRUNED_TRIALS, seed=number)
        drawn = _study(trials, space, sampler).ask(space).params
    at_random = optuna.create_study(sampler=optuna.samplers.RandomSampler(number))
    for _ in range(_DRAWS):
        point = {key: _rounded(value, space[key]) for key, value in drawn.items()}
        if point not in tried:
            break
        drawn = at_random.ask(space).params
    return Trial(number, point)


def is_hopeless(trial: Trial, trials: Trials, space: Space) -> bool:
    """Whether its early score is below the median of the finished trials' early scores."""
    pruner = optuna.pruners.MedianPruner(_UNPRUNED_TRIALS)
    return pruner.prune(_study(trials, space), _frozen(trial, trials, space))


def _study(
    trials: Trials, space: Space, sampler: optuna.samplers.BaseSampler | None = None
) -> optuna.Study:
    study = optuna.create_study(sampler=sampler, direction="maximize")
    study.add_trials(_frozen(trial, trials, space) for trial in trials.all)
    return study


def _frozen(trial: Trial, trials: Trials, space: Space) -> FrozenTrial:
    """A trial that diverged or could not be built counts as pruned, and so as bad."""
    states = {Stage.OPEN.value: TrialState.RUNNING, Stage.FINISHED.value: TrialState.COMPLETE}
    return optuna.trial.create_trial(
        state=states.get(trial.stage, TrialState.PRUNED),
        params=trial.point,
        distributions=space,
        value=trials.worth(trial.finals)[0] if trial.stage == Stage.FINISHED else None,
        intermediate_values={1: trials.worth([trial.early])[0]} if trial.early else {},
    )
