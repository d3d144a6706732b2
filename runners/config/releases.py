"""What a run from an earlier release leaves unsaid, because those settings came later."""

from typing import Any

_FORMAT_1 = {
    "ContinuousAgent.training_mode": False,
    "Images.channels": "last",
    "Images.pixel_max": 255.0,
}
"""The values that do what format 1 did, where today's defaults do something else."""

ADDED = {
    "ContinuousAgent.gradient_steps": "1",
    "ContinuousAgent.training_mode": "True",
    "DQNAgent.gradient_steps": "1",
    "DQNAgent.noise_in_evaluation": "True",
    "FusedAdam.epsilon_after_correction": "False",
    "FusedAdam.rectified": "False",
    "FusedRMSProp.epsilon_after_root": "False",
    "FusedRMSProp.initial_mean_square": "1.0",
    "Images.channels": "None",
    "Images.pixel_max": "None",
    "Runner.action_mask": "None",
    "Runner.data_files": "[]",
    "Runner.dataset": "None",
    "Runner.device": "'auto'",
    "Runner.diagnostics": "False",
    "Runner.flatten_observations": "True",
    "Runner.overlap": "False",
    "Runner.tf32": "True",
    "SACAgent.entropy_per_dimension": "-1.0",
    "SACAgent.reward_scale": "1.0",
    "conv_torso.still_gain": "1.0",
    "create_atari_environment.difficulty": "None",
    "create_atari_environment.full_action_space": "False",
    "create_atari_environment.max_noops": "0",
    "create_atari_environment.mode": "None",
    "dueling_head.initial_noise": "0.5",
    "dueling_head.shared": "[]",
    "impala_torso.pool_to": "None",
    "impala_torso.spectral_norm": "False",
    "linear_head.bias": "True",
    "linear_head.initial_noise": "0.5",
    "nature_torso.layer_norm": "False",
}
"""The defaults, as gin text, of the settings that a stored `config.gin` may lack."""


def implied_by(record: dict[str, Any] | None) -> dict[str, Any]:
    """The settings that keep a run as it was trained, given the contents of its `run.json`."""
    return _FORMAT_1 if record and record["format_version"] == 1 else {}
