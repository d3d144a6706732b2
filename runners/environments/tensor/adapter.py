"""A tensor environment as a Gymnasium one, so that a user writes it once for both loops."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium
import numpy as np
import tensorflow as tf

from agents.errors import ConfigError
from runners.environments.tensor.base import TensorEnvironment
from runners.environments.tensor.traces import Traces


def as_gymnasium(cls: type[TensorEnvironment]) -> type["OneCopy"]:
    """A Gymnasium class with the name and the constructor of `cls`."""
    if not (isinstance(cls, type) and issubclass(cls, TensorEnvironment)):
        raise ConfigError(f"as_gymnasium takes a subclass of TensorEnvironment, not {cls!r:.60}.")
    members = {"_make": cls, "__signature__": inspect.signature(cls), "__module__": __name__}
    return type(cls.__name__, (OneCopy,), members)


class OneCopy(gymnasium.Env):
    """Plays one copy of `tensors`, with draws from `np_random`."""

    forkable = False  # TensorFlow hangs in a forked worker
    _make: ClassVar[Callable[..., TensorEnvironment]]

    def __init__(self, *arguments: Any, render_mode: str | None = None, **options: Any) -> None:
        self.render_mode = render_mode
        self.tensors = type(self)._make(*arguments, **options)
        self._attributes = dict(vars(self.tensors))
        self.traces = Traces(self.tensors, copies=1)
        self.traces.require_pure()
        self.require_unchanged()
        self.observation_space = self.tensors.observation_space
        self.action_space = self.tensors.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.require_unchanged()
        observations, *self._state = self.traces.reset([self._draw()])
        return observations[0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        inputs = [np.array([action], np.int32), self._draw(), *self._state]
        rewards, terminated, observations, *self._state = self.traces.step(inputs)
        return observations[0], float(rewards[0]), bool(terminated[0]), False, {}

    @property
    def state(self) -> Any:
        """The copy's own, as arrays without the first axis. It is for a subclass's `render`."""
        return tf.nest.pack_sequence_as(self.traces.structure, [part[0] for part in self._state])

    def require_unchanged(self) -> None:
        for name, value in vars(self.tensors).items():
            if name not in self._attributes or value is not self._attributes[name]:
                raise ConfigError(
                    f"{type(self).__name__}.{name} was set after the constructor, and a traced"
                    " environment would not see that. Keep what changes in the state, and pass a"
                    " setting to the constructor."
                )

    def _draw(self) -> np.ndarray:
        return self.np_random.random((1, self.tensors.draws), np.float32)
