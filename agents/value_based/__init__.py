"""What DQN stands on and is not its algorithm: networks, acting, resets and checks."""
