"""Loads a run's policy weights into an agent."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from agents.errors import ConfigError
from runners.environments import interface
from runners.storage import migrate
from runners.storage.folder import RunFolder
from runners.system.messages import note, warn

if TYPE_CHECKING:
    from runners.run.experiment import Experiment


def load_policy(experiment: "Experiment", folder: RunFolder, best: bool) -> None:
    """A run's own policy: its weights, and whatever else a user's hooks may act on."""
    load_weights(experiment, folder, best)
    if experiment.tracker.is_users:
        parts = folder.checkpoints.read(["variant"], warn)
        saved = parts.get("variant") or migrate.variant(folder.checkpoints, best)
        state = saved["best"] if best else None
        experiment.tracker.restore_policy(state or saved["latest"])


def load_weights(experiment: "Experiment", folder: RunFolder, best: bool) -> None:
    """The latest weights, or those at the end of the iteration that scored best.

    What the environment's wrappers had learned by then comes with them.
    """
    agent = experiment.agent
    names = ["policy", "wrappers", "interface"]
    if best:
        names.append("best")
    saved = folder.checkpoints.read(names, warn)
    if "interface" in saved:  # a run from before format 3 has none
        _require_fit(saved["interface"], experiment, folder)
    experiment.learned = saved.get("wrappers", {}).get(
        "best" if best and saved["best"] else "latest", {}
    )
    weights = saved["policy"]
    if best and saved["best"] is not None:
        weights = list(saved["best"].arrays().values())
    elif best:
        note("No iteration has a score yet, so the latest policy stands in for the best.")
    _require_shapes(weights, agent.policy_network.weights, folder)
    agent.load_policy(weights)


def torso_places(network: Any) -> list[int] | None:
    """Where the torso's weights lie among the network's, if that says where its torso ends."""
    from networks import torso_of

    if not hasattr(network, "features"):
        return None
    places = {id(weight): place for place, weight in enumerate(network.weights)}
    return [places[id(weight)] for weight in torso_of(network).weights]


def load_torso(experiment: "Experiment", folder: RunFolder) -> None:
    """The latest torso, under this agent's own new head. The actions may be any."""
    network = experiment.agent.policy_network
    saved = folder.checkpoints.read(["policy", "torso", "wrappers", "interface"], warn)
    ours = torso_places(network)
    theirs = saved.get("torso", range(len(ours or ())))  # in formats 1 and 2, it came first
    if ours is None or theirs is None:
        raise ConfigError(
            "--init_part=torso needs both networks to say where their torsos end. Use @q_network"
            " or @actor_critic_network, or set `network.features` to the torso's output."
        )
    if "interface" in saved:
        actions: Any = {"actions": experiment.interface["actions"]}
        _require_fit(saved["interface"] | actions, experiment, folder)
    experiment.learned = saved.get("wrappers", {}).get("latest", {})
    torso = [saved["policy"][place] for place in theirs if place < len(saved["policy"])]
    _require_shapes(torso, [network.weights[place] for place in ours], folder)
    taken = dict(zip(ours, torso, strict=True))
    experiment.agent.load_policy([taken.get(i, own) for i, own in enumerate(network.get_weights())])


def _require_shapes(stored: Sequence[Any], weights: Sequence[Any], folder: RunFolder) -> None:
    theirs, ours = ([tuple(each.shape) for each in side] for side in (stored, weights))
    if theirs != ours:
        different = [(a, b) for a, b in zip(theirs, ours, strict=False) if a != b]
        there, here = different[0] if different else (f"{len(theirs)} arrays", len(ours))
        raise ConfigError(
            f"The weights in {folder.path} do not fit this network: they have {there} where it has"
            f" {here}. Use the network of {folder.config_path}, and a game with the same spaces."
            " With --init_part=torso, the head and the actions may differ."
        )


def _require_fit(theirs: interface.Interface, experiment: "Experiment", folder: RunFolder) -> None:
    """Another game or other options are fine: trying a policy on those is what people ask for."""
    ours = experiment.interface
    if problem := interface.other_spaces(theirs, ours):
        raise ConfigError(
            f"The policy in {folder.path} {problem}. Use a game with the same spaces."
        )
    problem = interface.other_wrappers(theirs, ours, of_policy=True)
    if problem and not experiment.runner.transfer:
        raise ConfigError(
            f"The policy in {folder.path} {problem}. Wrap the game as {folder.config_path} does, or"
            " bind Runner.transfer = True if the difference is meant."
        )
