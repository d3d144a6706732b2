"""One short, seeded run for each family. Random play scores about 22, -1,200 and -500."""

import pytest

import runners
from tests.support import train_well

RUNS = {
    "dqn": (
        "tuned/cartpole.gin",
        ["Runner.num_iterations = 2", "Runner.evaluation_episodes = 4"],
        120,
    ),
    "prioritized": ("d3qn.gin", ["Runner.num_iterations = 3", "Runner.training_steps = 2500"], 90),
    "actor_critic": ("pendulum.gin", ["Runner.num_iterations = 12"], -900),
    "sac": (
        "tuned/pendulum.gin",
        ["Runner.num_iterations = 3", "Runner.evaluation_episodes = 8"],
        -500,
    ),
    "evolution": (
        "es.gin",
        ["Runner.num_iterations = 3", "EvolutionAgent.population_size = 40"],
        -250,
    ),
}


@pytest.mark.parametrize("family", RUNS)
@pytest.mark.slow
def test_family_learns(family, tmp_path):
    config, bindings, floor = RUNS[family]
    train_well(config, tmp_path, *bindings)
    assert runners.load(tmp_path).iterations["eval_return"].max() > floor
