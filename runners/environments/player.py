"""One environment that plays episode after episode, and can be brought back to any step.

Few environments can save themselves, and ALE's saved state is inexact. So the state here is a
seed, what had outlasted the episodes before it, and the actions taken since.
"""

import contextlib
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from agents.errors import ConfigError
from agents.task import Observations, seed_sequence
from runners.environments import conduct, lasting, parts, wrappers
from runners.environments.adapter import Adapter

RESEED_STEPS = 2000
"""An episode starts from a new seed once this many steps have passed since the last one.

That bounds what a resume replays. Seeding every episode would cost ALE 0.1 s each time.
"""


class NonFiniteValue(Exception):
    """The environment gave a NaN or an infinity. The argument says in what."""


class Episode(NamedTuple):
    """Its `total_reward` is the game's own, from before any reward wrapper.

    `info` has the values of `Runner.info_metrics`.
    """

    env_id: int
    total_reward: float
    length: int
    info: dict[str, float] = {}


class Player:
    """Steps an environment, and resets it as soon as an episode ends.

    Its wrappers start from the state `learned`. If `frozen`, those that can stop learning do.

    Attributes:
      learning: the state of the wrappers.
      info: what came with `observation`.
      step_info: what came with the last step. The two differ once that has ended an episode.
    """

    def __init__(
        self,
        make: Callable[[], gymnasium.Env],
        seed_path: tuple[int, ...],
        env_id: int,
        max_steps: int,
        learned: wrappers.State | None = None,
        frozen: bool = False,
        info_keys: Sequence[str] = (),
    ) -> None:
        self._make, self._frozen, self._info_keys = make, frozen, info_keys
        self._open()
        self.learning.write(learned or {})
        self._classes: lasting.ClassState | None = None
        self._adapter = Adapter.of(self.env)
        space = self._adapter.observation_space
        self._floats = 0 if space.dtype == np.uint8 else space.low.size
        self._seed_path = seed_path
        self._env_id = env_id
        self._max_steps = max_steps
        self._seeds_used = 0
        self._actions: list[Any] = []
        self._checksum = 0  # of everything that the environment has returned since its seed

    def reset(self, reseed: bool = True) -> np.ndarray:
        seed = None
        if reseed:
            sequence = seed_sequence(*self._seed_path, self._env_id, self._seeds_used)
            seed = int(sequence.generate_state(1)[0] >> 1)
            self._seeds_used += 1
            self._actions, self._checksum = [], 0
            self._learned_at_seed = self.learning.read(generators=True)
            self._game_at_seed = self._game.read(generators=True)
        self._total_reward, self._length = 0.0, 0
        try:
            result = self.env.reset(seed=seed)
        except (TypeError, ValueError) as error:
            raise conduct.explain("reset", error)  # noqa: B904
        conduct.check("reset", result)
        raw, self.info = result
        if self._meter is not None:
            self._meter.total = 0.0
        self.observation = self._take(raw, 0.0)
        return self.observation

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Episode | None]:
        """Returns the next observation, reward, terminated, truncated, and any ended episode."""
        try:
            result = self.env.step(self._adapter.action(action))
        except (TypeError, ValueError) as error:
            raise conduct.explain("step", error)  # noqa: B904
        if type(result) is not tuple or len(result) != 5 or type(result[4]) is not dict:
            conduct.check("step", result)
        raw, reward, over, truncated, info = result
        if type(reward) is not float:
            reward = conduct.one_number("reward", reward)
        if type(over) is not bool or type(truncated) is not bool:
            over, truncated = (
                flag is not None and bool(conduct.one_number(name, flag))
                for name, flag in (("flag terminated =", over), ("flag truncated =", truncated))
            )
        if not math.isfinite(reward):
            raise NonFiniteValue(f"The reward of environment {self._env_id}")
        self.observation = observation = self._take(raw, reward)
        self.info = self.step_info = info
        self._actions.append(action)
        self._total_reward += reward
        self._length += 1
        truncated = not over and (truncated or self._length >= self._max_steps)
        episode = None
        if over or truncated:
            total = self._total_reward if self._meter is None else self._meter.total
            noted = {key: conduct.info_number(info or {}, key) for key in self._info_keys}
            episode = Episode(self._env_id, total, self._length, noted)
            self.step_info = info = {  # the reset may reuse the dict and its arrays
                key: value.copy() if isinstance(value, np.ndarray | list) else value
                for key, value in (info or {}).items()
            }
            self.reset(reseed=len(self._actions) >= RESEED_STEPS)
            if self._classes is not None:
                self._refuse_class_state(self._classes)
        if info and info.get("life_lost"):
            over = True
        return observation, reward, over, truncated, episode

    @property
    def first(self) -> bool:
        """Whether `observation` begins an episode."""
        return not self._length

    def observe(self) -> Observations:
        """What a policy is shown, if this is its only environment."""
        first, infos = np.array([self.first]), [self.info or {}]
        return Observations(np.arange(1), self.observation[None], first=first, infos=infos)

    def get_state(self) -> dict[str, Any]:
        actions = np.array(self._actions, self._adapter.action_space.dtype)
        return {
            "seeds_used": self._seeds_used,
            "actions": actions,
            "checksum": self._checksum,
            "learned_at_seed": self._learned_at_seed,
            "game_at_seed": self._game_at_seed,
            "learned": self.learning.read(generators=True),
        }

    def replay(self, state: dict[str, Any]) -> bool:
        """Returns to `state`. If that proves inexact, starts a new episode and returns False."""
        if game := state.get("game_at_seed"):
            # Some of a game's attributes may make no sense without others, such as a simulator.
            with contextlib.suppress(Exception):
                if self._replays(state, game):
                    return True
            with contextlib.suppress(Exception):
                self.env.close()
            self._open()
        if self._replays(state, {}):
            return True
        self._seeds_used = state["seeds_used"]
        self.learning.write(state.get("learned", {}))
        self.reset()
        return False

    def require_saveable(self) -> None:
        """Refuses lasting state that no checkpoint could hold, now or as the first episode ends."""
        lasting.refuse_iterators(self.env)
        self._classes = lasting.ClassState(self.env)

    def _refuse_class_state(self, classes: lasting.ClassState) -> None:
        """A cache or a log changes too, so only one that spoils a replay counts."""
        self._classes = None
        if not (changed := classes.changed()):
            return
        now = lasting.ClassState(self.env)
        twin = Player(self._make, self._seed_path, self._env_id, self._max_steps)
        with contextlib.closing(twin.env):
            exact = twin._replays(self.get_state(), self._game_at_seed)
        now.put_back()
        if not exact:
            raise ConfigError(
                f"{changed[0]} belongs to the class, so training and evaluation share it, and a"
                " checkpoint cannot save it. Create it in the constructor."
            )

    def _open(self) -> None:
        self.env = self._make()
        if self._frozen:
            wrappers.freeze(self.env)
        self.learning, self._game = lasting.Learning(self.env), lasting.GameState(self.env)
        self._meter = wrappers.meter(self.env)

    def _replays(self, state: dict[str, Any], game: wrappers.State) -> bool:
        self._seeds_used = state["seeds_used"] - 1
        self.learning.forget()
        self.learning.write(state.get("learned_at_seed", {}))
        self._game.write(game)
        self.reset()
        for action in state["actions"].tolist():
            self.step(action)
        return self._checksum == state["checksum"]

    def _take(self, raw: Any, reward: float) -> np.ndarray:
        try:
            observation = self._adapter.observation(raw)
        except parts.Misfit as misfit:
            raise ConfigError(f"The game gave {misfit}. Make the two agree.") from None
        if self._floats > 64:
            finite = np.isfinite(observation).all()
        else:  # Python is quicker here, and its float64 sum of float32 cannot overflow
            finite = not self._floats or math.isfinite(sum(observation.ravel().tolist()))
        if not finite:
            raise NonFiniteValue(f"The observation of environment {self._env_id}")
        self._checksum = zlib.crc32(observation.data, zlib.crc32(b"%a" % reward, self._checksum))
        return observation
