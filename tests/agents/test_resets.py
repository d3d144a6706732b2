import gin
import keras
import numpy as np
import pytest

import networks
from agents import DQNAgent, FBAgent
from agents.optimizers import FusedAdam, FusedRMSProp
from tests.support import transitions, vector_task


def trained_agent(cls=DQNAgent, **settings):
    """Two hidden layers of 3, in which every weight and all the optimizer's state is 7."""
    gin.parse_config("q_network.torso = @mlp_torso\nmlp_torso.hidden = [3, 3]")
    agent = cls(vector_task(), **settings)
    agent.build()
    state = getattr(agent.optimizer, "slots", None) or agent.optimizer.keras_optimizer.variables[2:]
    networks = (agent.online_network.weights, agent.target_network.weights)
    for variable in keras.tree.flatten([*networks, state, getattr(agent, "slow_weights", [])]):
        variable.assign(np.full(variable.shape, 7, np.float32))
    return agent, keras.tree.flatten(state)


@pytest.mark.parametrize(
    ("optimizer", "starts"),
    [(FusedAdam, [0, 0]), (FusedRMSProp, [1, 0, 0]), (keras.optimizers.Adagrad, [0.1])],
)
def test_a_reset_unit_has_new_inputs_no_outputs_and_no_optimizer_state(optimizer, starts):
    agent, state = trained_agent(optimizer=optimizer)
    first, second = (each.layer for each in networks.hidden_layers(agent.online_network))
    agent.reset_units({first: np.array([0, 1, 0], bool), second: np.array([1, 0, 0], bool)})
    kernel, bias, between, _, last, _ = agent.online_network.get_weights()
    assert (kernel == 7).tolist() == [[True, False, True]] * 2 and bias.tolist() == [7, 0, 7]
    assert 0 < np.abs(kernel[:, 1]).max() < (6 / 5) ** 0.5  # Glorot's bound
    assert between[1].tolist() == [0, 0, 0] and between[[0, 2], 1:].tolist() == [[7, 7]] * 2
    assert 0 < abs(between[0, 0]) < 1 and last.tolist() == [[0, 0], [7, 7], [7, 7]]
    for slot, start in zip(state, starts, strict=False):
        np.testing.assert_allclose(slot.numpy(), [[7, start, 7]] * 2)
    assert all((weight == 7).all() for weight in agent.target_network.get_weights())


def test_a_partial_reset_reaches_the_target_and_no_pull_back_undoes_it():
    agent, _ = trained_agent(FBAgent)
    agent.reset_weights([agent.online_network.weights[1]], keep=0.25, in_target=True)
    for weights in (agent.online_network.weights, agent.target_network.weights, agent.slow_weights):
        assert weights[1].numpy().tolist() == [1.75] * 3 and (weights[0].numpy() == 7).all()


@pytest.mark.parametrize("torso", ["pooled_torso", "minatar_torso", "impala_torso"])
def test_cutting_a_units_outputs_hides_its_inputs(torso):
    model = networks.q_network(
        3, (6, 6, 2), "uint8", getattr(networks, torso), networks.dueling_head
    )
    boards = np.random.default_rng(0).integers(256, size=(4, 6, 6, 2)).astype(np.uint8)
    hidden = networks.hidden_layers(model)
    assert len(hidden) == {"pooled_torso": 3, "minatar_torso": 2, "impala_torso": 7}[torso]
    for each in hidden:
        for kernel, read in each.outgoing:
            kernel.assign(kernel.numpy() * (read != 1)[:, None])
        before = model(boards).numpy()
        bias = each.incoming[-1]
        bias.assign(bias.numpy() + 100 * (np.arange(bias.shape[0]) == 1))
        np.testing.assert_allclose(model(boards), before, atol=1e-5)


def test_adam_counts_from_one_again_for_a_weight_that_is_reset():
    agent, _ = trained_agent(optimizer=lambda: FusedAdam(0.5))
    agent.optimizer.iterations.assign(10_000)
    variables = agent.trainable_variables
    for slot in agent.optimizer.slots[3]:
        slot.assign(np.zeros(3))
    agent.reset_weights([variables[1]])
    agent.optimizer.apply([np.ones(v.shape, np.float32) for v in variables], variables)
    # A first step is the rate. With the old count it is that times 0.1 / sqrt(0.001).
    assert variables[1].numpy() == pytest.approx([-0.5] * 3, rel=1e-4)
    assert variables[3].numpy() == pytest.approx([7 - 0.5 * 10**0.5] * 3, rel=1e-3)


def test_the_encoder_ends_before_the_hidden_dense_layer():
    model = networks.q_network(3, (6, 6, 2), "uint8", networks.minatar_torso)
    assert [w.shape for w in networks.encoder_weights(model)] == [(3, 3, 2, 16), (16,)]


def test_a_further_network_follows_each_sync():
    class WithCritic(DQNAgent):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.critic, self.target_critic = self.new_network(), self.new_network()
            self.add_target(self.critic, self.target_critic)

    agent, _ = trained_agent(WithCritic)
    agent.critic.weights[1].assign([1, 2, 3])
    agent.run_sync()
    assert agent.target_critic.get_weights()[1].tolist() == [1, 2, 3] and agent.syncs == 1


def test_the_discount_and_the_horizon_change_in_mid_run():
    class Watching(DQNAgent):
        def _prepare_batch(self, batch):
            self.seen = batch
            return batch

    agent, _ = trained_agent(Watching)
    for _ in range(500):
        agent.observe(transitions([0, 0], 0, 1))
    agent.gamma, agent.update_horizon = 0.5, 3
    agent.run_update()
    agent.metrics()
    assert (np.median(agent.seen.rewards), np.median(agent.seen.discounts)) == (1.75, 0.125)
    assert agent.notes == []
