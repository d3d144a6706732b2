import re

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from agents import ConfigError
from runners.environments.adapter import Adapter
from runners.environments.parts import Misfit

BYTES = spaces.Box(0, 255, (2,), np.uint8)
PICTURE = spaces.Box(0, 255, (2, 2, 3), np.uint8)
NESTED = spaces.Dict(
    cell=spaces.Discrete(3, start=-1),
    pair=spaces.Tuple([spaces.MultiDiscrete([2, 3], start=[1, 0]), spaces.MultiBinary(2)]),
    picture=PICTURE,
    speed=spaces.Box(-1, 1, (), np.float64),
)
SPACES = [
    NESTED,
    spaces.Discrete(4, start=2),
    spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]),
    spaces.Dict(lamp=spaces.Box(0, 1, (1,))),
    spaces.Dict(word=spaces.Text(3)),
    spaces.Box(-1, 1, (1,), np.float64),
    PICTURE,
]


def adapter(space):
    return Adapter(space, spaces.Discrete(2))


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (spaces.Discrete(3), -1, "the observation -1"),
        (spaces.Discrete(3, start=1), np.int64(0), "the observation 0"),
        (spaces.Discrete(3), 1.5, "1.5 to 1.5, not as int64"),
        (spaces.Discrete(3), np.array([0, 2]), "of shape (2,)"),
        (spaces.MultiDiscrete([2, 2]), np.array([2, 0]), "the observation [2 0]"),
        (spaces.MultiDiscrete([2, 2]), np.array([0, -1]), "the observation [ 0 -1]"),
        (spaces.MultiBinary(2), [0.9, 0], "not as int8"),
        (BYTES, [1.9, 2.7], "1.9 to 2.7, not as uint8"),
        (spaces.Dict(lamp=BYTES), {"lamp": np.float32([0.9, 0])}, "not as uint8 at ['lamp']"),
        (spaces.Dict(lamp=BYTES), {"lamb": [0, 0]}, "the observation {'lamb'"),
        (spaces.Dict(a=PICTURE), {"a": np.zeros((3, 2, 2), np.uint8)}, "shape (3, 2, 2) at ['a']"),
        (spaces.Dict(a=PICTURE), {"a": np.full((2, 2, 3), 0.5)}, "not as uint8 at ['a']"),
        (spaces.Tuple([BYTES, BYTES]), ([1, 2, 3], [4]), "shape (3,) at [0]"),
        (spaces.Tuple([spaces.Dict(a=spaces.Discrete(2))]), ({"a": -1},), "-1 at [0]['a']"),
        (spaces.OneOf([BYTES, spaces.Discrete(2)]), (1, -1), "-1 at [1]"),
    ],
)
def test_a_part_that_would_be_misread_is_refused(space, value, message):
    with pytest.raises(Misfit, match=re.escape(message)):
        adapter(space).observation(value)


def test_liberties_that_change_no_value_are_taken_as_meant():
    space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 1, (1,)), c=BYTES)
    given = {"c": [3.0, 4.0], "b": 7, "a": np.array([1]), "more": None}
    assert adapter(space).observation(given).tolist() == [0, 1, 7, 3, 4]
    assert adapter(PICTURE).observation(np.full((2, 2, 3), 127.5)).max() == 127


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_one_a_list_and_a_vector_batch_are_read_as_gymnasium_flattens_them(space, count):
    batched = batch_space(space, count)
    batched.seed(count)
    batch = batched.sample()
    rows = list(iterate(batched, batch))
    expected = np.float32([spaces.flatten(space, row) for row in rows])
    for given, size, one in ((batch, count, False), (rows, count, False), (rows[0], 1, True)):
        seen, single = adapter(space).observations(given, None, None)
        assert single == one
        np.testing.assert_array_equal(seen.values.reshape(size, -1), expected[:size])


def test_a_vector_environments_infos_go_to_their_rows():
    envs = gymnasium.make_vec("Taxi-v4", 3, vectorization_mode="sync")
    batch, info = envs.reset(seed=0)
    info |= {"rare": np.array([0, 7, 0]), "_rare": np.array([False, True, False])}
    seen, _ = adapter(envs.single_observation_space).observations(batch, info, [True, False, True])
    assert [each.get("rare") for each in seen.infos] == [None, 7, None]
    assert (np.array([each["action_mask"] for each in seen.infos]) == info["action_mask"]).all()
    assert seen.first.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("given", "info", "message"),
    [
        ({"a": [np.nan], "b": [1]}, None, "a NaN"),
        ({"a": [0, 1], "b": []}, None, r"shape \(2,\) at \['a'\]"),
        ({"a": [[0], [1]], "b": [[1]]}, None, r"shape \(2, 1\) at \['a'\]"),
        ([], None, "an empty batch"),
        ({"a": [[0], [1]], "b": [[1], [0]]}, [{}], "an info and a first for each"),
        ({"a": [[0], [1]], "b": [[1], [0]]}, {"mask": [1, 1, 0]}, "no row for each"),
    ],
)
def test_a_policy_refuses_what_is_no_observation(given, info, message):
    space = spaces.Dict(a=spaces.Box(0, 1, (1,)), b=spaces.Box(0, 1, (1,)))
    with pytest.raises(ConfigError, match=message):
        adapter(space).observations(given, info, None)
