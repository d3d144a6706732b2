"""Loads a run's policy weights into an agent."""

from typing import TYPE_CHECKING

from agents.errors import ConfigError
from runners.storage.folder import RunFolder
from runners.system.messages import note, warn

if TYPE_CHECKING:
    from runners.run.experiment import Experiment


def load_weights(experiment: "Experiment", folder: RunFolder, best: bool) -> None:
    """The latest weights, or those at the end of the iteration that scored best.

    What the environment's wrappers had learned by then comes with them.
    """
    agent = experiment.agent
    saved = folder.checkpoints.read(["policy", "wrappers", *["best"] * best], warn)
    experiment.learned = saved.get("wrappers", {}).get(
        "best" if best and saved["best"] else "latest", {}
    )
    weights = saved["policy"]
    if best and saved["best"] is not None:
        weights = list(saved["best"].arrays().values())
    elif best:
        note("No iteration has a score yet, so the latest policy stands in for the best.")
    theirs = [weight.shape for weight in weights]
    ours = [tuple(weight.shape) for weight in agent.policy_network.weights]
    if theirs != ours:
        different = [(a, b) for a, b in zip(theirs, ours, strict=False) if a != b]
        there, here = different[0] if different else (f"{len(theirs)} arrays", len(ours))
        raise ConfigError(
            f"The weights in {folder.path} do not fit this network: they have {there} where it has"
            f" {here}. Use the network of {folder.config_path}, and a game with the same spaces."
        )
    agent.load_policy(weights)
