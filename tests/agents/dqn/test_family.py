"""The agents of the DQN family that come from papers. Every expected value is worked by hand."""

import math

import gin
import keras
import numpy as np
import pytest
import tensorflow as tf

from agents import (
    C51Agent,
    ConfigError,
    DQNAgent,
    FBAgent,
    HLGaussAgent,
    IQNAgent,
    MunchausenAgent,
    Prediction,
    QRAgent,
    RisingDiscountAgent,
    SoftTargetAgent,
    WeightDecayAgent,
    create_agent,
)
from agents.distributions import gaussian_histogram, project, quantile_huber_loss
from agents.dqn.drq import shift
from agents.dqn.iqn import Quantiles
from agents.factory import stack
from agents.graph.compiled import Compiled
from tests.processes import ROOT
from tests.support import (
    batch,
    build,
    linear_agent,
    linear_network,
    run_steps,
    slow_but_for,
    transitions,
    vector_task,
)

ZERO = tf.zeros((1, 2))


def table_network(num_actions, observation_shape, atoms):
    layers = [keras.layers.Dense(num_actions * atoms), keras.layers.Reshape((num_actions, atoms))]
    return keras.Sequential([keras.Input(observation_shape), *layers])


def table_agent(cls, online, target, **settings):
    """An agent whose outputs at the zero observation are `online` and `target`, [A, atoms]."""
    agent = cls(task=vector_task(), network=table_network, **settings)
    for network, values in ((agent.online_network, online), (agent.target_network, target)):
        network.set_weights([np.zeros((2, np.size(values))), np.ravel(values)])
    return agent


def loss_of(agent, outputs, action, targets):
    prediction = Prediction(outputs, agent._q_values(outputs), [])
    return float(agent._loss(batch([action], [0], [0]), prediction, tf.constant([targets]))[0])


@pytest.mark.parametrize(
    ("values", "probabilities", "expected"),
    [
        ([0.25], [1], [0, 0.75, 0.25]),
        ([0], [1], [0, 1, 0]),  # exactly on an atom
        ([-1, 0, 1], [0.2, 0.3, 0.5], [0.2, 0.3, 0.5]),
        ([-7, 5], [0.4, 0.6], [0.4, 0, 0.6]),
    ],
)
def test_projection_shares_mass_by_distance(values, probabilities, expected):
    arguments = (tf.constant(x, tf.float32) for x in ([values], [probabilities], [-1, 0, 1]))
    assert project(*arguments)[0].numpy() == pytest.approx(expected)


def test_projection_keeps_the_mass_and_the_mean_inside_the_support():
    rng, support = np.random.default_rng(0), tf.linspace(-10.0, 10.0, 51)
    values = np.float32([*rng.uniform(-10, 10, (99, 51)), support.numpy()])
    probabilities = np.float32(rng.dirichlet(np.ones(51), 100))
    projected = project(values, probabilities, support).numpy()
    np.testing.assert_allclose(projected.sum(axis=1), 1, atol=1e-5)
    means = (values * probabilities).sum(axis=1)
    np.testing.assert_allclose(projected @ support.numpy(), means, atol=1e-4)


@pytest.mark.parametrize(("double", "expected"), [(False, [0.25, 0.75]), (True, [0.75, 0.25])])
def test_c51_moves_the_chosen_actions_distribution(double, expected):
    # The atoms -1, 0 and 1 move to 0, 0.5 and 1. At an end, all mass lands exactly on -1.
    low, high = np.log([0.6, 0.3, 0.1]), np.log([0.1, 0.3, 0.6])
    agent = table_agent(C51Agent, [high, low], [low, high], num_atoms=3, vmax=1, double=double)
    targets = agent._target(batch([0, 0], rewards=[0.5, -1], discounts=[0.5, 0]))
    np.testing.assert_allclose(targets, [[0, *expected], [1, 0, 0]], atol=1e-6)


def test_c51_values_are_means_and_its_loss_is_the_cross_entropy():
    logits = np.log([[0.9, 0.05, 0.05], [0.25, 0.25, 0.5]], dtype=np.float32)
    agent = table_agent(C51Agent, logits, logits, num_atoms=3, vmax=1)
    assert agent.q_values(ZERO)[0] == pytest.approx([-0.85, 0.25])
    loss = loss_of(agent, tf.constant([logits]), 1, [0.0, 0.25, 0.75])
    assert loss == pytest.approx(0.25 * math.log(4) + 0.75 * math.log(2))


