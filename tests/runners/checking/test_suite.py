"""`benchmarks/check_configs.py` runs the check on every shipped config."""

import pytest

from agents import DQNAgent, EvolutionAgent
from runners.checking import learning, suite
from runners.config.bindings import Config
from tests.processes import ROOT, Command
from tests.support import USER, assert_refused, linear_agent, snapshot


def check(config, *bindings, cwd=USER):
    flags = [f"--gin_bindings={binding}" for binding in ("Runner.threads = 1", *bindings)]
    return Command("check", [f"--gin_files={config}", *flags], cwd).wait(300)


def lines(result, status):
    return [line for line in result.stdout.splitlines() if line.startswith(status)]


@pytest.mark.slow
def test_the_tutorials_variant_passes_and_nothing_is_written(tmp_path):
    result = check(ROOT / "examples/advantage_learning.gin", cwd=tmp_path)
    assert result.status == 0, result.stdout + result.stderr
    assert "12 passed, 0 failed, 0 skipped." in result.stdout
    assert "DQNAgent.gamma=0.5" in lines(result, "Swapped")[1]
    assert not snapshot(tmp_path)


@pytest.mark.slow
def test_an_ensemble_gets_time_to_train_each_member():
    result = check("cartpole.gin", "import my_variants", "create_agent.agent = @Ensemble")
    assert result.status == 0, result.stdout + result.stderr


@pytest.mark.slow
def test_another_family_gets_the_checks_that_apply():
    result = check("es.gin")
    assert result.status == 0, result.stdout + result.stderr
    assert "6 passed, 0 failed, 6 skipped." in result.stdout


def test_the_agent_sees_rewards_clipped_as_in_a_run(monkeypatch):
    rewards, observe = [], EvolutionAgent.observe

    def noting(self, transitions):
        rewards.extend(transitions.rewards)
        observe(self, transitions)

    monkeypatch.setattr(EvolutionAgent, "observe", noting)
    bindings = ["Runner.threads=1", "Runner.clip_rewards=True", "EvolutionAgent.population_size=4"]
    assert suite.check(Config(["es.gin"], bindings, "Pendulum-v1")) == 0
    assert min(rewards) == pytest.approx(-1, abs=0.01)  # Pendulum's own go down to -16


BROKEN = {  # in the order of the checks: the one that must fail, and the cause that it must give
    "PastTheEnd": ("learns a constant reward", "bootstraps past the end"),
    "Shuffled": ("depends on the observation", "mixed across the batch"),
    "AnyAction": ("learns the best action", "batch.actions"),
    "Undiscounted": ("learns the discount", "batch.discounts"),
    "EndsAtTheLimit": ("time limit", "as a termination"),
    "ForgottenLayer": ("every trainable weight moves", "of self.extra"),
    "Misspelt": ("each overridden hook is called", "Did you mean _target?"),
    "Retracing": ("nothing retraces", "changing Python number"),
    "Counting": ("no Python state changes", "self.losses_seen changes"),
    "Annealing": ("no Python state changes", "_after_each_update changes self.weight"),
    "HiddenState": ("a resume is exact", "`transient`"),
    "Unseeded": ("a resume is exact", "unseeded generator"),
    "Unstored": ("a stored policy acts", "`transient`"),
}


@pytest.mark.parametrize(
    "variants",  # stacked, to save time
    [
        "PastTheEnd Misspelt Retracing",
        "Shuffled ForgottenLayer",
        "AnyAction HiddenState",
        "Undiscounted",
        "Annealing",
        "Unstored",
        "EndsAtTheLimit Unseeded",
    ],
)
@pytest.mark.slow
def test_each_broken_variant_fails_one_check_for_its_own_reason(variants):
    stacked = ", ".join(f"@{name}" for name in variants.split())
    result = check("cartpole.gin", "import broken", f"create_agent.variants = [{stacked}]")
    assert result.status == 1 and "Traceback" not in result.stderr, result.stderr
    for name, line in zip(variants.split(), lines(result, "FAILED"), strict=True):
        assert all(text in line for text in BROKEN[name]), result.stdout


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("Counting", suite.STATE),
        pytest.param("PastTheEnd", suite.CHECKS[0], marks=pytest.mark.slow),
    ],
)
def test_a_broken_variant_fails(name, check, capsys):
    bindings = ["Runner.threads = 1", "import broken", f"create_agent.agent = @{name}"]
    assert suite.check(Config(["cartpole.gin"], bindings, module_folders=[USER])) == 1
    (failure,) = (line for line in capsys.readouterr().out.splitlines() if "FAILED" in line)
    assert check in failure and BROKEN[name][1] in failure


def test_a_mistake_in_the_config_is_refused_as_in_training():
    assert_refused(check("cartpole.gin", "FBAgent.k = 3"), "nothing in this run uses FBAgent.k")


@pytest.mark.parametrize(("hall", "status"), [(0.9, "ok"), (0.5, "FAILED")])
def test_a_discount_that_a_hook_has_set_is_the_one_to_learn(hall, status, monkeypatch):
    values = [0.2, 0.8, 1, 1, hall, 3.0]  # the endless reward is on its way to 5
    monkeypatch.setattr(learning, "_value", lambda agent, room: values[room])
    monkeypatch.setattr(learning, "_action", lambda agent: None)
    outcomes = learning.judge_house(linear_agent(DQNAgent, [0, 0], [0, 0], gamma=0.9))
    assert list(outcomes.values())[-1].status == status
    assert status == "ok" or "a hook has set self.gamma" in outcomes[learning.DISCOUNT].detail
