import numpy as np
import pytest

from replay import PrioritizedSampler, ReplayBuffer, UniformSampler
from replay.sum_tree import SumTree


def sampler_with(errors, **settings):
    sampler = PrioritizedSampler(**settings)
    for slot in range(len(errors)):
        sampler.add(slot)
    sampler.update(np.arange(len(errors)), np.array(errors))
    return sampler


@pytest.mark.parametrize("steps", [3, 8])
def test_priorities_1_2_and_7_are_drawn_10_20_and_70_percent_of_the_time(steps):
    sampler = PrioritizedSampler(exponent=1.0)
    rng = np.random.default_rng(0)
    buffer = ReplayBuffer((1,), np.float32, rng, replay_capacity=3, batch_size=3, sampler=sampler)
    for t in range(steps):  # eight steps wrap the ring twice
        buffer.add(0, np.float32([t]), 0, float(t - steps + 3), np.float32([t + 1]))
    rewards = buffer.gather(np.arange(3)).rewards.astype(int)
    sampler.update(np.arange(3), np.array([1.0, 2.0, 7.0])[rewards])
    drawn = np.concatenate([buffer.sample()[1].rewards for _ in range(3000)]).astype(int)
    np.testing.assert_allclose(np.bincount(drawn) / len(drawn), [0.1, 0.2, 0.7], atol=0.015)


def test_weights_are_scaled_by_the_largest_in_the_batch():
    sampler = sampler_with([1.0, 16.0], exponent=0.5, beta=0.5)  # priorities 1 and 4
    slots, weights = sampler.sample(2, 10, np.random.default_rng(0))
    np.testing.assert_allclose(weights, np.where(slots == 0, 1, 0.5), rtol=1e-5)
    assert slots.tolist().count(0) == 2


def test_a_new_transition_gets_the_largest_priority_so_far():
    sampler = sampler_with([9.0, 1.0], exponent=1.0)
    sampler.update(np.array([0]), np.array([2.0]))
    sampler.add(2)
    np.testing.assert_allclose(sampler.get_state()["priorities"], [2, 1, 9], rtol=1e-5)


def test_beta_rises_with_each_update_up_to_one():
    sampler = sampler_with([1.0], beta=0.0, beta_increment=0.4)
    seen = [sampler.beta]
    for _ in range(2):
        sampler.update(np.array([0]), np.array([1.0]))
        seen.append(sampler.beta)
    assert seen == [0.4, 0.8, 1.0]


def test_uniform_draws_cover_every_slot_evenly():
    slots, weights = UniformSampler().sample(4, 20_000, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(slots) / 20_000, [0.25] * 4, atol=0.015)
    assert set(weights) == {1}


@pytest.mark.parametrize("size", [1, 31, 32, 33, 1024, 1025, 40_000])
def test_sum_tree_agrees_with_a_cumulative_sum(size):
    rng, tree, values = np.random.default_rng(size), SumTree(), np.zeros(size)
    for _ in range(5):
        indices = np.unique(rng.integers(size, size=50))
        values[indices] = rng.integers(1, 9, len(indices))
        tree.set(indices, values[indices])
        fractions = np.append(rng.random(200), [0, np.nextafter(1, 0)])
        expected = np.cumsum(values).searchsorted(fractions * values.sum(), "right")
        assert tree.total == values.sum()
        assert tree.find(fractions).tolist() == expected.tolist()
        assert values[tree.find(np.ones(1))] > 0  # rounding can give a fraction of exactly 1
