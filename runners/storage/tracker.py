"""An agent's state for a checkpoint: all of it for a resume, and what its policy may read."""

import contextlib
import copy
import zlib
from typing import Any

import numpy as np

from agents.errors import ConfigError
from agents.graph.metrics import Metrics
from agents.graph.origins import Place, places_named_by, users_classes
from agents.graph.tracer import Tracer
from agents.optimizers import Optimizer
from replay import ReplayBuffer
from replay.drawing import DrawAhead
from runners.storage import migrate
from runners.storage.state import Capture, Restore

_ONLY_FOR_LEARNING = (ReplayBuffer, DrawAhead, Optimizer, Metrics, Tracer)
_MISSING = object()


class Tracker:
    """Captures an object's state, and knows which of its small values never moved.

    Those are copies of settings, or derived from them. When a run resumes with a changed
    setting, they keep the values that the constructors just gave them.
    """

    def __init__(self, value: Any, name: str) -> None:
        self._value = value
        self._name = name
        self.is_users = bool(users_classes(value))
        self._initial = Capture()
        self._initial.walk(value, name)  # this also finds an unsaveable attribute at start-up
        self._places = _places_outside(value)
        self._outside_at_first = {label: _checksum(tree) for label, tree in self._outside().items()}

    def capture(self) -> dict[str, Any]:
        """Refuses state that `restore` could not put back into a newly constructed object."""
        walker = Capture()
        saved = self._captured(walker)
        for path, need in walker.needs.items():
            had = self._initial.needs.get(path)
            if had != need and (had or need[0] != "a variable of shape"):
                was = " ".join(map(str, had)) if had else "not there"
                raise ConfigError(
                    f"This run could not resume: {path} is {' '.join(map(str, need))} now, and was"
                    f" {was} after the constructors. Create it there, and build it there too, as"
                    " with optimizer.build(variables)."
                )
        return saved

    def restore(self, saved: dict[str, Any], settings_changed: bool) -> tuple[list[str], list[str]]:
        """Returns the saved attributes that the object lacked, and its own that were not saved."""
        if "outside" not in saved:
            saved = migrate.agent_state(saved, self.capture(), self._value)
        walker = Restore(set(saved["unmoved"] if settings_changed else ()))
        walker.walk(self._value, saved["tree"], self._name)
        for label in saved["outside"].keys() & self._places.keys():
            place = self._places[label]
            place.set(Restore(()).walk(place.get(), saved["outside"][label], label))
        if isinstance(tracer := getattr(self._value, "_tracer", None), Tracer):
            tracer.freezer.accept_restored()
        return walker.homeless, walker.unsaved

    def capture_policy(self) -> dict[str, Any] | None:
        """A copy of all that a user's hooks may act on. Gimlet's own need only their weights."""
        return self.copy_without(*_ONLY_FOR_LEARNING) if self.is_users else None

    def copy_without(self, *classes: type) -> dict[str, Any]:
        """The state of all but their instances, which later changes do not reach."""
        return copy.deepcopy(self._captured(Capture(without=classes)))

    def restore_policy(self, saved: dict[str, Any] | None) -> None:
        """A setting that was given for playing, such as an epsilon, stays as it is."""
        if saved is not None:
            self.restore(saved, settings_changed=True)

    def _captured(self, walker: Capture) -> dict[str, Any]:
        tree = walker.walk(self._value, self._name)
        small, initial = walker.small.items(), self._initial.small
        outside = self._outside().items()
        return {
            "tree": tree,
            "unmoved": [path for path, value in small if initial.get(path, _MISSING) == value],
            "outside": {n: t for n, t in outside if _checksum(t) != self._outside_at_first.get(n)},
        }

    def _outside(self) -> dict[str, Any]:
        trees = {}
        for label, place in self._places.items():
            with contextlib.suppress(ConfigError):  # such as a file that the user logs to
                trees[label] = Capture(without=(type(self._value),)).walk(place.get(), label)
        return trees


def _places_outside(agent: Any) -> dict[str, Place]:
    """Where a user's classes can keep state besides the agent: on themselves, and in globals."""
    classes = users_classes(agent)
    places = list(places_named_by(member for cls in classes for member in vars(cls).values()))
    for cls in classes:
        names = (name for name in vars(cls) if not name.startswith(("__", "_abc_")))
        places += [Place(f"{cls.__name__}.{name}", cls, name) for name in names]
    return {place.label: place for place in places if not hasattr(place.get(), "__get__")}


def _checksum(tree: Any) -> Any:
    if isinstance(tree, dict | list):
        return [_checksum(item) for item in (tree.values() if isinstance(tree, dict) else tree)]
    return zlib.crc32(tree.tobytes()) if isinstance(tree, np.ndarray) else repr(tree)
