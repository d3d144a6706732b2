"""The variants that change acting, replay or the schedule, each with a case worked by hand."""

import ast
import inspect
import re

import gin
import numpy as np
import pytest
import tensorflow as tf

import agents
from agents import ConfigError, Observations, Prediction
from agents.dqn.recurrent import History
from tests.processes import ROOT
from tests.support import batch, build, train_here, transitions, vector_task

ZERO = np.zeros((1, 2), np.float32)


def create(name, *bindings, **settings):
    """With one hidden layer of 2, on observations of 2 and with 2 actions."""
    defaults = [
        "q_network.torso = @mlp_torso",
        "mlp_torso.hidden = [2]",
        "ReplayBuffer.batch_size=1",
    ]
    gin.parse_config([*defaults, *bindings])
    return getattr(agents, name)(settings.pop("task", vector_task()), **settings)


def set_outputs(network, *biases):
    """At the zero observation each inner network gives its last bias."""
    inner_networks = sorted(network.layers[1:], key=lambda inner: not inner.trainable)
    for inner, bias in zip(inner_networks, biases, strict=True):
        inner.weights[-1].assign(np.ravel(bias))


def loss_of(agent, given):
    outputs = agent._outputs(agent.online_network, given.observations)
    return agent._loss(given, Prediction(outputs, None, []), agent._target(given)).numpy()


def test_bootstrapped_heads_have_their_own_targets_masks_and_episodes():
    agent = create(
        "BootstrappedAgent", num_heads=2, prior_scale=2.0, loss=agents.losses.squared_error,
        epsilon_fn=lambda *_: 0.0, epsilon_eval=0.0,
    )  # fmt: skip
    set_outputs(agent.online_network, [[3, 0], [0, 1]], [[0, 0], [0, 2]])  # [[3, 0], [0, 5]]
    set_outputs(agent.target_network, [[2, 1], [1, 8]], [[0, 0], [0, 0]])
    given = batch([0], [1], [0.5], learners=[[0.0, 1.0]])
    assert agent._target(given).numpy().tolist() == [[2, 5]]
    assert loss_of(agent, given).tolist() == [(0 + (5 - 0) ** 2) / 2]
    assert len(agent.trainable_variables) == 4  # the prior stays as it is

    def act(first):
        return agent.act(Observations(np.arange(1), ZERO, first=np.array([first])))[0]

    episodes = [{act(step == 0) for step in range(4)} for _ in range(20)]
    assert {tuple(actions) for actions in episodes} == {(0,), (1,)}
    assert agent.policy(agent.rng)(ZERO).tolist() == [1]  # the means are 1.5 and 2.5


def test_maxmin_bootstraps_from_the_best_minimum_and_trains_one_network_on_a_sample():
    agent = create("MaxminAgent", loss=agents.losses.squared_error)
    set_outputs(agent.online_network, [1, 0], [5, 0])
    set_outputs(agent.target_network, [9, 2], [1, 4])  # the minima are [1, 2]
    given = batch([0] * 64, [1] * 64, [0.5] * 64)
    assert set(agent._target(given).numpy()) == {2}
    assert set(loss_of(agent, given)) == {(2 - 1) ** 2, (2 - 5) ** 2}


def test_the_rnd_bonus_is_the_error_over_its_deviation():
    agent = create("RNDAgent", bonus_weight=0.5, width=1, task=vector_task(num_envs=2))
    agent.predictor.set_weights([np.zeros(w.shape) for w in agent.predictor.weights])
    agent.random_network.set_weights([np.array(w) for w in ([[2], [0]], [0], [[1]], [1])])
    # These standardise to -1 and 1, where the random network gives 1 and 3: errors of 1 and 9.
    step = transitions([0, 0], 0, 10, count=2)
    agent.observe(step._replace(next_observations=np.float32([[-3, 0], [5, 0]])))
    rewards = agent.replay.gather(np.arange(2)).rewards
    assert rewards == pytest.approx([10 + 0.5 * 1 / 4, 10 + 0.5 * 9 / 4], abs=1e-3)
    assert agent.predictor.get_weights()[-1] == pytest.approx([1e-3], rel=1e-3)  # Adam's first step


