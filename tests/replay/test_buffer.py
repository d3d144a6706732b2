import gin
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import replay.buffer
import replay.frames
import replay.ring
from replay import CapacityError, ReplayBuffer
from runners.storage import state


def scalar_buffer(**kwargs):
    return ReplayBuffer((1,), np.float32, np.random.default_rng(0), batch_size=1, **kwargs)


def play(buffer, rewards, **ending):
    """Observations count 0, 1, 2, ... and the last step ends as `ending` says."""
    for t, reward in enumerate(rewards):
        flags = ending if t == len(rewards) - 1 else {}
        buffer.add(0, np.float32([t]), 0, reward, np.float32([t + 1]), **flags)
    return buffer.gather(np.arange(len(buffer)))


def test_n_step_return_stops_at_a_termination():
    buffer = scalar_buffer(update_horizon=3, gamma=0.5)
    play(buffer, [1, 2, 4, 8], terminated=True)
    batch = play(buffer, [1000])  # a decoy from the next episode
    assert batch.rewards.tolist() == [1 + 1 + 1, 2 + 2 + 2, 4 + 4, 8]
    assert batch.discounts.tolist() == [0.125, 0, 0, 0]


def test_n_step_return_bootstraps_from_the_real_last_observation_at_a_time_limit():
    buffer = scalar_buffer(update_horizon=3, gamma=0.5)
    play(buffer, [1, 2, 4, 8], truncated=True)
    batch = play(buffer, [1000])
    assert batch.discounts.tolist() == [0.125, 0.125, 0.25, 0.5]
    assert batch.next_observations.ravel().tolist() == [3, 4, 4, 4]


def test_an_abandoned_episode_ends_like_a_time_limit():
    buffer = scalar_buffer(update_horizon=3, gamma=0.5)
    play(buffer, [1, 2])
    buffer.end_episode(0)
    assert play(buffer, []).discounts.tolist() == [0.25, 0.5]


def test_a_capacity_below_the_batch_is_refused():
    with pytest.raises(CapacityError, match="at least 32"):
        ReplayBuffer((1,), np.float32, np.random.default_rng(0), replay_capacity=31)


def test_memory_is_taken_only_as_the_buffer_fills():
    buffer = scalar_buffer(replay_capacity=10**15)
    assert len(play(buffer, [0] * 3000).rewards) == 3000


class NaiveReplay:
    """Whole observations in lists. Each n-step transition is worked out from its episode."""

    def __init__(self, horizon, gamma):
        self.horizon, self.gamma, self.episodes, self.complete = horizon, gamma, {}, []

    def add(self, env, observation, action, reward, next_observation, terminated, truncated):
        steps = self.episodes.setdefault(env, [])
        steps.append((observation, action, reward))
        first = len(steps) - self.horizon
        ended = terminated or truncated
        for t in range(max(first, 0), len(steps) if ended else first + 1):
            total = sum(self.gamma**k * step[2] for k, step in enumerate(steps[t:]))
            discount = 0 if terminated else self.gamma ** (len(steps) - t)
            self.complete.append((steps[t][0], steps[t][1], total, discount, next_observation))
        if ended:
            del self.episodes[env]


