"""The values of each `--search`."""

import math
import re
from collections.abc import Sequence
from typing import Any

from optuna import distributions
from optuna.distributions import BaseDistribution, CategoricalDistribution

from runners.config.syntax import render
from runners.experiments.request import one_binding

Space = dict[str, BaseDistribution]
"""By gin key. The choices of a list are gin text."""

_ADVICE = "Write A.b=log(1e-5,1e-2), A.b=range(1,5) or A.b=[1,2]."
_FUNCTION = re.compile(r"([^=]*=)\s*(log|range)\s*(\(.*)", re.DOTALL)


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


def corners(space: Space) -> list[dict[str, Any]]:
    """A few points, among which are all ends of the ranges and all values of the lists."""
    axes = {key: _extremes(values) for key, values in space.items()}
    count = max(map(len, axes.values()))
    return [{key: axis[min(i, len(axis) - 1)] for key, axis in axes.items()} for i in range(count)]


def _extremes(values: Any) -> Sequence[Any]:
    return values.choices if hasattr(values, "choices") else (values.low, values.high)


def rounded(value: Any, values: Any) -> Any:
    """To a thousandth of the range or finer, which reads better in a gin file."""
    if not isinstance(value, float):
        return value
    size = min(values.high - values.low, value if values.log else math.inf)
    return min(max(round(value, 3 - math.floor(math.log10(size))), values.low), values.high)


def bindings(point: dict[str, Any]) -> list[str]:
    return [f"{key} = {value}" for key, value in point.items()]