def test_the_recurrent_state_is_stored_burnt_in_and_cleared():
    agent = create("RecurrentAgent", memory_size=1, length=2, burn_in=2)
    # With weights of 0, each step halves the GRU's state. Both values are that state.
    weights = [np.zeros(w.shape) for w in agent.online_network.weights]
    weights[-2] += 1
    agent.online_network.set_weights(weights)
    steps, memory = tf.zeros([1, 2, 2]), tf.Variable([[8.0]])
    with tf.GradientTape() as tape:
        history = History(memory, steps, tf.constant([[False, True]]), steps)
        values = agent._outputs(agent.online_network, history)
    assert values.numpy().tolist() == [[2, 2], [1, 1]] and tape.gradient(values, memory) is None
    weights[-3][0, 2] = 50  # the candidate is now 1, so a step goes half the way there
    agent.online_network.set_weights(weights)
    for first in (True, False, False, True):
        agent.act(Observations(np.arange(1), ZERO, first=np.array([first])))
        agent.observe(transitions([0, 0], 0, 0))
    assert agent.replay.gather(np.arange(4)).extras["memory"].ravel().tolist() == [0, 0.5, 0.75, 0]


@pytest.mark.parametrize("recycle", [True, False])
def test_redo_recycles_the_units_below_a_tenth_of_the_mean(recycle):
    agent = create("ReDoAgent", "mlp_torso.hidden = [4]", period=5, recycle=recycle)
    _, bias, kernel, _ = agent.online_network.weights
    bias.assign([7.5, 0.1, 0.4, -5])  # the mean activity is 2
    kernel.assign(np.ones((4, 2)))
    agent.build()
    agent.observe(transitions([0, 0], 0, 0))
    for agent.updates in (4, 5):
        agent._after_each_update()
    assert agent.metrics()["Train/DormantShare"] == 0.5
    assert kernel.numpy()[:, 0].tolist() == ([1, 0, 1, 0] if recycle else [1] * 4)


def test_a_periodic_reset_keeps_half_the_encoder_and_starts_the_schedules_again():
    settings = {"gamma": 0.997, "update_horizon": 3, "update_period": 1, "min_replay_history": 0}
    task, layers = vector_task(planned_steps=500), "mlp_torso.hidden = [2, 2]"
    agent = create("PeriodicResetAgent", layers, recovery="4%", task=task, **settings)
    agent.online_network.set_weights([np.full(w.shape, 8.0) for w in agent.online_network.weights])
    agent.build()
    seen = []
    for agent.updates in (10, 99, 100, 500):  # nothing could be learned after a reset at 500
        agent._after_each_update()
        seen += [agent.update_horizon, agent.gamma]
    assert seen == pytest.approx([5, 1 - (0.03 * 0.003) ** 0.5, 3, 0.997, 10, 0.97, 3, 0.997])
    for network in (agent.online_network, agent.target_network):
        assert [bias.tolist() for bias in network.get_weights()[1::2]] == [[4, 4], [0, 0], [0, 0]]


def test_spr_compares_each_prediction_with_its_own_step():
    agent = create("SPRAgent", jumps=3, width=2, weight=2.0)
    same, none = [np.eye(2), np.zeros(2)], np.zeros(2)
    for name in ("encoder", "target_encoder", "projection", "target_projection", "spr_head"):
        getattr(agent, name).set_weights(same)
    agent.transition.set_weights(
        [np.eye(4, 2, -2), none, *same]
    )  # it predicts the action's one-hot
    steps = batch([0], [0], [1])._replace(
        observations=tf.constant([[[9.0, 9], [3, 4], [5, 12], [1, 0]]]),
        actions=tf.constant([[0, 1, 1, 0]]),
        weights=tf.constant([[1.0, 1, 1, 0]]),
    )
    loss = agent._auxiliary_loss(
        batch([0], [0], [1])._replace(sequence=steps), Prediction(0, 0, [])
    )
    assert float(loss) == pytest.approx(2 * ((1 - 3 / 5) + (1 - 12 / 13)))


