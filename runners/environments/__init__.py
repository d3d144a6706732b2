"""Environments: making them, adapting their spaces, and stepping many at once."""

from runners.environments.atari import create_atari_environment
from runners.environments.gym import create_gym_environment

__all__ = ["create_atari_environment", "create_gym_environment"]
