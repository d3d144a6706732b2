import gin
import keras
import numpy as np
import pytest
import tensorflow as tf

from agents import ConfigError, DCAgent, DQNAgent, FBAgent, MIIMAgent, Observations, create_agent
from agents.dqn.ez_greedy import EZGreedyAgent
from agents.factory import stack
from agents.losses import huber_loss, squared_error
from agents.schedules import constant_epsilon, linearly_decaying_epsilon
from tests.support import batch, build, linear_agent, linear_network, transitions, vector_task

ZERO = np.zeros((1, 2), np.float32)


def sgd():
    return keras.optimizers.SGD(1.0)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, 9), ({"double": True}, 2), ({"use_target_network": False}, 3)],
)
def test_double_target_values_the_online_choice(settings, expected):
    agent = linear_agent(DQNAgent, online=[1, 3], target=[9, 2], **settings)
    targets = agent._target(batch([0, 0], rewards=[1, 5], discounts=[0.5, 0]))
    assert targets.numpy().tolist() == [1 + 0.5 * expected, 5]


def test_huber_is_quadratic_then_linear_for_each_sample():
    assert huber_loss(tf.constant([0.5, -3.0])).numpy().tolist() == [0.125, 2.5]


@pytest.mark.parametrize(
    ("weights", "reduction", "expected"),
    [([1, 1], "mean", [1, 3]), ([1, 0.5], "mean", [1, 1.5]), ([1, 0.5], "sum", [2, 3])],
)
def test_importance_weights_change_the_gradient(weights, reduction, expected):
    # Errors 1 and 3 on separate actions. Each bias moves by 2 * weight * error, over 2 for a mean.
    settings = {"optimizer": sgd, "loss": squared_error, "loss_reduction": reduction}
    agent = linear_agent(DQNAgent, [0, 0], [0, 0], batch_size=2, **settings)
    _, errors = agent._train_op(batch([0, 1], [1, 3], [0, 0], weights))
    assert agent.q_values(ZERO)[0].tolist() == expected
    assert errors.numpy().tolist() == [1, 3]


@pytest.mark.parametrize("num_envs", [1, 3, 8])
@pytest.mark.parametrize(("update", "sync", "expected"), [(4, 7, (55, 32)), (7, 4, (32, 55))])
def test_updates_and_syncs_do_not_depend_on_the_number_of_environments(
    num_envs, update, sync, expected
):
    # In steps 21 to 240 there are 60 - 5 multiples of 4, and 34 - 2 of 7.
    periods = {"update_period": update, "target_update_period": sync, "min_replay_history": 20}
    agent = DQNAgent(vector_task(num_envs=num_envs), network=linear_network, **periods)
    for _ in range(240 // num_envs):
        agent.observe(transitions([1, 0], 0, 1, count=num_envs))
        agent.learn()
    assert (agent.updates, agent.syncs) == expected
    assert int(agent.optimizer.iterations) == expected[0]


@pytest.mark.parametrize(
    ("step", "expected"), [(0, 1), (100, 1), (600, 0.55), (1100, 0.1), (9e9, 0.1)]
)
def test_epsilon_is_one_in_the_warm_up_and_then_falls_linearly(step, expected):
    assert linearly_decaying_epsilon(1000, step, 100, 0.1) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "share"),
    [
        ({"epsilon_train": 0.2}, 0.9),
        ({"epsilon_train": 0.0, "softmax_temperature": 2.0}, 0.75),  # e^(2 ln 3 / 2) = 3 to 1
    ],
)
def test_share_of_the_better_action(settings, share):
    agent = linear_agent(
        DQNAgent, [0, 2 * np.log(3)], [0, 0], epsilon_fn=constant_epsilon, **settings
    )
    actions = agent.act(Observations(np.arange(8192), np.zeros((8192, 2), np.float32)))
    assert actions.mean() == pytest.approx(share, abs=0.015)


@pytest.mark.parametrize(("bootstrap", "discount"), [(True, 0.5), (False, 0)])
def test_a_time_limit_can_count_as_a_termination(bootstrap, discount):
    agent = linear_agent(DQNAgent, [0], [0], gamma=0.5, bootstrap_on_time_limit=bootstrap)
    agent.observe(transitions([0, 0], 0, 1, truncated=True))
    assert agent.replay.sample()[1].discounts.tolist() == [discount]


@pytest.mark.parametrize("sync", [True, False])
def test_sync_at_start_copies_even_for_miim(sync):
    gin.bind_parameter("DQNAgent.network", linear_network)
    plain = DQNAgent(vector_task()).online_network.get_weights()[0]
    gin.bind_parameter("DQNAgent.sync_at_start", sync)
    agent = create_agent(vector_task(), MIIMAgent)
    assert np.array_equal(agent.online_network.get_weights()[0], plain)
    assert np.array_equal(agent.target_network.get_weights()[0], plain) == sync


class FourTimes(keras.Regularizer):
    def __call__(self, weight):
        return 4 * keras.ops.sum(weight)


def network_with_losses(num_actions, observation_shape):
    layers = [
        keras.layers.Dense(num_actions, bias_regularizer=FourTimes()),
        keras.layers.ActivityRegularization(l1=0.0),
    ]
    return keras.Sequential([keras.Input(observation_shape), *layers])


class WithItsOwn(DQNAgent):
    def _auxiliary_loss(self, batch, prediction):
        return 0.0


@pytest.mark.parametrize("cls", [DQNAgent, DCAgent, WithItsOwn])
def test_the_mean_of_the_added_losses_is_minimised(cls):
    # Two added losses, with slopes 4 and 0, and no TD error.
    gin.bind_parameter("ReplayBuffer.batch_size", 1)
    agent = cls(task=vector_task(), network=network_with_losses, optimizer=sgd)
    agent.build()
    agent._train_op(batch([0], [0], [0]))
    assert agent.q_values(ZERO)[0].tolist() == [-2, -2]