def test_fb_pulls_back_every_k_updates_when_a_step_has_several():
    class Noting(agents.FBAgent):
        def _after_each_update(self):
            self.noted.append(int(self.pull_backs))

    create("DQNAgent")
    agent = Noting(vector_task(), k=3, gradient_steps=4, update_period=1, min_replay_history=0)
    agent.noted = []
    for _ in range(2):
        agent.observe(transitions([0, 0], 0, 0))
        agent.learn()
    assert agent.noted == [0, 0, 1, 1, 1, 2, 2, 2]  # the updates are numbers 4 to 11


VARIANTS = sorted({*ROOT.glob("agents/dqn/[a-z]*.py"), *ROOT.glob("examples/*.py")})


def test_every_shipped_variant_uses_only_what_the_docs_name():
    of_the_base = dir(create("DQNAgent"))
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("hooks.md", "reference.md"))
    settings = inspect.signature(agents.DQNAgent).parameters  # the docs name them as one
    for file in set(VARIANTS) - {ROOT / "agents/dqn/base.py"}:
        nodes = list(ast.walk(ast.parse(file.read_text())))
        used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        used |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        inherited = {name for name in used if name in of_the_base and not name.startswith("__")}
        unnamed = [n for n in inherited - {*settings} if not re.search(rf"`(self\.)?{n}\b", pages)]
        assert unnamed == [], file.name


def stacked(names):
    return f"create_agent.variants = [{', '.join(f'@{name}Agent' for name in names.split())}]"


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ("Bootstrapped Maxmin", "both replace _q_values"),
        ("Recurrent RisingDiscount", "RisingDiscountAgent overrides _train_op"),
        ("Recurrent SPR", "sequences of different lengths"),
        ("Maxmin ReDo", "hidden units"),
        ("Bootstrapped SPR", "needs the network's torso"),
    ],
)
def test_ideas_that_cannot_stack_say_so(names, reason):
    with pytest.raises(ConfigError, match=reason):
        build("cartpole.gin", stacked(names))


PAIRS = (
    "Bootstrapped FB", "Maxmin RND", "Recurrent HLGauss FB", "Recurrent RND Munchausen",
    "SPR ReDo QR", "SPR PeriodicReset FB",
)  # fmt: skip
OFTEN = {
    "ReDo": ["ReDoAgent.period = 7", "ReDoAgent.threshold = 0.8"],
    "PeriodicReset": ["PeriodicResetAgent.period = 13", "PeriodicResetAgent.recovery = 12"],
    "Recurrent": ["RecurrentAgent.length = 3", "RecurrentAgent.burn_in = 1"],
}


@pytest.mark.slow
@pytest.mark.parametrize("names", PAIRS)
def test_stacked_ideas_resume_exactly_with_masks_and_overlap(names, tmp_path):
    bindings = [
        stacked(names), *(line for name in names.split() for line in OFTEN.get(name, ())),
        "DQNAgent.min_replay_history = 40", "DQNAgent.epsilon_decay_period = 1",
        "Runner.num_envs = 4", "Runner.training_steps = 180", "Runner.evaluation_episodes = 1",
        "Runner.max_steps_per_episode = 20", "Runner.overlap = True",
        "Runner.schedule_iterations = 2",
    ]  # fmt: skip
    ends = []
    for folder, iterations in (("unbroken", 2), ("resumed", 1), ("resumed", 2)):
        length = f"Runner.num_iterations = {iterations}"
        agent = train_here(tmp_path / folder, "tuned/taxi.gin", *bindings, length).agent
        ends.append([weight.tobytes() for weight in agent.policy_network.get_weights()])
    assert ends[0] == ends[2] != ends[1]
