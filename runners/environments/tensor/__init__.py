"""Environments written in TensorFlow ops, which can run inside a compiled loop."""

from runners.environments.tensor.adapter import as_gymnasium
from runners.environments.tensor.base import TensorEnvironment
from runners.environments.tensor.twins import NoTwin, twin_of

__all__ = ["NoTwin", "TensorEnvironment", "as_gymnasium", "twin_of"]