def test_the_decorrelation_loss_pulls_two_features_apart():
    # The features are the biases, 1 and 2. The loss is 0.01 * (1 * 2) ** 2, with slopes 0.08, 0.04.
    gin.parse_config(
        "q_network.torso = @mlp_torso\nmlp_torso.hidden = [2]\n"
        "q_network.feature_loss = @decorrelation\nReplayBuffer.batch_size = 1"
    )
    agent = DQNAgent(vector_task(), optimizer=sgd)
    agent.online_network.set_weights([np.eye(2), np.array([1, 2]), 0 * np.eye(2), np.zeros(2)])
    agent.build()
    agent._train_op(batch([0], [0], [0]))
    assert agent.online_network.get_weights()[1] == pytest.approx([0.92, 1.96])


def test_the_base_calls_its_public_methods_and_fb_counts_every_update():
    class OneMore(FBAgent):
        calls = ""

        def _train_step(self):
            super()._train_step()
            self.run_update()

        def run_update(self):
            self.calls += "u"
            super().run_update()

        def run_sync(self):
            self.calls += "s"
            super().run_sync()

    periods = {"update_period": 1, "target_update_period": 4, "min_replay_history": 0}
    agent = linear_agent(OneMore, [0], [0], k=4, **periods)
    agent.observe(transitions([0, 0], 0, 1, count=8))
    agent.learn()
    assert (agent.calls, int(agent.pull_backs)) == ("uuuuuuusu" * 2, 16 // 4)


def test_a_setting_that_no_hook_reads_is_known():
    class SoftMaximum(DQNAgent):
        def _target(self, batch):
            return tf.reduce_logsumexp(self.target_network(batch.next_observations), axis=1)

    assert list(linear_agent(SoftMaximum, [0], [0]).unread_settings()) == ["double"]
    assert linear_agent(DQNAgent, [0], [0]).unread_settings() == {}


def test_hooks_are_traced_once_and_frames_stay_uint8():
    calls = []

    class Counting(DQNAgent):
        def _q_values(self, outputs):
            calls.append("q")
            return outputs

        def _target(self, batch):
            calls.append(batch.observations.dtype)
            return super()._target(batch)

    experiment = build("fast.gin", "DQNAgent.min_replay_history = 0", "DQNAgent.update_period = 4")
    agent, pool = create_agent(experiment.task, Counting), experiment.make_pool(5, 0)
    traced = list(calls)
    assert traced.count(tf.uint8) == 1
    pool.reset()
    for size in (5, 1, 2, 3, 5, 5, 5, 5, 5, 5):
        observations = pool.observe(range(size))
        agent.observe(pool.step(observations, agent.policy(agent.rng)(observations.values))[0])
        agent.learn()
    assert agent.updates and calls == traced


def test_a_loss_of_the_wrong_shape_is_refused():
    class Broadcasting(DQNAgent):
        def _target(self, batch):
            return super()._target(batch)[:, None]

    with pytest.raises(ConfigError, match=r"shape \(3, 1\), but must have shape \(3,\)"):
        linear_agent(Broadcasting, [0], [0], batch_size=3)


@pytest.mark.slow
def test_bfloat16_keeps_float32_weights_and_warns_where_it_is_emulated(monkeypatch):
    monkeypatch.setattr("agents.value_based.networks.bfloat16_is_native", lambda: False)
    bindings = ("DQNAgent.precision = 'bfloat16'", "ReplayBuffer.batch_size = 2")
    agent = build("fast.gin", *bindings).agent
    assert "emulate" in agent.notes[0]
    frame = np.full((42, 42, 4), 200, np.uint8)
    agent.replay.add(0, frame, 0, 1.0, frame, True)
    agent.replay.add(0, frame // 2, 0, 1.0, frame, True)
    before = agent.q_values(frame[None])
    agent.run_update()
    assert {weight.dtype for weight in agent.online_network.weights} == {"float32"}
    assert agent.online_network.layers[2].compute_dtype == "bfloat16"
    assert before.dtype == np.float32 and not np.array_equal(before, agent.q_values(frame[None]))


def test_variants_stack_and_each_constructor_runs():
    bindings = ("import my_variants", "create_agent.variants = [%earlier, @NoConstructor]")
    agent = build(["cartpole.gin", "variants/fb.gin", "variants/miim.gin"], *bindings).agent
    assert type(agent).__name__ == "FBAgent+MIIMAgent+NoConstructor"
    assert agent.k == 30 and type(agent)._sync_op is MIIMAgent._sync_op


def test_variants_that_replace_the_same_hook_are_refused():
    class Soft(DQNAgent):
        def _sync_op(self):
            pass

    with pytest.raises(ConfigError, match="both replace _sync_op"):
        stack(FBAgent, [MIIMAgent, Soft])


def test_ez_greedy_holds_a_random_action():
    # Holds last 1, 2 or 3 steps with chances 6, 3 and 2 in 11, so 18/11 steps on average.
    settings = {"exponent": 1.0, "longest_hold": 3}
    agent = linear_agent(EZGreedyAgent, [0] * 1000, [0] * 1000, **settings)
    seen = Observations(np.arange(16), np.tile(ZERO, (16, 1)), first=np.zeros(16, bool))
    actions = np.array([agent.act(seen) for _ in range(300)])
    assert 1 / np.mean(np.diff(actions, axis=0) != 0) == pytest.approx(18 / 11, rel=0.04)
