"""What may differ between a run's stored settings and those that resume it."""

import re
from dataclasses import dataclass
from pathlib import Path

from runners.config.files import read_statements
from runners.config.syntax import Binding, render

FREE = ("Runner.num_iterations", "Runner.checkpoint_seconds", "Runner.workers", "Runner.device")
"""These need no flag. The device changes a result by its rounding, and the others not at all."""

_SAFE = {
    "Runner": "training_steps evaluation_steps evaluation_episodes threads log_steps tf32"
    " diagnostics schedule_iterations",
    "DQNAgent": "min_replay_history update_period target_update_period gradient_steps epsilon_fn"
    " epsilon_train epsilon_eval epsilon_decay_period double loss loss_reduction precision"
    " softmax_temperature noise_in_evaluation",
    "ContinuousAgent": "min_replay_history update_period gradient_steps epsilon_train",
    "ActorCriticAgent": "sigma weighting action_samples",
    "SACAgent": "tau initial_temperature target_entropy entropy_per_dimension",
    "EvolutionAgent": "sigma mirrored rank_shaping",
    "OnPolicyAgent": "trace_decay epochs minibatches",
    "PPOAgent": "clip value_clip value_weight entropy_weight normalize_advantages"
    " sample_in_evaluation",
    "PQNAgent": "epsilon_train epsilon_eval epsilon_decay_period",
    "FBAgent": "alpha k",
    "CQLAgent": "alpha",
    "QRAgent": "kappa",
    "IQNAgent": "kappa num_tau_samples num_tau_prime_samples num_quantile_samples",
    "MunchausenAgent": "tau alpha min_log_policy",
    "HLGaussAgent": "sigma",
    "DrQAgent": "max_shift intensity_noise",
    "SoftTargetAgent": "tau",
    "RisingDiscountAgent": "initial_gamma rise_period",
    "WeightDecayAgent": "decay",
    "BootstrappedAgent": "share",
    "RNDAgent": "bonus_weight learning_rate",
    "ReDoAgent": "period threshold recycle",
    "PeriodicResetAgent": "period keep initial_horizon initial_gamma recovery",
    "SPRAgent": "weight",
    "EZGreedyAgent": "exponent longest_hold",
    "ReplayBuffer": "batch_size",
    "PrioritizedSampler": "beta beta_increment",
    "FusedAdam": "learning_rate beta1 beta2 epsilon global_clipnorm epsilon_after_correction"
    " rectified",
    "FusedRMSProp": "learning_rate decay momentum epsilon global_clipnorm epsilon_after_root",
    "cosine_decay": "initial decay_updates final_fraction",
    "linear_decay": "initial decay_updates final_fraction",
    "huber_loss": "delta",
    "decorrelation": "weight",
}
"""The shipped settings on which the meaning of no saved state depends. All others are fixed."""

# Of a user's own settings, those that sound like one of our fixed ones.
_FIXED_PARAMETERS = (
    "seed", "game_name", "num_envs", "max_steps_per_episode", "clip_rewards", "gamma",
    "update_horizon", "bootstrap_on_time_limit", "replay_capacity", "compress", "population_size",
    "use_target_network", "sync_at_start", "standardize_observations", "centered",
    "num_atoms", "num_quantiles", "vmin", "vmax",
)  # fmt: skip
_FIXED_SUFFIXES = ("_environment", "_torso", "_head", "_network", "_actor", "_policy")
_SAFE_REFERENCES = ("loss", "epsilon_fn", "learning_rate")


@dataclass(frozen=True)
class Change:
    key: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        return f"{self.key}: {self.old or '(not used)'} -> {self.new or '(not used)'}"

    def is_safe(self, shipped: bool) -> bool:
        """Whether the saved state still means the same under the new value."""
        name, _, parameter = self.key.rpartition(".")
        if self.new is None or self.old is None:
            return True  # it follows from another change, which is judged itself
        if shipped and "keras.optimizers." not in name:
            return parameter in _SAFE.get(re.split(r"[./]", name)[-1], "").split()
        if parameter in _FIXED_PARAMETERS or name.endswith(_FIXED_SUFFIXES):
            return False
        return parameter in _SAFE_REFERENCES or "@" not in f"{self.old}{self.new}"


def read_settings(path: Path) -> dict[str, str]:
    """The settings in a run's `config.gin`, as gin text by key. Needs no TensorFlow."""
    return {s.key: render(s.value) for s in read_statements(path) if isinstance(s, Binding)}


def differences(old: dict[str, str], new: dict[str, str], defaults: set[str]) -> list[Change]:
    """The changes from `old` to `new`. `defaults` are the keys of `new` that nobody bound.

    A default that the old run does not know was added by a later release, and is no change.
    """
    changes = [Change(key, old.get(key), new.get(key)) for key in sorted({*old, *new})]
    return [c for c in changes if c.old != c.new and not (c.old is None and c.key in defaults)]
