"""Atari with the preprocessing of Machado et al. (2018), as Dopamine has it."""

from collections import deque
from functools import partial
from typing import Annotated, Any

import ale_py
import cv2
import gin
import gymnasium
import numpy as np
from annotated_types import Interval
from gymnasium.envs.registration import EnvSpec

from agents.errors import ConfigError
from agents.settings import Count, PositiveInt
from runners.environments.games import atari_title, require_rom

_Switch = Annotated[int, Interval(ge=0, le=255)]


class AtariEnvironment(gymnasium.Env):
    """Repeats each action, and gives stacks of small grey frames, oldest first.

    With `terminal_on_life_loss`, a lost life clears the stack and sets `info['life_lost']`. The
    episode goes on.
    """

    def __init__(
        self,
        game: ale_py.AtariEnv,
        frame_skip: int,
        screen_size: int,
        stack_size: int,
        terminal_on_life_loss: bool,
        max_noops: int = 0,
    ) -> None:
        self._game = game
        self.ale = game.ale
        self.stack_size = stack_size
        self.action_space = game.action_space
        self._shape = (screen_size, screen_size, stack_size)
        self.observation_space = gymnasium.spaces.Box(0, 255, self._shape, np.uint8)
        self.render_mode = game.render_mode
        self.metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 60 / frame_skip}
        self._actions = [ale_py.Action.__members__[name] for name in game.get_action_meanings()]
        self._max_noops = max_noops
        self._frame_skip = frame_skip
        self._terminal_on_life_loss = terminal_on_life_loss
        self._last, self._before_last = np.zeros((2, *self.ale.getScreenDims()), np.uint8)
        self._frames: deque[np.ndarray] = deque(maxlen=stack_size)
        self._lives = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._game.reset(seed=seed)
        for _ in range(self._max_noops and self._game.np_random.integers(1, self._max_noops + 1)):
            self.ale.act(ale_py.Action.NOOP)
            if self.ale.game_over(with_truncation=False):
                self._game.reset()
        self._lives = self.ale.lives()
        self.ale.getScreenGrayscale(self._last)
        self._before_last.fill(0)
        return self._observe(clear=True), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        ale, reward, over, life_lost = self.ale, 0.0, False, False
        for frames_left in reversed(range(self._frame_skip)):
            reward += ale.act(self._actions[action])
            over = ale.game_over(with_truncation=False)
            if self._terminal_on_life_loss:
                life_lost, self._lives = ale.lives() < self._lives, ale.lives()
            if over or life_lost:
                break
            if frames_left < 2:
                ale.getScreenGrayscale(self._before_last if frames_left else self._last)
        life_lost = life_lost and not over
        return self._observe(clear=life_lost), reward, over, False, {"life_lost": life_lost}

    def render(self) -> Any:
        return self._game.render()

    def _observe(self, clear: bool) -> np.ndarray:
        if self._frame_skip > 1:  # the console draws some objects on every other frame
            np.maximum(self._last, self._before_last, out=self._last)
        frame = cv2.resize(self._last, self._shape[:2], interpolation=cv2.INTER_AREA)
        if clear:
            self._frames.extend([np.zeros_like(frame)] * self.stack_size)
        self._frames.append(frame)
        return cv2.merge(list(self._frames)).reshape(self._shape)


@gin.configurable(denylist=["render_mode"])
def create_atari_environment(
    game_name: str = "Pong",
    sticky_actions: bool = True,
    frame_skip: PositiveInt = 4,
    screen_size: PositiveInt = 84,
    stack_size: PositiveInt = 4,
    terminal_on_life_loss: bool = False,
    render_mode: Any = None,
    max_noops: Count = 0,
    mode: _Switch | None = None,
    difficulty: _Switch | None = None,
    full_action_space: bool = False,
) -> gymnasium.Env:
    """An Atari game, with no fire on reset.

    Args:
      game_name: any spelling of the game. The spelling does not change the preprocessing.
      sticky_actions: whether each frame repeats the last action with probability 0.25.
      frame_skip: frames for each action.
      screen_size: the side of a resized frame.
      stack_size: frames in an observation.
      terminal_on_life_loss: whether a lost life ends the bootstrap and clears the stack.
      max_noops: an episode starts with 1 to this many frames of no action (Mnih et al., 2015).
      mode: the cartridge's variation of the game. None is its default.
      difficulty: the console's difficulty switches. None is their default.
      full_action_space: whether all 18 actions are offered, and not only those that the game uses.
    """
    options = dict(locals())  # the arguments, for a dataset to say what it was recorded in
    options["game_name"] = title = atari_title(game_name)
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    make = partial(
        ale_py.AtariEnv,
        require_rom(game_name),
        obs_type="ram",  # the cheapest; frames are read from the emulator directly
        frameskip=1,
        repeat_action_probability=0.25 if sticky_actions else 0.0,
        full_action_space=full_action_space,
    )
    try:
        game = make(mode=mode, difficulty=difficulty, render_mode=render_mode)
    except RuntimeError:
        ale = make().ale
        offers = {"mode": ale.getAvailableModes(), "difficulty": ale.getAvailableDifficulties()}
        for name, value in (("mode", mode), ("difficulty", difficulty)):
            if value is not None and value not in offers[name]:
                raise ConfigError(
                    f"create_atari_environment.{name} is {value}, but {game_name} has only"
                    f" {', '.join(map(str, offers[name]))}."
                ) from None
        raise
    env = AtariEnvironment(
        game, frame_skip, screen_size, stack_size, terminal_on_life_loss, max_noops
    )
    env.spec = EnvSpec(title, f"{__name__}:create_atari_environment", kwargs=options)
    return env
