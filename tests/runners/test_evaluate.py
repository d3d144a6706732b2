import re

import imageio.v2 as imageio
import numpy as np
import pytest
from PIL import Image, ImageSequence

import runners
from runners.run import playback
from runners.run.loop import TrainingLoop
from runners.storage.folder import RunFolder
from tests.processes import Command
from tests.support import TINY_DQN, assert_refused, build, slow_but_for, snapshot, train_well


def train_here(folder, *args):
    """Trains in this process, so that the live agent is at hand. Yields it after each iteration."""
    experiment = build(*args)
    RunFolder(folder).write_record({"id": "test"})
    RunFolder(folder).write_config(experiment.config_text)
    loop = TrainingLoop(experiment, RunFolder(folder))
    loop.start()
    for iterations in range(1, experiment.runner.num_iterations + 1):
        experiment.runner.num_iterations = iterations
        loop.run()
        yield experiment.agent
    loop.close()


@pytest.mark.slow
def test_a_loaded_policy_with_its_scaler_acts_like_the_saved_one(tmp_path):
    bindings = (
        "Runner.num_iterations = 5",
        "Runner.training_steps = 100",
        "Runner.evaluation_episodes = 1",
    )
    observations = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)
    agents = train_here(
        tmp_path, "pendulum.gin", *bindings, "ContinuousAgent.min_replay_history = 50"
    )
    actions = [agent.policy(agent.rng)(observations) for agent in agents]
    latest, best = runners.load(tmp_path), runners.load(tmp_path, best=True)
    assert latest.agent._scaler.mean.numpy().any()
    assert np.array_equal(latest.policy(observations), actions[-1])
    assert latest.policy(observations[0]) == pytest.approx(actions[-1][0], abs=1e-5)
    winner = latest.iterations["eval_return"].argmax()
    assert winner != 4 and np.array_equal(best.policy(observations), actions[winner])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train_well("cartpole.gin", folder, *TINY_DQN)
    return folder


def evaluate(run, *flags, **options):
    return Command("evaluate", [f"--base_dir={run}", *flags], **options).wait()


def test_evaluate_prints_each_episode_and_the_mean_and_changes_nothing(run):
    before = snapshot(run)
    result = evaluate(run, "--episodes=3", "--best", "--seed=4")
    *lines, last = result.stdout.splitlines()
    returns = [
        float(re.fullmatch(r"episode \d: return (\S+), \d+ steps", line)[1]) for line in lines
    ]
    assert last == f"mean return: {np.mean(returns):.2f} ± {np.std(returns):.2f} (3 episodes)"
    assert (result.status, result.stderr, snapshot(run)) == (0, "", before)


@pytest.mark.parametrize("name", slow_but_for(["a b.mp4", "-é.gif"], "mp4"))
def test_a_video_has_a_frame_for_each_step(run, name, tmp_path):
    flags = ("--episodes=1", f"--video={name}", "--render")
    result = evaluate(run, *flags, cwd=tmp_path, env={"SDL_VIDEODRIVER": "dummy"})
    assert (result.status, result.stderr) == (0, "")
    steps = int(re.search(r"(\d+) steps", result.stdout)[1])
    if name.endswith("gif"):  # it merges equal frames, so count its time at 50 frames a second
        with Image.open(tmp_path / name) as gif:
            assert (
                sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) == 20 * steps
            )
    else:
        with imageio.get_reader(tmp_path / name) as video:
            assert [frame.shape for frame in video] == [(400, 600, 3)] * steps


def test_a_long_episode_gives_a_sign_of_life(run, monkeypatch, capsys):
    monkeypatch.setattr(playback, "_QUIET_SECONDS", -1)
    list(playback.play(runners.load(run).experiment, 1, 0, None, False))
    assert "This episode is at step 2 of at most 27,000" in capsys.readouterr().err


def test_mistakes_are_refused(run):
    assert_refused(evaluate(run, "--video=out.avi"), "must end in .mp4 or .gif")
    assert_refused(evaluate(run, "--episodes=0"), "1 or more")
    assert_refused(evaluate(run / "nowhere"), "There is no run in")
