import keras
import pytest
import tensorflow as tf

from agents.errors import ConfigError
from agents.optimizers import FusedAdam, FusedRMSProp, create_optimizer
from agents.schedules import cosine_decay


def after_one_step(optimizer, *gradients):
    variables = [keras.Variable(0.0) for _ in gradients]
    optimizer = create_optimizer(optimizer)
    optimizer.build(variables)
    optimizer.apply([tf.constant(gradient) for gradient in gradients], variables)
    return [float(variable.numpy()) for variable in variables]


@pytest.mark.parametrize(("centered", "denominator"), [(True, 4), (False, 5)])
def test_rmsprop_starts_its_mean_square_at_one(centered, denominator):
    # ms = (1 + 36) / 2 = 18.5 and mg = 3, so with epsilon 6.5 the root is of 16, or of 25.
    optimizer = FusedRMSProp(1.0, decay=0.5, epsilon=6.5, centered=centered)
    assert after_one_step(optimizer, 6.0) == pytest.approx([-6 / denominator])


def test_adam_adds_epsilon_before_the_bias_correction():
    # m = 2, sqrt(v) = 2, and the rate is corrected by sqrt(0.25) / 0.5 = 1.
    assert after_one_step(FusedAdam(1.0, 0.5, 0.75, epsilon=3.0), 4.0) == pytest.approx([-2 / 5])


def test_clipping_is_by_the_global_norm():
    # (3, 4) becomes (0.6, 0.8). With no averaging, Adam's step is g / (|g| + 1).
    optimizer = FusedAdam(1.0, 0.0, 0.0, epsilon=1.0, global_clipnorm=1.0)
    assert after_one_step(optimizer, 3.0, 4.0) == pytest.approx([-0.6 / 1.6, -0.8 / 1.8])


def test_a_keras_optimizer_works():
    assert after_one_step(keras.optimizers.SGD(0.5), 4.0) == [-2]


@pytest.mark.parametrize(("updates", "rate"), [(0, 2), (50, 1.1), (100, 0.2), (999, 0.2)])
def test_cosine_decay(updates, rate):
    assert float(cosine_decay(tf.constant(updates), 2.0, 100, 0.1)) == pytest.approx(rate)


def test_adam_can_add_epsilon_after_the_correction_as_optax_does():
    # The corrected mean and root are both 4.
    optimizer = FusedAdam(1.0, 0.5, 0.75, epsilon=3.0, epsilon_after_correction=True)
    assert after_one_step(optimizer, 4.0) == pytest.approx([-4 / 7])


def test_rmsprop_can_start_at_zero_as_optax_does():
    optimizer = FusedRMSProp(1.0, decay=0.5, epsilon=7.0, centered=False, initial_mean_square=0)
    assert after_one_step(optimizer, 6.0) == pytest.approx([-6 / 5])  # the root of 18 + 7


def test_rmsprop_can_add_epsilon_to_the_root_as_pytorch_does():
    optimizer = FusedRMSProp(1.0, 0.5, epsilon=2.0, initial_mean_square=0, epsilon_after_root=True)
    assert after_one_step(optimizer, 6.0) == pytest.approx([-6 / 5])  # the root of 18 - 9, plus 2


@pytest.mark.parametrize(
    ("name", "step"),  # the first, for a gradient of 4, by each one's formula and Keras' defaults
    [
        ("Adam", 1e-3),
        ("AdamW", 1e-3),
        ("Lion", 1e-3),
        ("RMSprop", 1e-3 / 0.1**0.5),
        ("SGD", 0.04),
        ("Adafactor", 1e-6),
        ("Ftrl", 4e-3 / 16.1**0.5),
    ],
)
def test_keras_own_defaults_pass_the_check_of_its_settings(name, step):
    assert after_one_step(getattr(keras.optimizers, name), 4.0) == pytest.approx([-step], rel=1e-3)


def test_rectified_adam_is_momentum_for_five_steps_and_then_a_share_of_adam():
    weight, optimizer = tf.Variable(0.0), FusedAdam(0.1, rectified=True)
    optimizer.build([weight])
    steps = []
    for _ in range(6):
        before = weight.numpy()
        optimizer.apply([tf.constant(2.0)], [weight])
        steps.append(before - weight.numpy())
    # At step 6, rho is 5.9942 of at most 1999: the root of 1.9942 * 3.9942 * 1999 / (1995 * 1997 *
    # 5.9942) is 0.02582. With a constant gradient, Adam's own step is the rate.
    assert steps == pytest.approx([0.1 * 2] * 5 + [0.1 * 0.02582], rel=1e-3)


def test_a_loss_without_any_gradient_is_refused():
    variable, optimizer = tf.Variable(1.0), FusedAdam()
    optimizer.build([variable])
    with pytest.raises(ConfigError, match="The loss has no gradient"):
        optimizer.minimize(lambda: tf.stop_gradient(variable) ** 2, [variable])
