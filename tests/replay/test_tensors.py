"""The replay of the compiled loop, against the one on the host and against hand-worked numbers."""

import numpy as np
import pytest
import tensorflow as tf

from agents import Transitions
from replay import PrioritizedSampler, ReplayBuffer
from replay.tensors import TensorReplay
from replay.words import Field

ENVS = 2


def buffer(horizon=1, capacity=1000, **settings):
    rng = np.random.default_rng(0)
    return ReplayBuffer(
        (1,),
        np.float32,
        rng,
        update_horizon=horizon,
        gamma=0.5,
        replay_capacity=capacity,
        **settings,
    )


def filled(like, ticks, horizon=1, host=None):
    """Step t of environment i sees 10 * t + i, and leads to that plus 10."""
    replay, rng = TensorReplay(like, ENVS, horizon, False), np.random.default_rng(1)
    add, index = tf.function(replay.add, jit_compile=True), np.zeros(ENVS, np.int32)
    for t in range(ticks):
        seen, ends = np.float32(10 * t + np.arange(ENVS))[:, None], rng.integers(8, size=ENVS)
        extras = {n: seen[:, 0] + len(n) for n in like.blank_batch().extras}
        fields = (
            seen,
            np.int32(ends),
            np.float32(rng.integers(9, size=ENVS)),
            seen + 10,
            ends == 0,
            ends == 1,
        )
        steps = Transitions(np.arange(ENVS), *fields, ends < 2, (), extras)
        index = add(tf.constant(replay.place(t), tf.int32), index, steps)
        for i in range(ENVS) if host is not None else ():
            host.add(i, *(field[i] for field in fields), {n: v[i] for n, v in extras.items()})
    return replay


@pytest.mark.parametrize(("horizon", "capacity"), [(1, 1000), (3, 40)])
def test_it_draws_the_transitions_and_sequences_that_the_host_holds(horizon, capacity):
    like, host = buffer(horizon, capacity, batch_size=40), buffer(horizon)
    for each in (like, host):
        each.add_extra("mark", with_next=True)
        each.draw_sequences(3, before=2)
    replay = filled(like, 50, horizon, host)
    draws = np.concatenate(replay.draws(np.full(20, 50)))
    sample = tf.function(replay.sample, jit_compile=True)
    ours = sample(tf.constant(replay.place(50), tf.int32), draws, 0.5)[1].map(np.array)
    newest, seen = 50 - horizon, ours.observations[:, 0]
    oldest = max(newest + 1 - capacity // ENVS, 0)
    assert set(seen) == {10 * t + i for t in range(oldest, newest + 1) for i in range(ENVS)}
    slot_of = {o: slot for slot, (o,) in enumerate(host.gather(np.arange(len(host))).observations)}
    slots = np.array([slot_of[each] for each in seen])
    theirs = host.gather(slots)._replace(sequence=host.sequences(slots, 3, before=2))
    whole = (seen // 10 >= oldest + 2 * (oldest > 0)) & (seen // 10 <= newest - 2)
    for a, b in zip(tf.nest.flatten(ours), tf.nest.flatten(theirs), strict=True):
        np.testing.assert_array_equal(a[whole], b[whole])
    times = ours.sequence.observations // 10
    assert (times.min(), times.max()) == (oldest, newest)


def test_priorities_decide_the_shares_and_the_weights():
    sampler = PrioritizedSampler(exponent=0.5, offset=1e-9, beta=1.0)
    like = buffer(2, 600, batch_size=500, sampler=sampler)
    replay = filled(like, 3, horizon=2)
    replay.update_priorities(tf.constant([0, 1, 2]), tf.constant([0.0, 4.0, 25.0]))
    sample = tf.function(replay.sample, jit_compile=True)
    results = [sample(tf.constant(3), draws, 0.5) for draws in replay.draws(np.full(20, 3))]
    slots = np.concatenate([slots for slots, _ in results])
    # Slot 3 keeps the priority of a new step, 1. Slots 4 and 5 have no whole return yet.
    assert np.bincount(slots) / len(slots) == pytest.approx([0, 2 / 8, 5 / 8, 1 / 8], abs=0.015)
    assert sorted(set(results[0][1].weights.numpy())) == pytest.approx([1 / 5, 1 / 2, 1])


@pytest.mark.parametrize(
    ("dtype", "binary"),
    [("uint8", True), ("uint8", False), ("bool", False), ("int64", False), ("float64", False)],
)
def test_a_field_comes_back_as_it_was_packed(dtype, binary):
    values = np.random.default_rng(0).integers(2 if binary else 250, size=(3, 7, 5)).astype(dtype)
    field = Field((7, 5), np.dtype(dtype), binary)
    words = field.pack(values)
    assert words.shape == (3, 2 if binary else 35 * max(values.itemsize // 4, 1))
    np.testing.assert_array_equal(field.unpack(words), values, strict=True)
