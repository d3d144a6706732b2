"""What is called after each iteration, once the run has been saved."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from runners.run.trackers import Tracker
from runners.storage.folder import RunFolder
from runners.system import global_generators

Callback = Callable[[dict[str, float], Any], Any]
"""Takes an iteration's row and the agent. If it returns True, the run stops."""


class Callbacks:
    """`bound` are those of `Runner.callbacks`, and `given` those of the caller."""

    def __init__(
        self, folder: RunFolder, bound: Sequence[Callback], given: Sequence[Callback]
    ) -> None:
        self._folder, self._bound, self._given = folder, bound, given
        self._trackers = [each for each in (*bound, *given) if isinstance(each, Tracker)]
        for tracker in self._trackers:
            tracker.require_library()
            tracker.follow(folder)

    def stop(self, row: dict[str, Any], agent: Any) -> bool:
        """Calls each, and says whether any wants the run to stop."""
        numbers = {name: math.nan if value is None else value for name, value in row.items()}
        with global_generators.kept():
            bound, given = (
                [bool(callback(dict(numbers), agent)) for callback in callbacks]
                for callbacks in (self._bound, self._given)
            )
        if any(bound):  # so that a sweep takes the run for done
            record = self._folder.require_record()
            self._folder.write_record(record | {"stopped_after": row["iteration"] + 1})
        return any(bound + given)

    def close(self, finished: bool) -> None:
        """A finished run also sends what its trackers have missed."""
        for tracker in self._trackers:
            if finished:
                tracker()
            tracker.close(finished)
