"""The parts of an observation, each checked against its own space."""

from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

Path = tuple[Any, ...]
"""The keys that lead to a part. An observation that is no `Dict` or `Tuple` has the empty one."""
ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Misfit(ValueError):
    """A value that its space does not describe. The text fits after 'The game gave'."""

    def __init__(self, given: str, space: spaces.Space, path: Path) -> None:
        place = f" at {name(path)}" if path else ""
        super().__init__(f"{given}{place}, where observation_space says {space!s:.200}")


def name(path: Path) -> str:
    return "".join(f"[{key!r}]" for key in path)


def leaves(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each part with its space, in the order in which Gymnasium flattens them."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, (*path, key))
    else:
        yield path, space


def checked(space: spaces.Space, value: Any, path: Path = ()) -> Any:
    """A copy of `value` in the space's own types. Raises `Misfit` if that would change its sense.

    The bounds of a `Box` are not checked: many games exceed theirs, and nothing is misread.
    """
    try:
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            return _choices(space, value, path)
        if isinstance(space, ARRAYS):
            return array(space, value, space.dtype, path)
        if isinstance(space, spaces.Dict):
            return {key: checked(part, value[key], (*path, key)) for key, part in space.items()}
        if isinstance(space, spaces.Tuple):
            pairs = enumerate(zip(space, value, strict=True))
            return tuple(checked(part, item, (*path, i)) for i, (part, item) in pairs)
        if isinstance(space, spaces.OneOf):
            index = _choices(spaces.Discrete(len(space)), value[0], (*path, 0))
            return index, checked(space[index], value[1], (*path, 1))
        spaces.flatten(space, value)
        return value
    except Misfit:
        raise
    except (LookupError, TypeError, ValueError, OverflowError):
        raise Misfit(f"the observation {value!r:.80}", space, path) from None


def array(space: Any, value: Any, dtype: Any, path: Path = ()) -> np.ndarray:
    """A copy in `dtype`, with the space's shape."""
    try:
        given = np.asarray(value)
        result = given.astype(dtype, order="C")
    except (TypeError, ValueError, OverflowError):
        raise Misfit(f"the observation {value!r:.80}", space, path) from None
    if result.shape != space.shape:
        if not (result.size == 1 == np.prod(space.shape) and (path or not space.shape)):
            raise Misfit(f"an observation of shape {result.shape}", space, path)
        given, result = given.reshape(space.shape), result.reshape(space.shape)
    if result.dtype != given.dtype and result.dtype.kind != "f" and result.size:
        lost = np.abs(result - given.astype(float)).max()
        # A picture from 0 to 255 may lose its fractions. One from 0 to 1 would be black.
        picture = result.dtype == np.uint8 and result.ndim > 1
        if lost and not (picture and lost < 1 and result.max() > 1):
            values = f"values from {given.min():g} to {given.max():g}, not as {result.dtype}"
            raise Misfit(values, space, path)
    return result


def _choices(space: Any, value: Any, path: Path) -> Any:
    if isinstance(space, spaces.Discrete):
        if not isinstance(value, int | np.integer):
            value = array(space, value, np.int64, path)
        value = int(value)
        inside = 0 <= value - int(space.start) < space.n
    else:
        value = array(space, value, np.int64, path)
        inside = ((value >= space.start) & (value - space.start < space.nvec)).all()
    if not inside:
        raise Misfit(f"the observation {value}", space, path)
    return value


def rows(space: spaces.Space, value: Any) -> list[Any] | None:
    """The observations in a list, or in a vector environment's batch. None for a single one."""
    if isinstance(value, list) and not isinstance(space, ARRAYS):
        return value
    counts = set()
    try:
        for path, part in leaves(space):
            shape = np.shape(reduce(getitem, path, value))
            counts.add(shape[0] if shape and shape[1:] == (part.shape or ()) else None)
    except (LookupError, TypeError, ValueError):
        return None  # `checked` says what is wrong with it
    if len(counts) > 1 or None in counts or isinstance(space, spaces.OneOf):
        return None
    return list(iterate(batch_space(space, counts.pop() or 1), value))