@pytest.mark.parametrize(("kappa", "expected"), [(1, 1.640625), (0, 2), (2, 1.328125)])
def test_quantile_loss_weights_each_side_by_its_fraction(kappa, expected):
    # With kappa 1: (0.125 / 4 + 4.5 / 4) / 2 for the lower, and (1 / 4 + 2.5 * 3 / 4) / 2.
    arguments = (tf.constant(x) for x in ([[0.0, 2.0]], [0.25, 0.75], [[0.5, 5.0]]))
    assert float(quantile_huber_loss(*arguments, kappa)[0]) == pytest.approx(expected)


def test_qr_bootstraps_from_the_best_mean_and_learns_the_midpoints():
    agent = table_agent(QRAgent, [[9, 9], [0, 2]], [[-8, 10], [2, 4]], num_quantiles=2)
    targets = agent._target(batch([0, 0], rewards=[1, 5], discounts=[0.5, 0]))
    assert targets.numpy().tolist() == [[2, 3], [5, 5]]
    assert loss_of(agent, agent.online_network(ZERO), 1, [0.5, 5.0]) == 1.640625


def sloped_network(num_actions, observation_shape, quantile_embedding_dim):
    """Action 0 is uniform on [-4, 6], and action 1 on [3, 4]."""
    observations, fractions = keras.Input(observation_shape), keras.Input((None,))
    zero = 0 * keras.layers.Dense(1)(observations)
    values = keras.ops.stack([10 * fractions - 4 + zero, fractions + 3], axis=1)
    return keras.Model((observations, fractions), values)


def test_iqn_draws_its_own_fractions_for_each_use():
    counts = {"num_tau_samples": 2, "num_tau_prime_samples": 300, "num_quantile_samples": 4000}
    agent = IQNAgent(task=vector_task(), network=sloped_network, **counts)
    assert agent.q_values(ZERO)[0] == pytest.approx([1, 3.5], abs=0.2)
    targets = agent._target(batch([0], rewards=[1], discounts=[0.5])).numpy()
    assert targets.shape == (1, 300) and 2.5 <= targets.min() < 2.6 < 2.9 < targets.max() <= 3
    assert agent._outputs(agent.online_network, ZERO, training=True).values.shape == (1, 2, 2)
    outputs = Quantiles(tf.constant([[[9.0, 9.0], [2.0, 0.0]]]), tf.constant([[0.75, 0.25]]))
    assert loss_of(agent, outputs, 1, [0.5, 5.0]) == 1.640625


@pytest.mark.parametrize(
    ("tau", "expected"),
    [
        (1.0, [1 - 0.5 + math.log(2), 1 + 0.5 * math.log(0.75)]),  # log(1 / 4) is clipped
        (0.5, [1, 1 + 0.25 * math.log(0.75)]),
    ],
)
def test_munchausen_adds_the_log_policy_and_bootstraps_softly(tau, expected):
    # The target's policy is (1 / 4, 3 / 4), and its soft maximum tau * log(4).
    agent = linear_agent(MunchausenAgent, [9, 0], [0, tau * math.log(3)], tau=tau, alpha=0.5)
    targets = agent._target(batch([0, 1], rewards=[1, 1], discounts=[0.5, 0]))
    assert targets.numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("mean", "masses"),  # from a table of the normal distribution
    [
        (1, [0.34134, 0.34134, 0.13591]),
        (3, [0.02140, 0.13591, 0.34134]),
        (99, [0.02140, 0.13591, 0.34134]),
    ],
)
def test_a_gaussian_is_cut_off_at_the_outer_edges(mean, masses):
    histogram = gaussian_histogram(tf.constant([2.0 * mean]), 2.0, tf.constant([0.0, 2, 4, 6]))
    assert histogram[0].numpy() == pytest.approx(np.divide(masses, sum(masses)), abs=2e-5)


def test_hl_gauss_bootstraps_from_a_mean_and_learns_a_histogram():
    # The centres are 1, 3 and 5. A target of 2 has 0.41699, 0.41699 and 0.16603 in their bins.
    logits = np.log([[0.9, 0.05, 0.05], [0.25, 0.25, 0.5]], dtype=np.float32)
    agent = table_agent(HLGaussAgent, logits[::-1], logits, num_bins=3, vmin=0, vmax=6, sigma=1)
    assert agent.q_values(ZERO)[0] == pytest.approx([3.5, 1.3])
    assert agent._target(batch([0], rewards=[0.25], discounts=[0.5])).numpy() == pytest.approx([2])
    expected = 2 * 0.41699 * math.log(4) + 0.16603 * math.log(2)
    assert loss_of(agent, tf.constant([logits]), 1, 2.0) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("steps", "gamma"), [(0, 0.6), (5, 0.8), (10, 0.9), (99, 0.9)])
