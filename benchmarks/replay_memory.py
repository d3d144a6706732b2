"""Fills a replay with Atari frames through the real runner, then stops it and resumes it.

Reports the memory that the replay took, the checkpoint on disk, and how long SIGTERM and the
resume took. The agent plays at random and does not learn.
"""

import argparse
import signal
import tempfile
import time
from pathlib import Path

import psutil
from processes import Command, iterations, train_flags


def wait_for(command: Command, text: str) -> None:
    while text not in command.output():
        if not command.process.is_alive():
            raise RuntimeError(command.output("stderr"))
        time.sleep(0.05)


def measure(game: str, steps: int, frame_skip: int, folder: Path) -> str:
    bindings = (
        f"Runner.training_steps = {steps // 10}", "Runner.num_iterations = 20",
        "Runner.evaluation_steps = 0", "Runner.num_envs = 4", "Runner.workers = None",
        f"ReplayBuffer.replay_capacity = {steps}", "DQNAgent.min_replay_history = 1e9",
        f"create_atari_environment.frame_skip = {frame_skip}",
    )  # fmt: skip
    flags = [*train_flags(["gin_configs/base.gin"], folder, *bindings), f"--game={game}"]
    command = Command("train", flags)
    process = psutil.Process(command.process.pid)
    resident = []
    for iteration in (1, 10):
        wait_for(command, f"iteration {iteration}/20 done")
        time.sleep(2)  # past the checkpoint
        resident.append(process.memory_info().rss)
    start = time.monotonic()
    command.signal(signal.SIGTERM)
    command.wait()
    stop_seconds = time.monotonic() - start
    # `seconds` includes the checkpoint that ended the iteration before, and the speed does not.
    last = iterations(folder)[9]
    save_seconds = float(last["seconds"]) - steps // 10 / float(last["steps_per_second"])
    disk = sum(file.stat().st_size for file in folder.glob("checkpoints/**/*.*"))
    start, command = time.monotonic(), Command("train", flags)
    wait_for(command, "resuming")
    resume_seconds = time.monotonic() - start
    command.signal(signal.SIGKILL)
    command.wait()
    each = (resident[1] - resident[0]) / (0.9 * steps)
    return (
        f"| {game} | {steps:,} | {each:,.0f} | {resident[1] / 1e9:.2f} GB | {disk / 1e9:.2f} GB |"
        f" {save_seconds:.1f} s | {stop_seconds:.1f} s | {resume_seconds:.1f} s |"
    )


def frame_bytes(game: str, steps: int) -> str:
    """Without the runner: the bytes for a transition, from the frames alone."""
    import numpy as np

    from replay import ReplayBuffer
    from runners.environments import create_atari_environment
    from runners.environments.player import Player

    player, rng = (
        Player(lambda: create_atari_environment(game), (0,), 0, 27_000),
        np.random.default_rng(0),
    )
    observation = player.reset()
    replay = ReplayBuffer(observation.shape, np.uint8, rng, stack_size=4)
    for action in rng.integers(player.env.action_space.n, size=steps).tolist():  # type: ignore[attr-defined]
        observation = player.observation
        next_observation, reward, terminated, truncated, _ = player.step(action)
        replay.add(0, observation, action, reward, next_observation, terminated, truncated)
    start = time.process_time()
    for _ in range(200):
        replay.sample()
    milliseconds = (time.process_time() - start) * 5
    return f"| {game} | {replay.nbytes / steps:,.0f} | {milliseconds:.1f} ms |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", default="Pong,Breakout,Boxing,MsPacman,Zaxxon")
    parser.add_argument("--sample_steps", type=int, default=16_384, help="for each of the games")
    parser.add_argument("--full_steps", type=int, default=1_000_000, help="for Pong; 0 skips it")
    parser.add_argument("--frame_skip", type=int, default=4, help="for Pong; 1 fills it sooner")
    flags = parser.parse_args()
    if flags.sample_steps:
        print("| Game | Bytes a transition | Drawing a batch of 32 |\n|---|---|---|")
        for game in flags.games.split(","):
            print(frame_bytes(game, flags.sample_steps), flush=True)
    if flags.full_steps:
        columns = (
            "Game", "Replay", "Resident bytes a transition", "Process", "Disk",
            "A checkpoint of a tenth", "SIGTERM", "Resume",
        )  # fmt: skip
        print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        with tempfile.TemporaryDirectory() as folder:
            print(measure("Pong", flags.full_steps, flags.frame_skip, Path(folder)))


if __name__ == "__main__":
    main()
