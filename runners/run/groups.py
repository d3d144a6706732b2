"""Several seeds of one config, in turn and in one process. XLA compiles only for the first."""

from collections.abc import Sequence
from dataclasses import replace

from agents.errors import ConfigError, NonFiniteError, RunError
from runners.config.isolation import IsolatedCode
from runners.run import lifecycle
from runners.run.identity import Identity
from runners.system.messages import warn


def train(request: lifecycle.Request, seeds: Sequence[int]) -> int:
    """Each run is what `train --seed` alone would give. Returns the exit status."""
    if request.seed is not None:
        raise ConfigError("--seed and --seeds both choose the seed. Remove one.")
    code_and_data: list[tuple[dict[str, str], ...]] = []
    diverged, code = [], IsolatedCode()

    def require_same(identity: Identity) -> None:
        code_and_data.append((identity.code, identity.data))
        if code_and_data[-1] != code_and_data[0]:
            raise ConfigError(
                "Your code or data has changed since the first seed began. Undo the change, or"
                " choose another --base_dir."
            )

    for seed in seeds[:1] if request.dry_run else seeds:
        folder = request.base_dir and request.base_dir / f"seed{seed}"
        if name := code.patched():
            raise ConfigError(
                f"Your code replaces {name}, and that would reach the next seed. Use a subclass, or"
                " train the seeds with gimlet sweep."
            )
        code = IsolatedCode(request.trust_code)
        try:
            with code.entered():
                one = replace(request, seed=seed, base_dir=folder, check=require_same)
                status = lifecycle.train(one, code=code)
        except NonFiniteError as error:
            warn(f"Seed {seed}: {error}")
            diverged.append(str(seed))
            continue
        if status:
            return status
    if diverged:
        raise RunError(f"These seeds diverged, and the others are done: {', '.join(diverged)}.")
    return 0