def test_the_discount_rises_and_a_termination_stays_one(steps, gamma):
    # Its distance from 1 goes from 0.4 to 0.1, so halfway it is their geometric mean, 0.2.
    agent = linear_agent(
        RisingDiscountAgent, [0, 0], [1, 1], gamma=0.9, initial_gamma=0.6, rise_period=10
    )
    agent.steps = steps
    _, errors = agent._train_op(batch([0] * 3, [0] * 3, [0.9, 0.81, 0]))
    assert errors.numpy() == pytest.approx([gamma, gamma**2, 0])


@pytest.mark.parametrize("gamma", [0.0, 1.0])
def test_a_discount_that_cannot_rise_is_refused(gamma):
    with pytest.raises(ConfigError, match="needs one between 0 and 1"):
        linear_agent(RisingDiscountAgent, [0, 0], [0, 0], gamma=gamma)


def test_a_discount_that_starts_where_it_ends_is_refused():
    with pytest.raises(ConfigError, match="would stay at DQNAgent.gamma, 0.97"):
        linear_agent(RisingDiscountAgent, [0, 0], [0, 0], gamma=0.97)


def test_weight_decay_shrinks_the_online_kernel_alone():
    agent = linear_agent(WeightDecayAgent, [8, 8], [8, 8], decay=0.25)
    for network in (agent.online_network, agent.target_network):
        network.set_weights([np.full((2, 2), 4.0), np.full(2, 8.0)])
    agent.build()
    agent._train_op(batch([0], rewards=[8], discounts=[0]))  # no error, so no gradient
    kernel, bias = agent.online_network.get_weights()
    assert (kernel == 3).all() and (bias == 8).all()
    assert (agent.target_network.get_weights()[0] == 4).all()


def test_hl_gauss_stacks_on_a_scalar_target_and_not_on_a_distribution():
    assert issubclass(stack(MunchausenAgent, [HLGaussAgent]), MunchausenAgent)
    with pytest.raises(ConfigError, match="both replace _q_values"):
        stack(C51Agent, [HLGaussAgent])


def test_a_soft_sync_moves_only_the_target_and_only_by_tau():
    agent = linear_agent(SoftTargetAgent, [8, 0], [0, 4], tau=0.25)
    agent._run_sync_op()
    assert agent.target_network(ZERO).numpy().tolist() == [[2, 3]]
    assert agent.q_values(ZERO).tolist() == [[8, 0]]


def test_a_shift_repeats_the_edge_and_is_each_images_own():
    images = tf.constant([[[1, 2, 3], [4, 5, 6]]] * 2)
    shifted = shift(images, tf.constant([[0, 1], [-1, -4]]))
    assert shifted.numpy().tolist() == [[[2, 3, 3], [5, 6, 6]], [[1, 1, 1], [1, 1, 1]]]


def test_drq_shifts_by_up_to_four_and_brightens_past_255():
    agent = build("drq.gin", "nature_torso.hidden = [8]").agent
    images = np.zeros((2000, 11, 11, 1), np.uint8)
    images[:, 5, 5] = 250
    augmented = agent._augment(tf.constant(images)).numpy()
    _, rows, columns, _ = augmented.nonzero()
    assert set(rows) == set(columns) == set(range(1, 10))
    brightness = augmented.max(axis=(1, 2, 3))
    assert (brightness.min(), brightness.max()) == pytest.approx((225, 275))
    assert agent.online_network.inputs[0].dtype == "float32"


@pytest.mark.parametrize("name", slow_but_for(["c51", "qr", "iqn", "munchausen", "rainbow"], "c51"))
def test_fb_and_miim_stack_on_each_agent_from_gin_alone(name):
    files = [f"tuned/{name}_cartpole.gin", "variants/fb.gin", "variants/miim.gin"]
    quick = ["DQNAgent.min_replay_history = 10", "DQNAgent.target_update_period = 10"]
    agent = build(files, *quick, "FBAgent.k = 2").agent
    for _ in range(10):
        agent.observe(transitions([0.1, 0, 0, 0], 0, 1, count=2))
        agent.learn()
    assert (agent.updates, agent.syncs, int(agent.pull_backs)) == (5, 1, 3)
    assert all(np.array_equal(online, target) for online, target in agent._weight_pairs())