@pytest.mark.parametrize("seed", range(40))
def test_replay_agrees_with_a_naive_model(seed, monkeypatch):
    # Small blocks, so that frames are released and segments recur within a short test.
    for module in (replay.frames, replay.buffer):
        monkeypatch.setattr(module, "BLOCK_FRAMES", 8)
    monkeypatch.setattr(replay.ring, "SEGMENT_ROWS", 8)
    monkeypatch.setattr(replay.ring, "_FIRST_ALLOCATION", 4)
    rng = np.random.default_rng(seed)
    envs, horizon, capacity = rng.integers(1, 6), rng.integers(1, 6), rng.integers(1, 70)
    stack, side = int(rng.choice([1, 3, 4])), int(rng.choice([2, 24]))
    dtype = [np.uint8, np.float32][seed % 2]
    settings = {"stack_size": stack, "update_horizon": horizon, "gamma": 0.9, "batch_size": 1}
    settings |= {"replay_capacity": int(capacity), "compress": seed % 3 > 0}

    def new_buffer():
        return ReplayBuffer((side, side, stack), dtype, np.random.default_rng(0), **settings)

    def push(observation):
        frame = rng.integers(1, 255, (side, side, 1)).astype(dtype)
        return np.concatenate([observation[..., 1:], frame], axis=-1)

    buffer, naive, blank = (
        new_buffer(),
        NaiveReplay(horizon, 0.9),
        np.zeros((side, side, stack), dtype),
    )
    current = [push(blank) for _ in range(envs)]
    for step in range(300):
        env = int(rng.integers(envs) if step % 100 < 30 else 0)  # the others sit out for long
        terminated, truncated = (rng.random(2) < 0.08).tolist()
        row = (env, current[env], int(rng.integers(9)), rng.normal(), push(current[env]))
        buffer.add(*row, terminated, truncated)
        naive.add(*row, terminated, truncated)
        current[env] = push(blank) if terminated or truncated else row[-1]
        if step % 37 == 36:
            buffer = state.restore(new_buffer(), state.capture(buffer, "replay"), "replay")
        kept = list(enumerate(naive.complete))[-capacity:]
        assert len(buffer) == len(kept)
        if kept and step % 5 == 0:
            batch = buffer.gather(np.array([number % capacity for number, _ in kept]))
            expected = zip(*(transition for _, transition in kept), strict=True)
            for actual, wanted in zip(batch, expected, strict=False):
                np.testing.assert_allclose(actual, np.array(wanted), rtol=1e-6)


STEP = st.tuples(st.integers(0, 2), st.integers(-4, 4), st.sampled_from(["", "", "end", "limit"]))


@given(steps=st.lists(STEP, max_size=40), horizon=st.integers(1, 4), capacity=st.integers(1, 12))
def test_any_interleaving_of_episodes_gives_the_naive_transitions(steps, horizon, capacity):
    buffer = scalar_buffer(update_horizon=horizon, gamma=0.5, replay_capacity=capacity)
    naive, current = NaiveReplay(horizon, 0.5), {}
    for t, (env, reward, ending) in enumerate(steps):
        row = (env, current.pop(env, np.float32([-t])), t, reward, np.float32([t + 0.5]))
        for replay_ in (buffer, naive):
            replay_.add(*row, ending == "end", ending == "limit")
        current |= {} if ending else {env: row[-1]}
    stored = zip(*buffer.gather(np.arange(len(buffer)))[:5], strict=True)
    ours, theirs = (
        [np.hstack(t).tolist() for t in ts] for ts in (stored, naive.complete[-capacity:])
    )
    assert sorted(ours) == sorted(theirs)


def stacked_frames(count, frame_of, **kwargs):
    buffer = ReplayBuffer((84, 84, 4), np.uint8, np.random.default_rng(0), stack_size=4, **kwargs)
    observation = np.zeros((84, 84, 4), np.uint8)
    for t in range(count):
        following = np.dstack([observation[..., 1:], frame_of(t)])
        buffer.add(0, observation, 0, 0.0, following)
        observation = following
    return buffer


def test_each_frame_is_stored_once_even_if_it_does_not_compress():
    rng = np.random.default_rng(0)
    buffer = stacked_frames(200, lambda _: rng.integers(0, 256, (84, 84), np.uint8))
    assert 7056 < buffer.nbytes / 200 < 7056 * 1.05


def test_a_ball_on_a_fixed_noisy_background_takes_a_twentieth():
    background = np.random.default_rng(0).integers(0, 256, (84, 84), np.uint8)

    def frame(t):
        return np.where(np.arange(84 * 84).reshape(84, 84) == t, np.uint8(255), background)

    # The first block's reference is the blank first frame, so only the second can gain.
    one, two = (stacked_frames(n * replay.frames.BLOCK_FRAMES, frame).nbytes for n in (1, 2))
    assert two - one < replay.frames.BLOCK_FRAMES * 7056 / 20


def test_gin_reaches_the_buffer():
    gin.parse_config("ReplayBuffer.batch_size = 3")
    buffer = ReplayBuffer((1,), np.float32, np.random.default_rng(0))
    play(buffer, [5])
    assert buffer.sample()[1].rewards.tolist() == [5, 5, 5]
