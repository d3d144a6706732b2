import keras
import numpy as np
import pytest

import networks
from networks import NoisyDense, dueling_head, mlp_torso, q_network
from networks.layers import Decorrelation
from networks.torsos import adaptive_max_pool
from tests.support import build


def test_nature_network_has_4_046_502_parameters_on_pong():
    network = networks.q_network(6, (84, 84, 4), "uint8")
    assert network.count_params() == 4_046_502
    assert network.inputs[0].dtype == "uint8"


@pytest.mark.parametrize(("centred", "expected"), [(True, [8, 9, 13]), (False, [11, 12, 16])])
def test_dueling_head_is_centred(centred, expected):
    features = keras.Input((1,))
    model = keras.Model(features, networks.dueling_head(features, 3, centred=centred))
    for layer in model.layers[1:]:
        layer.set_weights(
            [np.zeros((1, layer.units)), np.array([10] if layer.units == 1 else [1, 2, 6])]
        )
    assert model(np.zeros((2, 1), np.float32)).numpy().tolist() == [expected] * 2


def test_decorrelation_is_the_mean_squared_off_diagonal_entry():
    layer = Decorrelation(0.5)
    layer(np.float32([[1, 2], [3, 4]]))  # the Gram matrix is [[10, 14], [14, 20]]
    assert float(layer.losses[0]) == 0.5 * 14**2


def test_standardize_is_fitted_once_and_survives_a_constant_input():
    layer = networks.Standardize()
    layer.build((None, 2))
    layer.fit(np.float32([[1, 5], [5, 5]]))
    layer.fit(np.float32([[100, 0], [300, 9]]))
    assert layer(np.float32([[7, 6]])).numpy().tolist() == [[2, 1]]


def test_one_initializer_object_gives_each_layer_its_own_weights():
    x = keras.Input((8,))
    initializer = keras.initializers.HeNormal()
    model = keras.Model(x, networks.mlp_torso(x, hidden=(8, 8), initializer=initializer))
    assert not np.array_equal(model.get_weights()[0], model.get_weights()[2])


@pytest.mark.parametrize(
    ("config", "bindings", "expected"),
    [
        # The convolutions have 77,984, and a dense layer of 512 on them 3,965,440.
        ("c51.gin", [], 77_984 + 3_965_440 + 513 * 6 * 51),
        ("iqn.gin", [], 77_984 + 65 * 7744 + 3_965_440 + 513 * 6),
        ("rainbow.gin", [], 77_984 + 2 * (2 * 3_965_440 + 513 * 7 * 51)),
        ("dqn.gin", ["q_network.torso = @impala_torso"], 97_744 + 3873 * 256 + 257 * 6),
    ],
)
@pytest.mark.slow
def test_the_papers_networks_have_their_sizes(config, bindings, expected):
    assert build(config, *bindings).agent.online_network.count_params() == expected


def test_a_noisy_layer_has_the_papers_mean_and_variance():
    layer = NoisyDense(4000)
    layer.build((None, 4))
    mean = np.sum(layer.kernel, axis=0) + layer.bias.numpy()
    noise = np.array([layer(np.ones((2, 4), np.float32)) - mean for _ in range(300)])
    assert (noise[:, 0] == noise[:, 1]).all() and abs(noise.mean()) < 0.01
    # Each deviation is 0.5 / sqrt(4), and each factor's mean square is sqrt(2 / pi).
    square = np.sqrt(2 / np.pi)
    assert noise.var() == pytest.approx(0.25**2 * (4 * square + 1) * square, rel=0.3)


def test_each_implicit_quantile_depends_on_its_own_observation_and_fraction_alone():
    network = q_network(3, (2,), "float32", mlp_torso, dueling_head, quantile_embedding_dim=8)
    observations, fractions = (np.random.default_rng(0).random((4, n), np.float32) for n in (2, 5))
    together = network((observations, fractions)).numpy()
    alone = network((observations[2:3], fractions[2:3, 1:2])).numpy()
    np.testing.assert_allclose(together[2, :, 1], alone[0, :, 0], atol=1e-6)


def test_bounds_rescale_each_input_to_plus_or_minus_one():
    observations = keras.Input((2,))
    features = mlp_torso(observations, hidden=[], bounds=[(-1.2, 0.6), (0, 4)])
    rescaled = keras.Model(observations, features)(np.float32([[-1.2, 4], [-0.3, 1]]))
    np.testing.assert_allclose(rescaled, [[-1, 1], [0, -0.5]], atol=1e-6)


def test_the_fourier_basis_has_a_cosine_for_each_pair_of_multiples():
    observations = keras.Input((2,))
    features = networks.fourier_torso(observations, order=1, bounds=[(0, 3), (-1, 1)])
    cosines = keras.Model(observations, features)(np.float32([[1, 1]]))  # at 1/3 and 1
    np.testing.assert_allclose(cosines, [[-1, 0.5, -0.5]], atol=1e-6)


def test_adaptive_pooling_has_overlapping_windows():
    # Three rows give the windows 0-1 and 1-2, and four columns 0-1 and 2-3.
    image = np.array([[1, 2, 9, 0], [3, 0, 0, 4], [0, 7, 1, 0]], np.float32)
    pooled = adaptive_max_pool(image[None, :, :, None], 2)
    assert np.array_equal(pooled[0, :, :, 0], [[3, 9], [7, 4]])


def test_spectral_norm_holds_the_residual_kernels_alone():
    x = keras.Input((8, 8, 1), dtype="uint8")
    torso = networks.impala_torso(x, [2], [], "ones", spectral_norm=True, pool_to=3)
    model = keras.Model(x, torso)
    assert model(np.ones((1, 8, 8, 1), np.uint8), training=True).shape == (1, 3 * 3 * 2)
    first, *blocks = (weight for weight in model.get_weights() if weight.ndim == 4)
    # An 18 by 2 matrix of ones has the norm 6.
    assert (first == 1).all() and np.array(blocks) == pytest.approx(1 / 6)


def test_still_gain_scales_what_the_frames_share_and_not_their_differences():
    x = keras.Input((8, 8, 2), dtype="uint8")
    torso = networks.conv_torso(x, [(1, 1, 1)], [], deviation=1.0, still_gain=0.25)
    model = keras.Model(x, torso)
    kernel, _ = model.trainable_weights
    kernel.assign(np.reshape([1.0, 3.0], kernel.shape))
    image = np.zeros((1, 8, 8, 2), np.uint8)
    image[0, 0, :2] = [[8, 8], [0, 8]]
    # The still pixel is seen as (2, 2). The other, 4 ± 4, is seen as 1 ± 4, or (-3, 5).
    assert model(image).numpy()[0, :3].tolist() == [8, 12, 0]


def test_pooled_torso_knows_a_pattern_wherever_it_is():
    boards = keras.Input((10, 10, 2))
    model = keras.Model(boards, networks.pooled_torso(boards, whole_board=5))
    whole = next(layer for layer in model.layers if getattr(layer, "units", 0) == 5)
    whole.kernel.assign(np.zeros((200, 5)))
    here, there, other = given = np.zeros((3, 10, 10, 2), np.float32)
    here[2, 2, 0] = here[2, 3, 1] = there[6, 5, 0] = there[6, 6, 1] = 255
    other[2, 2, 0] = other[3, 2, 1] = 255
    features = model(given).numpy()
    np.testing.assert_allclose(features[0], features[1], atol=1e-5)
    assert np.abs(features[0] - features[2]).max() > 0.01
