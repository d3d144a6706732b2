"""Trains Dopamine's own DQN with the settings of gin_configs/revisiting_rainbow/.

Usage: PEER_PYTHON benchmarks/dopamine_answers.py GAME HORIZON SEED...

speed.py installs Dopamine. Each seed prints its score, and the return of each iteration.
"""

import functools
import sys
from typing import Any

import gymnasium
import numpy as np
from peer_speed import hide_unused_imports

GAMES = {  # the learning rate, an episode's most steps, and the bounds of the inputs
    "CartPole-v0": (1e-3, 200, (-2.4, -5.0, -0.2618, -6.2832), (2.4, 5.0, 0.2618, 6.2832)),
    "MountainCar-v0": (1e-2, 600, (-1.2, -0.07), (0.6, 0.07)),
}


def train(game: str, horizon: int, seed: int) -> list[float]:
    import gin
    from dopamine.jax import networks
    from dopamine.jax.agents.dqn import dqn_agent

    rate, most_steps, low, high = GAMES[game]
    settings = {"create_optimizer.learning_rate": rate, "create_optimizer.eps": 3.125e-4}
    settings |= {"ReplayBuffer.max_capacity": 50_000, "ReplayBuffer.batch_size": 128}
    gin.parse_config([f"{key} = {value}" for key, value in settings.items()])
    env: Any = gymnasium.make(game, max_episode_steps=most_steps)
    env.reset(seed=seed)
    agent = dqn_agent.JaxDQNAgent(
        int(env.action_space.n),
        observation_shape=env.observation_space.shape,
        observation_dtype=np.float32,
        stack_size=1,
        network=functools.partial(networks.ClassicControlDQNNetwork, min_vals=low, max_vals=high),
        update_horizon=horizon,
        min_replay_history=500,
        target_update_period=100,
        epsilon_fn=dqn_agent.identity_epsilon,
        loss_type="huber",
        seed=seed,
    )
    return [_iteration(agent, env) for _ in range(30)]


def _iteration(agent: Any, env: Any) -> float:
    """Whole episodes, and a time limit is an end like any other, as in Dopamine at the time."""
    steps, total, episodes = 0, 0.0, 0
    while steps < 1000:
        action, episodes = agent.begin_episode(env.reset()[0]), episodes + 1
        while True:
            observation, reward, *ends, _ = env.step(int(action))
            steps, total = steps + 1, total + reward
            if any(ends):
                break
            action = agent.step(reward, observation)
        agent.end_episode(reward)
    return total / episodes


if __name__ == "__main__":
    hide_unused_imports()
    for seed in map(int, sys.argv[3:]):
        returns = train(sys.argv[1], int(sys.argv[2]), seed)
        print(f"seed {seed}: {np.mean(returns[-3:]):.1f}", list(map(round, returns)), flush=True)