def test_miim_with_a_soft_target_is_refused():
    with pytest.raises(ConfigError, match="both replace _sync_op"):
        build(["cartpole.gin", "variants/soft_target.gin", "variants/miim.gin"])


def test_variants_that_would_share_an_attribute_are_refused():
    class Mine(DQNAgent):
        def __init__(self, *args, alpha=0.1, **kwargs):
            super().__init__(*args, **kwargs)
            self.alpha = alpha
            self.gamma = 0.5

    gin.bind_parameter("DQNAgent.network", linear_network)
    with pytest.raises(ConfigError, match="both set self.alpha"):
        create_agent(vector_task(), Mine, [FBAgent])


def test_a_setting_that_the_agent_never_reads_is_refused_unless_it_came_first():
    with pytest.raises(ConfigError, match="nothing in this run uses DQNAgent.double"):
        build("tuned/munchausen_cartpole.gin", "DQNAgent.double = True")
    notes = build("cartpole.gin", "create_agent.agent = @QRAgent").notes
    assert notes == ["DQNAgent.loss has no effect, because no hook of QRAgent reads it."]


def test_a_network_or_head_without_atoms_is_refused():
    with pytest.raises(ConfigError, match="must take atoms"):
        C51Agent(task=vector_task(), network=linear_network)
    gin.bind_parameter("q_network.torso", lambda x: x)
    gin.bind_parameter("q_network.head", lambda x, size: keras.layers.Dense(size)(x))
    with pytest.raises(ValueError, match="Give the head a parameter `atoms`"):
        C51Agent(task=vector_task())


@pytest.mark.parametrize(("module", "name"), [("fb", "FBAgent"), ("munchausen", "MunchausenAgent")])
@pytest.mark.slow
def test_a_copy_of_a_shipped_variant_is_the_same_agent(module, name, tmp_path):
    source = (ROOT / f"agents/dqn/{module}.py").read_text().replace(name, f"Copied{name}")
    (tmp_path / f"copied_{module}.py").write_text(source)
    (tmp_path / "a.gin").write_text(f"import copied_{module}\ninclude 'd3qn.gin'")
    results = []
    for each in (name, f"Copied{name}"):
        bindings = (f"create_agent.agent = @{each}", "DQNAgent.min_replay_history = 5")
        experiment = build(tmp_path / "a.gin", *bindings, "DQNAgent.epsilon_decay_period = 1")
        agent, calls = experiment.agent, Compiled.calls
        run_steps(experiment, 70)
        weights = [weight.tobytes() for weight in agent.online_network.get_weights()]
        notes = [note.replace("Copied", "") for note in experiment.notes]
        results.append((weights, Compiled.calls - calls, notes))
    assert results[0] == results[1]


@pytest.mark.parametrize(("steps", "expected"), [(1, (12, 2)), (3, (36, 6))])
def test_gradient_steps_multiply_the_updates_and_fb_still_counts_those(steps, expected):
    settings = {"min_replay_history": 0, "update_period": 2, "gradient_steps": steps, "k": 6}
    agent = linear_agent(FBAgent, [0], [0], **settings)
    agent.observe(transitions([0, 0], 0, 1, count=24))
    agent.learn()
    assert (agent.updates, int(agent.pull_backs)) == expected


@pytest.mark.slow
def test_der_is_dopamines():
    small = "create_atari_environment.screen_size = 16"  # 2 x 2 x 64 features
    experiment = build("der.gin", small)
    agent, frames = experiment.agent, np.full((1, 16, 16, 4), 99, np.uint8)
    shared, *streams = (layer for layer in agent.online_network.layers if hasattr(layer, "units"))
    assert (shared.units, sorted(layer.units for layer in streams)) == (512, [51, 6 * 51])
    assert shared.kernel_deviation.numpy() == pytest.approx(0.1 / 16)
    assert (agent.epsilon, agent.replay.sampler.beta) == (0, 0.5)
    assert experiment.settings["create_atari_environment.max_noops"] == "30"
    assert np.array_equal(agent.q_values(frames), agent.q_values(frames))
    assert not np.array_equal(*(agent._action_values.in_training(frames, None) for _ in range(2)))
