import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import networks
from agents import ConfigError
from networks.layers import standardizers
from runners.environments.adapter import Adapter
from tests.support import build, run_steps

SPACE = spaces.Dict(
    image=spaces.Box(0, 4, (5, 5, 2), np.uint8),
    arm=spaces.Box(-9, 9, (2,)),
    gear=spaces.Discrete(3),
)
AS_DICT = ("Runner.flatten_observations = False", "DQNAgent.min_replay_history = 10")


class Robot(gymnasium.Env):
    observation_space, action_space = SPACE, spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return {
            "image": np.full((5, 5, 2), 2, np.uint8),
            "arm": np.float32([1.5, -2]),
            "gear": 1,
        }, {}

    def step(self, action):
        return self.reset()[0], 1.0, True, False, {}


gymnasium.register("Robot-v0", Robot)


def test_the_torso_gets_each_part_as_the_environment_gave_it():
    parts, adapter = {}, Adapter.of(Robot())

    def torso(observations):
        parts.update(observations)
        return observations["arm"]

    model = networks.q_network(2, (55,), "float32", torso, observation_parts=SPACE)
    given = Robot().reset()[0] | {"image": np.uint8(np.arange(50).reshape(5, 5, 2) % 5)}
    seen = type(model)(model.input, parts)(adapter.observation(given)[None])
    assert seen["image"].dtype == "uint8" and np.array_equal(seen["image"][0], given["image"])
    assert (seen["arm"].numpy().tolist(), seen["gear"].numpy().tolist()) == (
        [[1.5, -2]],
        [[0, 1, 0]],
    )


def test_an_image_and_a_vector_each_train_their_own_torso():
    torsos = ("q_network.torso = @dict_torso", "dict_torso.torsos = {'image': @minatar_torso}")
    experiment = build("cartpole.gin", *AS_DICT, *torsos, game="Robot-v0")
    network = experiment.agent.online_network
    assert [layer.factor for layer in network.layers if hasattr(layer, "factor")] == [1 / 4]
    before = network.get_weights()
    run_steps(experiment, 20)
    assert not any(map(np.array_equal, before, network.get_weights()))


@pytest.mark.parametrize(
    ("config", "bindings", "steps"),
    [
        ("cartpole.gin", ("q_network.torso = @dict_torso", AS_DICT[1]), 20),
        ("ppo.gin", ("actor_critic_network.torso = @dict_torso", "PPOAgent.rollout_steps = 4"), 16),
    ],
)
def test_each_part_is_standardized_by_its_own_values(config, bindings, steps):
    torsos = (
        "dict_torso.torsos = {'image': @conv_torso}",
        "conv_torso.layers = [(4, 3, 1)]",
        "mlp_torso.standardize = True",
    )
    experiment = build(config, AS_DICT[0], *bindings, *torsos, game="Robot-v0")
    run_steps(experiment, steps)
    layers = standardizers(experiment.agent.policy_network)
    means = {tuple(layer.mean.numpy().ravel().tolist()) for layer in layers}
    assert means == {(2,) * 50, (1.5, -2), (0, 1, 0)}


@pytest.mark.parametrize(
    ("game", "bindings", "message"),
    [
        ("Robot-v0", AS_DICT, "as in q_network.torso = @dict_torso"),
        ("CartPole-v1", AS_DICT, "needs Dict observations"),
        ("Robot-v0", ["q_network.torso = @dict_torso"], "flatten_observations = False"),
        (
            "Robot-v0",
            [*AS_DICT, "q_network.torso = @dict_torso", "dict_torso.torsos = {'img': @mlp_torso}"],
            "names 'img', but the keys are",
        ),
    ],
)
def test_a_torso_and_observations_that_do_not_go_together_are_named(game, bindings, message):
    with pytest.raises(ConfigError, match=message):
        build("cartpole.gin", *bindings, game=game)
