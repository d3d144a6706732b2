"""Extras, sequences, and returns that change: all that follows an episode through the replay."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay import PrioritizedSampler, ReplayBuffer, ReplayError, UniformSampler
from runners.storage import state


def new_replay(capacity=100, **settings):
    replay = ReplayBuffer(
        (1,), np.float32, np.random.default_rng(0), replay_capacity=capacity, batch_size=2,
        **settings,
    )  # fmt: skip
    replay.add_extra("twice", with_next=True)
    return replay


def add(replay, env_id, seen, reward, *ends):
    """A step from the observation `seen` to the next whole number."""
    extras = {"twice": 2 * seen, "next_twice": 2 * seen + 2}
    replay.add(env_id, np.float32([seen]), 0, reward, np.float32([seen + 1]), *ends, extras=extras)


def test_an_extra_goes_with_the_first_step_and_its_next_with_the_last():
    replay = new_replay(update_horizon=3)
    for seen in range(10, 14):
        add(replay, 0, seen, 0.0)
    batch = replay.gather(np.array([1, 0]))
    assert batch.extras["twice"].tolist() == [22, 20]
    assert batch.extras["next_twice"].tolist() == [28, 26]


def test_stored_steps_take_a_new_discount_and_horizon():
    replay = new_replay(gamma=0.9)
    for seen, reward in enumerate([1.0, 2.0, 4.0, 8.0]):
        add(replay, 0, seen, reward, seen == 3)
        add(replay, 1, 100 + seen, 1000.0)  # a decoy lies between any two
    replay.set_returns(0.5, 3)
    batch = replay.gather(np.array([0, 2, 4]))
    assert batch.rewards.tolist() == [1 + 1 + 1, 2 + 2 + 2, 4 + 4]
    assert batch.discounts.tolist() == [0.125, 0, 0]
    assert batch.next_observations[:, 0].tolist() == [3, 4, 4]


def test_a_sequence_stops_at_both_ends_of_its_episode():
    replay = new_replay()
    for seen in (0, 1, 10, 11, 12, 20):
        add(replay, 0, seen, 0.0, seen == 1, seen == 12)
    steps = replay.sequences(np.array([3]), length=3, before=2, weights=np.float32([0.5]))
    assert steps.observations[0, :, 0].tolist() == [10, 10, 11, 12, 12]
    assert steps.weights.tolist() == [[0, 0.5, 0.5, 0.5, 0]]
    assert steps.extras["twice"].tolist() == [[20, 20, 22, 24, 24]]


@given(
    st.lists(st.tuples(st.integers(0, 2), st.sampled_from([0, 0, 0, 0, 1, 2])), min_size=20),
    st.integers(2, 30), st.integers(1, 4), st.integers(1, 5),
)  # fmt: skip
def test_links_agree_with_the_episodes_through_overwrites_and_resumes(steps, capacity, old, new):
    replay, now, ends = new_replay(capacity, update_horizon=old), [0, 1000, 2000], {}
    for count, (env_id, end) in enumerate(steps):
        seen = now[env_id]
        add(replay, env_id, seen, seen % 7, end == 2, end == 1)
        ends[seen], now[env_id] = end, seen + (3 if end else 1)
        if count == 12:
            replay.set_returns(0.5, new)
            replay = state.restore(new_replay(capacity), state.capture(replay, "r"), "r")
        if count % 5 == 0 and len(replay):
            replay.sample()
    slots = np.arange(len(replay))
    batch, around = replay.gather(slots), replay.sequences(slots, 4, 3)
    held = set(batch.observations[:, 0].tolist())
    for i, seen in enumerate(batch.observations[:, 0].astype(int).tolist()):
        for offset in range(-3, 4):
            between = range(min(seen, seen + offset), max(seen, seen + offset) + 1)
            assert around.weights[i, 3 + offset] == held.issuperset(between)
        real = around.weights[i] > 0
        assert (around.observations[i, real, 0] == seen + np.arange(-3, 4)[real]).all()
        reached = int(batch.next_observations[i, 0])
        assert batch.extras["next_twice"][i] == 2 * reached
        if seen + 1 in held or ends[seen]:  # else it is the newest, and keeps its sum
            count = reached - seen
            assert count == new or ends[reached - 1] or (count < new and reached + 1 not in held)
            total = sum(0.5**k * ((seen + k) % 7) for k in range(count))
            assert batch.rewards[i] == pytest.approx(total)
            assert batch.discounts[i] == (ends[reached - 1] != 2) * 0.5**count


def test_a_second_sampler_takes_over_and_stays_in_charge_after_a_resume():
    def with_both():
        replay = new_replay()
        replay.add_sampler(PrioritizedSampler(exponent=1.0))
        return replay

    replay = with_both()
    for seen in range(50):
        add(replay, 0, seen, 0.0)
    replay.sampler = replay.samplers[1]
    replay.sampler.update(np.arange(50), np.float32(np.arange(50) == 7))
    replay = state.restore(with_both(), state.capture(replay, "r"), "r")
    assert replay.sample()[0].tolist() == [7, 7]
    with pytest.raises(ReplayError, match="add_sampler must be called in the constructor"):
        replay.sampler = UniformSampler()


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        ({"twice": 1}, "lacks its extra 'next_twice'"),
        ({"twice": 1, "next_twice": 1, "other": 1}, "extra 'other', which the replay does not"),
        ({"twice": [1, 2], "next_twice": 1}, r"shape \(2,\)"),
    ],
)
def test_extras_that_were_not_declared_so_are_named(extras, message):
    with pytest.raises(ReplayError, match=message):
        new_replay().add(0, np.zeros(1), 0, 0.0, np.zeros(1), extras=extras)
