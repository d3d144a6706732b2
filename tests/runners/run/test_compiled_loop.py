import contextlib

import numpy as np
import pytest

import runners
from agents import ConfigError
from agents.compiled.choice import for_training
from replay import ReplayError
from runners.run import loops
from runners.storage.folder import RunFolder
from tests.processes import Command, outcome
from tests.support import (
    TINY_DQN,
    assert_refused,
    build,
    events,
    slow_but_for,
    train,
    train_here,
    train_well,
)

COMPILED = "Runner.loop = 'compiled'"
BRIEF = (COMPILED, "Runner.training_steps = 400", "Runner.evaluation_episodes = 3")
DQN = ("DQNAgent.min_replay_history = 100", "ReplayBuffer.replay_capacity = 300")
RUNS = {
    "rainbow": ["tuned/rainbow_cartpole.gin", "variants/fb.gin"],
    "ez_greedy": ["tuned/mountaincar.gin", "variants/rnd.gin", "variants/rising_discount.gin"],
    "spr": ["tuned/acrobot.gin", "variants/spr.gin", "variants/soft_target.gin"],
    "minatar": ["tuned/minatar.gin"],
    "ppo": ["ppo.gin"],
    "pqn": ["pqn.gin"],
}


@pytest.mark.parametrize("name", slow_but_for(RUNS, "ppo", "rainbow"))
def test_a_stopped_run_ends_as_an_unbroken_one(name, tmp_path):
    bindings = [*BRIEF, "Runner.schedule_iterations = 3", *([] if name[0] == "p" else DQN)]
    bindings.append(f"Runner.diagnostics = {name == 'minatar'}")
    for folder, iterations in (("unbroken", 3), ("resumed", 1), ("resumed", 3)):
        length = f"Runner.num_iterations = {iterations}"
        agent = train_here(tmp_path / folder, RUNS[name], *bindings, length).agent
    assert agent.updates and outcome(tmp_path / "unbroken") == outcome(tmp_path / "resumed")


def test_a_rollouts_updates_in_one_call_are_those_of_one_call_each(tmp_path):
    bindings = (*BRIEF, "Runner.training_steps = 1024", "Runner.num_iterations = 1")
    together = train_here(tmp_path / "together", "ppo.gin", *bindings).agent
    bindings += ("import my_variants", "create_agent.agent = @CountingPPO")
    apart = train_here(tmp_path / "apart", "ppo.gin", *bindings).agent
    assert together.updates == apart.updates == apart.counted == 2 * 4 * 4
    for ours, theirs in zip(together.network.weights, apart.network.weights, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_it_learns_cartpole_and_the_real_game_agrees(tmp_path):
    # Random play scores 22.
    train_here(tmp_path, "tuned/cartpole.gin", COMPILED, "Runner.num_iterations = 3")
    run = runners.load(tmp_path)
    assert run.iterations["eval_return"][-1] > 150
    assert [point.step for point in events(tmp_path).Scalars("Train/MeanQ")][:2] == [2000, 3000]
    env, returns = run.environment(), []
    for seed in range(4):
        (seen, _), over, returns = env.reset(seed=seed), False, [*returns, 0]
        while not over:
            seen, reward, *ends, _ = env.step(run.policy(seen))
            returns[-1], over = returns[-1] + reward, any(ends)
    assert np.mean(returns) == pytest.approx(run.iterations["eval_return"][-1], rel=0.3)


@pytest.mark.parametrize(
    ("config", "binding", "reason"),
    [
        ("cartpole.gin", "Runner.overlap = True", "Runner.overlap is bound"),
        ("cartpole.gin", "create_agent.agent = @ReDoAgent", "ReDoAgent._after_each_update runs in"),
        ("pendulum.gin", "Runner.seed = 0", "Pendulum-v1 has no tensor twin"),
    ],
)
def test_a_run_says_what_keeps_it_in_python_or_is_refused(config, binding, reason):
    experiment = build(config, binding)
    loops.choose(experiment)
    assert reason in experiment.obstacle and "Runner.loop = 'python'" in experiment.config_text
    experiment.runner.loop = "compiled"
    with pytest.raises(ConfigError, match=reason):
        loops.choose(experiment)


def test_q_less_the_return_is_that_of_a_hand_calculation(tmp_path):
    # Each episode is cut after 3 rewards of 1. The first state is looked at, and Q stays 8.
    experiment = build(
        "cartpole.gin", COMPILED, "Runner.diagnostics = True", "Runner.max_steps_per_episode = 3",
        "DQNAgent.gamma = 0.5", "Runner.training_steps = 0", "Runner.evaluation_episodes = 2",
        "Runner.num_iterations = 1",
    )  # fmt: skip
    loops.choose(experiment)
    *hidden, bias = experiment.agent.online_network.get_weights()
    experiment.agent.online_network.set_weights([*(0 * each for each in hidden), 0 * bias + 8])
    with contextlib.closing(loops.make(experiment, RunFolder(tmp_path))) as loop:
        loop.start()
        loop.run()
    assert events(tmp_path).Scalars("Eval/QMinusReturn")[0].value == 8 - (1 + 0.5 + 0.25 + 8 / 8)


def test_python_never_takes_the_programs_replay_for_empty(tmp_path):
    experiment = build("cartpole.gin", COMPILED)
    loops.choose(experiment)
    for_training(experiment.agent, 1)
    with pytest.raises(ReplayError, match="Runner.loop = 'python'"):
        len(experiment.agent.replay)


@pytest.mark.slow
def test_a_seed_in_a_group_is_that_seed_alone(tmp_path):
    bindings = (*BRIEF[1:], *DQN, "Runner.num_iterations = 2", "import my_variants")
    bindings += ("create_agent.agent = @Ensemble", "Runner.loop = 'auto'")
    result = train_well("tuned/cartpole.gin", tmp_path, *bindings, flags=["--seeds=3-5"])
    assert result.stdout.count("Loop         compiled") == 3
    train_well("tuned/cartpole.gin", tmp_path / "alone", *bindings, flags=["--seed=5"])
    assert outcome(tmp_path / "alone") == outcome(tmp_path / "seed5") != outcome(tmp_path / "seed4")
    Command("export", [f"--base_dir={tmp_path}/seed3", f"--out={tmp_path}/policy"]).succeed()


@pytest.mark.slow
def test_a_patch_of_a_library_never_reaches_the_next_seed(tmp_path):
    (tmp_path / "patch.py").write_text(
        "from agents import DQNAgent\nbefore = DQNAgent._target\n"
        "DQNAgent._target = lambda self, batch: before(self, batch) + 1\n"
    )
    bindings = (*TINY_DQN, "import patch")
    result = train("cartpole.gin", tmp_path / "r", *bindings, flags=["--seeds=0,1"], cwd=tmp_path)
    assert_refused(result, "replaces DQNAgent._target")


@pytest.mark.slow
def test_a_seed_that_diverges_does_not_stop_the_others(tmp_path):
    (tmp_path / "unlucky.py").write_text(
        "import gin, agents\n@gin.configurable\nclass Unlucky(agents.DQNAgent):\n"
        "    def _target(self, batch):\n        return super()._target(batch) / self.task.seed\n"
    )
    bindings = (*BRIEF, *DQN, "import unlucky", "create_agent.agent = @Unlucky")
    bindings += ("Runner.num_iterations = 1",)
    result = train(
        "cartpole.gin", tmp_path / "runs", *bindings, flags=["--seeds=0,1"], cwd=tmp_path
    )
    assert result.status == 1 and "the others are done: 0." in result.stderr
    assert runners.load(tmp_path / "runs/seed1").iterations["step"].tolist() == [400]
