import threading

import numpy as np

from replay import ReplayBuffer, Sampler
from replay.drawing import DrawAhead


class Everything(Sampler):
    def sample(self, size, count, rng):
        return np.arange(count) % size, np.ones(count, np.float32)


def fill(buffer, rewards):
    for reward in rewards:
        buffer.add(0, np.float32([0]), 0, reward, np.float32([0]))
    return buffer


def ring_of_four(sampler=Everything):
    return ReplayBuffer((1,), np.float32, None, replay_capacity=4, batch_size=4, sampler=sampler)


def test_a_batch_is_one_update_old_and_knows_its_overwritten_slots():
    buffer, ahead = fill(ring_of_four(), range(7)), DrawAhead()
    _, batch, held = ahead.take(buffer)
    assert (batch.rewards.tolist(), held.all()) == ([4, 5, 6, 3], True)
    assert ahead.during(buffer, lambda: "the update's result") == "the update's result"
    _, batch, held = ahead.take(fill(buffer, [7, 8]))  # into slots 3 and 0
    assert (batch.rewards.tolist(), held.tolist()) == ([4, 5, 6, 3], [False, True, True, False])
    ahead.during(buffer, lambda: None)
    assert ahead.take(buffer)[1].rewards.tolist() == [8, 5, 6, 7]


def test_a_batch_is_drawn_while_the_update_runs():
    both = threading.Barrier(2, timeout=60)

    class Meeting(Everything):
        def sample(self, size, count, rng):
            both.wait()
            return super().sample(size, count, rng)

    assert DrawAhead().during(fill(ring_of_four(Meeting), [0]), both.wait) in (0, 1)


def test_a_batch_of_an_earlier_size_is_drawn_again():
    buffer, ahead = fill(ring_of_four(), range(4)), DrawAhead()
    ahead.during(buffer, lambda: None)
    buffer.batch_size = 2
    assert ahead.take(buffer)[1].rewards.tolist() == [0, 1]
