"""Plays a policy's episodes one after another, into a window or a video if asked."""

import contextlib
import importlib.util
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from agents.errors import ConfigError, RunError
from agents.task import Actor, Stream, seed_sequence
from runners.environments.player import Episode, NonFiniteValue, Player
from runners.run.experiment import Experiment
from runners.run.loading import Run
from runners.storage.staging import staged
from runners.system import global_generators
from runners.system.messages import note, say

_QUIET_SECONDS = 10
_MARK = "Played by gimlet evaluate"
"""A video's comment. Only a file that has it is replaced."""
_INSTALL = "Install Gimlet's video extra: pip install '.[video]' in its clone."


def check_outputs(video: Path | None, window: bool) -> None:
    """Refuses an output that could not work, before the policy is loaded."""
    if video is not None and video.suffix.lower() not in (".mp4", ".gif"):
        raise ConfigError(f"--video={video} must end in .mp4 or .gif.")
    if video is not None and video.is_dir():
        raise ConfigError(f"--video={video} is a folder. Name a file.")
    if video is not None and video.exists() and _MARK.encode() not in video.read_bytes():
        raise ConfigError(f"--video={video} exists, and is no video of Gimlet's. Name a new file.")
    needed = [] if video is None else ["imageio", "imageio_ffmpeg"]
    if window:
        needed.append("pygame")
    for module in needed:
        if importlib.util.find_spec(module) is None:
            raise ConfigError(f"Rendering needs {module}. {_INSTALL}")
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    if window and sys.platform == "linux" and not any(map(os.environ.get, screens)):
        raise ConfigError("--render needs a screen, and there is none. Use --video=out.mp4.")


@contextlib.contextmanager
def _video(path: Path, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    import imageio.v2 as imageio

    options: dict[str, Any] = {"fps": fps, "macro_block_size": 2, "ffmpeg_log_level": "error"}
    options["output_params"] = ["-metadata", f"comment={_MARK}"]
    if path.suffix.lower() == ".gif":
        options = {"duration": max(1000 / fps, 20), "loop": 0, "comment": _MARK}
    with staged(path, f"--video={path}") as new, imageio.get_writer(new, **options) as writer:
        yield writer.append_data  # type: ignore[attr-defined]


@contextlib.contextmanager
def _window(title: str, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    import pygame

    pygame.display.init()
    clock = pygame.time.Clock()

    def show(frame: np.ndarray) -> None:
        image = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        image = pygame.transform.scale_by(image, max(1, 640 // max(image.get_size())))
        screen = pygame.display.get_surface() or pygame.display.set_mode(image.get_size())
        pygame.display.set_caption(title)
        screen.blit(image, (0, 0))
        pygame.display.flip()
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            raise KeyboardInterrupt
        clock.tick(fps)

    yield show
    pygame.display.quit()


def play(
    experiment: Experiment, episodes: int, seed: int, video: Path | None, window: bool
) -> Iterator[Episode]:
    """Yields each episode as it ends. They are the same with and without an output."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if not window:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    make = partial(experiment.make_environment, "rgb_array" if video or window else None)
    if video or window:
        with contextlib.closing(experiment.make_environment()) as env:
            if "rgb_array" not in env.metadata.get("render_modes", ()):
                raise ConfigError(
                    f"{experiment.task.name} has no 'rgb_array' render mode. Leave out --video and"
                    " --render."
                )
    limit = experiment.runner.max_steps_per_episode
    player = Player(make, (seed, Stream.PLAYBACK), 0, limit, experiment.learned, frozen=True)
    rng = np.random.default_rng(seed_sequence(seed, Stream.PLAYBACK))
    policy = Actor.of(experiment.agent.policy(rng))
    fps = player.env.metadata.get("render_fps") or 30
    with contextlib.ExitStack() as stack:
        stack.callback(player.env.close)
        outputs = [stack.enter_context(_video(video, fps))] if video else []
        outputs += [stack.enter_context(_window(experiment.task.name, fps))] if window else []
        player.reset()
        steps, shown = 0, time.monotonic()
        while episodes:
            if outputs:
                frame = _render(player.env)
                for output in outputs:
                    output(frame)
            *_, ended = player.step(policy.act(player.observe())[0].tolist())
            steps += 1
            if ended is not None:
                episodes, steps, shown = episodes - 1, 0, time.monotonic()
                yield ended
            elif time.monotonic() - shown > _QUIET_SECONDS:
                note(f"This episode is at step {steps:,} of at most {limit:,}.")
                shown = time.monotonic()


def _render(env: gymnasium.Env) -> np.ndarray:
    try:
        return np.asarray(env.render())
    except gymnasium.error.DependencyNotInstalled:
        raise ConfigError(f"Rendering this game needs pygame. {_INSTALL}") from None


def evaluate(
    base_dir: Path,
    best: bool,
    episodes: int,
    seed: int | None,
    video: Path | None,
    render: bool,
    trust_code: bool = False,
) -> None:
    """Prints the return of each episode, and their mean."""
    run = Run(base_dir, best, owns_process=True, trust_code=trust_code)
    check_outputs(video, render)
    seed = run.experiment.runner.seed if seed is None else seed
    global_generators.seed(seed)
    returns = []
    try:
        for episode in play(run.experiment, episodes, seed, video, render):
            returns.append(episode.total_reward)
            say(f"episode {len(returns)}: return {returns[-1]:.2f}, {episode.length} steps")
    except NonFiniteValue as error:
        raise RunError(f"{error} is NaN or infinite in episode {len(returns) + 1}.") from None
    say(mean_return(returns))


def mean_return(returns: list[float]) -> str:
    return f"mean return: {np.mean(returns):.2f} ± {np.std(returns):.2f} ({len(returns)} episodes)"
