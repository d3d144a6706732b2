"""PPO and PQN, on one base that learns from a rollout and then drops it."""
