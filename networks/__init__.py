"""Observation in, numbers out: torsos, heads, and the networks made of them. Keras only."""

from networks.control import (
    action_value_network,
    actor_critic_network,
    deterministic_actor,
    evolution_policy,
    gaussian_actor,
)
from networks.heads import dueling_head, linear_head
from networks.images import Images
from networks.layers import NoisyDense, Standardize, decorrelation
from networks.layout import HiddenLayer, LayoutError, encoder_weights, hidden_layers, torso_of
from networks.parts import dict_torso, split
from networks.q_network import HeadError, cosine_embedding, q_network
from networks.torsos import (
    ObservationError,
    conv_torso,
    fourier_torso,
    impala_torso,
    minatar_torso,
    mlp_torso,
    nature_torso,
    pooled_torso,
)

__all__ = [
    "HeadError",
    "HiddenLayer",
    "Images",
    "LayoutError",
    "NoisyDense",
    "ObservationError",
    "Standardize",
    "action_value_network",
    "actor_critic_network",
    "conv_torso",
    "cosine_embedding",
    "decorrelation",
    "deterministic_actor",
    "dict_torso",
    "dueling_head",
    "encoder_weights",
    "evolution_policy",
    "fourier_torso",
    "gaussian_actor",
    "hidden_layers",
    "impala_torso",
    "linear_head",
    "minatar_torso",
    "mlp_torso",
    "nature_torso",
    "pooled_torso",
    "q_network",
    "split",
    "torso_of",
]
