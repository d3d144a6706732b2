import gin
import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from agents import ConfigError, DrQAgent, Task, create_agent
from networks import Images, conv_torso, impala_torso, nature_torso
from runners.environments.adapter import Adapter
from tests.support import slow_but_for

PIXELS = 255 * np.random.default_rng(0).integers(2, size=(2, 20, 20, 3)).astype(np.uint8)

TORSOS = {"nature": nature_torso, "conv": conv_torso, "impala": impala_torso}


def agent_for(space, torso=nature_torso, **options):
    gin.bind_parameter("q_network.torso", torso)
    seen = Adapter(space, spaces.Discrete(2)).observation_space
    return create_agent(Task(seen, spaces.Discrete(2)), **options)


def values(images, high, torso):
    agent = agent_for(spaces.Box(0, high, images.shape[1:], images.dtype), torso)
    return agent.online_network(images.astype(agent.task.observation_space.dtype)).numpy()


@pytest.mark.parametrize("name", slow_but_for(TORSOS, "nature"))
def test_one_picture_gives_the_same_values_in_every_form(name):
    torso = TORSOS[name]
    gin.parse_config("conv_torso.layers = [(4, 3, 2)]\nimpala_torso.channels = [2]")
    expected = values(PIXELS, 255, torso)
    forms = [
        (PIXELS / 255, 1), (PIXELS.astype(np.float32), 255), (PIXELS > 0, 1), (PIXELS // 255, 1),
        (PIXELS.transpose(0, 3, 1, 2), 255),
    ]  # fmt: skip
    for images, high in forms:
        np.testing.assert_allclose(values(images, high, torso), expected, atol=1e-5)
    grey, with_axis = values(PIXELS[..., 0] / 255, 1, torso), values(PIXELS[..., :1], 255, torso)
    np.testing.assert_allclose(grey, with_axis, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "first"),
    [
        ((4, 84, 84), True), ((3, 210, 160), True), ((4, 10, 10), True), ((210, 160, 3), False),
        ((7, 7, 20), False), ((8, 12, 3), False), ((10, 10, 10), None), ((6, 8, 12), None),
    ],
)  # fmt: skip
def test_the_shape_says_where_the_channels_are_or_the_setting_must(shape, first):
    if first is not None:
        assert Images().channels_first(shape) == first
        return
    with pytest.raises(ConfigError, match="Bind Images.channels"):
        agent_for(spaces.Box(0, 1, shape))
    assert Images("first").channels_first(shape) and not Images("last").channels_first(shape)


@pytest.mark.parametrize("high", [np.inf, np.finfo(np.float32).max])
def test_pixels_with_no_bound_need_the_setting(high):
    with pytest.raises(ConfigError, match="bind Images.pixel_max"):
        agent_for(spaces.Box(0, high, (20, 20, 3)))
    gin.bind_parameter("Images.pixel_max", 4.0)
    assert agent_for(spaces.Box(0, high, (20, 20, 3))).online_network.layers[1].factor == 0.25


def test_white_after_a_users_layers_needs_the_setting_but_a_stored_run_goes_on():
    scale, space = keras.layers.Rescaling(255), spaces.Box(0, 1, (20, 20, 3))
    with pytest.raises(ConfigError, match="Bind Images.pixel_max"):
        agent_for(space, lambda x: nature_torso(scale(x)))
    agent = create_agent(Task(space, spaces.Discrete(2), strict=False))
    assert "Bind Images.pixel_max" in agent.notes[0]
    np.testing.assert_allclose(
        agent.online_network(keras.ops.cast(PIXELS / 255, "float32")),
        values(PIXELS, 255, nature_torso),
        atol=1e-5,
    )


def test_a_user_who_rescales_is_not_divided_again_but_one_who_pads_needs_no_setting():
    space = spaces.Box(0, 255, (20, 20, 3), np.uint8)
    with pytest.raises(ConfigError, match="take a pixel of 255 to 1, .* Bind Images.pixel_max"):
        agent_for(space, lambda x: nature_torso(keras.layers.Rescaling(1 / 255)(x)))
    assert not agent_for(space, lambda x: nature_torso(keras.layers.ZeroPadding2D(2)(x))).notes


def test_drq_shifts_rows_and_columns_and_never_channels():
    agent = agent_for(spaces.Box(0, 255, (3, 20, 20), np.uint8), agent=DrQAgent)
    images = np.zeros((200, 3, 20, 20), np.uint8)
    images[:, 1, 9, 9] = 1
    _, channels, rows, columns = agent._augment(tf.constant(images)).numpy().nonzero()
    assert set(channels) == {1} and set(rows) == set(columns) == set(range(5, 14))
