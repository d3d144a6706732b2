import numpy as np
import pytest

from runners.environments import create_gym_environment


def play(name, choose, seed=0):
    env, steps, over = create_gym_environment(f"Gimlet/{name}-v0"), [], False
    seen = env.reset(seed=seed)[0]
    while not over:
        after, reward, over, *_ = env.step(choose(env.unwrapped))
        assert after in env.observation_space
        steps.append((seen, reward))
        seen = after
    return map(np.array, zip(*steps, strict=True))


def test_deep_sea_pays_only_for_going_right_every_time():
    seen, rewards = play("DeepSea", lambda sea: sea.right[sea.time, sea.column])
    assert rewards.sum() == pytest.approx(0.99) and seen.argmax(1).tolist() == list(
        range(0, 196, 15)
    )
    _, rewards = play("DeepSea", lambda sea: sea.right[sea.time, sea.column] ^ (sea.time == 0))
    assert rewards.sum() == pytest.approx(-0.01 * 13 / 14)
    assert all(list(play("DeepSea", lambda _, a=a: a))[1].sum() <= 0 for a in (0, 1))


def test_the_cue_is_shown_once_and_asked_for_ten_steps_later():
    for seed in range(4):
        seen, rewards = play("Cue", lambda _: 1, seed)
        assert rewards.tolist() == [0] * 10 + [seen[0, 0]]
        assert seen[1:].tolist() == [[0, 0]] * 9 + [[0, 1]]


def test_the_casino_takes_a_tenth():
    bets = [list(play("Casino", lambda _: 3, seed))[1] for seed in range(1000)]
    assert np.mean(bets, axis=0) == pytest.approx([0, -0.1], abs=0.07)
    assert list(play("Casino", lambda _: 0))[1].tolist() == [0]


def test_the_blind_cart_sees_no_velocity():
    env = create_gym_environment("Gimlet/BlindCartPole-v0")
    assert env.reset(seed=0)[0] == pytest.approx(env.unwrapped.state[[0, 2]])
