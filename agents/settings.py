"""Ranges for settings. The config loader checks a binding against its parameter's annotation."""

from typing import Annotated, TypeVar

from annotated_types import Ge, Gt, Interval

from replay.shares import Share

Count = Annotated[int, Ge(0)]
PositiveInt = Annotated[int, Ge(1)]
Fraction = Annotated[float, Interval(ge=0, le=1)]
Decay = Annotated[float, Interval(ge=0, lt=1)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Length = PositiveInt | Share
"""A number of steps or updates, or a share of the run's, such as '20%'."""

_T = TypeVar("_T")
Changeable = Annotated[_T, "changeable"]
"""A setting that no saved state depends on, so that `--accept_changes` may change it."""

MAX_ENVS = 100_000
NO_BOUND = 1e15
"""A space's bound beyond this, such as the largest float32, stands for none."""
