import keras
import numpy as np
import pytest

import networks
from networks.layers import Decorrelation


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
