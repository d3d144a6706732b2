"""The values of a variant's own that are stored with each transition."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from replay.n_step import NEXT


class ReplayError(ValueError):
    """A variant asks of the replay what it cannot do."""


class Extras:
    """Their names, shapes and dtypes, as fields of a record."""

    def __init__(self) -> None:
        self.dtypes: dict[str, np.dtype] = {}
        self.ahead: list[bool] = []
        """For each, whether it goes with the observation to bootstrap from."""

    def declare(self, name: str, dtype: np.dtype, with_next: bool) -> None:
        if name in self.dtypes or name.startswith(NEXT) or dtype.base.kind not in "biuf":
            raise ReplayError(
                f"The replay cannot store the extra {name!r}, of {dtype.base}. Give it a name that"
                f" is new and does not start with {NEXT!r}, and a dtype of numbers or bool."
            )
        self.dtypes |= dict.fromkeys([name, *[NEXT + name] * with_next], dtype)
        self.ahead = [each.startswith(NEXT) for each in self.dtypes]

    @property
    def fields(self) -> list[tuple[str, np.dtype]]:
        return [(_field(name), dtype) for name, dtype in self.dtypes.items()]

    def of_step(self, given: Mapping[str, Any]) -> list[np.ndarray]:
        """Copies of one step's values, in the order of `fields`."""
        if odd := sorted(given.keys() ^ self.dtypes.keys()):
            raise ReplayError(
                f"A transition has the extra {odd[0]!r}, which the replay does not know. Call"
                " self.replay.add_extra in the constructor."
                if odd[0] in given
                else f"A transition lacks its extra {odd[0]!r}. Set it in turn.extras or"
                " transitions.extras. An override of act or observe must call super()."
            )
        values = [np.array(given[name], dtype.base) for name, dtype in self.dtypes.items()]
        for value, (name, dtype) in zip(values, self.dtypes.items(), strict=True):
            if value.shape != dtype.shape:
                raise ReplayError(
                    f"The extra {name!r} has shape {value.shape} for one transition, but add_extra"
                    f" said {dtype.shape}. Make the two agree."
                )
        return values

    def of_records(self, records: np.ndarray) -> dict[str, np.ndarray]:
        return {name: records[_field(name)].copy() for name in self.dtypes}


def _field(name: str) -> str:
    """No name of a user's can be one of the record's own."""
    return f"{name}:extra"
