"""MinAtar (Young and Tian, 2019), from the `minatar` extra, made fit to resume and to record."""

from typing import Any

import gymnasium
import numpy as np

PREFIX = "MinAtar/"
_GAMES = ("asterix", "breakout", "freeway", "seaquest", "space_invaders")
_CELL_PIXELS = 32


def _id(game: str, version: int) -> str:
    return f"{PREFIX}{game.title().replace('_', '')}-v{version}"


SUITE = tuple(_id(game, 1) for game in _GAMES)
"""The five games, each with only the actions that it needs. The -v0 ids have all six."""


def register() -> None:
    """Leaves alone any id that a user's module has registered, since its runs depend on that."""
    for game in _GAMES:
        for version in (0, 1):
            if (name := _id(game, version)) not in gymnasium.registry:
                options = {"game": game, "use_minimal_action_set": bool(version)}
                gymnasium.register(name, f"{__name__}:MinAtar", kwargs=options)


class MinAtar(gymnasium.Env):
    """Takes the options of the package's own environment, such as `sticky_action_prob`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        try:
            from minatar.gym import BaseEnv
        except ModuleNotFoundError:
            raise gymnasium.error.DependencyNotInstalled(
                "MinAtar is not installed. In Gimlet's folder, run: pip install '.[minatar]'"
            ) from None
        self.render_mode = render_mode
        self._env = BaseEnv(render_mode=render_mode, **options)
        self.action_space = self._env.action_space
        self.observation_space = gymnasium.spaces.Box(
            0, 1, self._env.observation_space.shape, np.uint8
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._env.game.last_action = 0  # or the last episode's action could stick in this one
        board, info = self._env.reset(seed=seed)
        return board.view(np.uint8), info

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        board, reward, terminated, truncated, info = self._env.step(action)
        return board.view(np.uint8), float(reward), bool(terminated), truncated, info

    def render(self) -> Any:
        colours = np.rint(255 * self._env.render()).astype(np.uint8)
        return colours.repeat(_CELL_PIXELS, axis=0).repeat(_CELL_PIXELS, axis=1)
