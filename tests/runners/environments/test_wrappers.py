import pytest

import runners
from runners.environments import player
from runners.run import playback
from runners.run.evaluation import Evaluation
from runners.run.weights import load_weights
from runners.storage.folder import RunFolder
from tests.processes import outcome
from tests.support import TINY_DQN, build, train_here

RUN = ("cartpole.gin", *TINY_DQN, "import my_envs", "Runner.create_environment_fn = @normalized")
FIRST = pytest.approx((2 - 4) / 2**0.5, abs=0.01)  # with statistics of its own, it would be 0


def test_evaluation_and_a_loaded_run_see_trainings_statistics_frozen(tmp_path, monkeypatch):
    seen, step = [], Evaluation.step

    def noting(evaluation):
        seen.append(evaluation.pool.observe([0]).values.item())
        step(evaluation)

    monkeypatch.setattr(Evaluation, "step", noting)
    train_here(tmp_path, *RUN)
    assert seen == [FIRST, pytest.approx(1 / 2**0.5, abs=0.01)] * 2
    for best in (False, True):
        run = runners.load(tmp_path, best)
        env = run.environment()
        assert env.reset()[0].item() == env.reset()[0].item() == FIRST
    seen.clear()
    run.agent.policy = lambda rng: lambda x: seen.append(x.item()) or rng.integers(1, size=1)
    list(playback.play(run.experiment, 2, 0, None, False))
    assert seen[0] == seen[2] == FIRST


@pytest.mark.slow
def test_a_run_that_starts_from_another_takes_its_statistics_but_not_its_settings(tmp_path):
    train_here(tmp_path, *RUN, "normalized.gain = 1")
    experiment = build(*RUN, "normalized.gain = 2")
    load_weights(experiment, RunFolder(tmp_path), best=False)
    pool = experiment.make_pool(1, 0)
    pool.reset()
    assert pool.observe([0]).values.item() == pytest.approx(-(2**0.5), abs=0.02)
    assert pool._local.players[0].env.get_wrapper_attr("gain") == 2


@pytest.mark.slow
def test_wrappers_resume_exactly_after_a_new_seed(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(player, "RESEED_STEPS", 30)
    run = (*RUN, "normalized.gain = 0.01", "Runner.num_envs = 2")
    train_here(tmp_path / "twin", *run)
    train_here(tmp_path / "run", *run, "Runner.num_iterations = 1")
    train_here(tmp_path / "run", *run)
    assert outcome(tmp_path / "run") == outcome(tmp_path / "twin")
    assert "warning" not in capsys.readouterr().err
