"""Which of the two loops a run takes, and why."""

from agents.errors import ConfigError
from runners.run.experiment import Experiment
from runners.run.loop import TrainingLoop
from runners.storage.folder import RunFolder

_PYTHON_ONLY = ("action_mask", "dataset", "overlap", "info_metrics")


def choose(experiment: Experiment, eager: bool = False) -> None:
    """Settles `Runner.loop` among the settings."""
    wish = experiment.runner.loop
    obstacle = "Runner.loop is 'python'" if wish == "python" else _obstacle(experiment, eager)
    if obstacle and wish == "compiled":
        raise experiment.config.locate(
            ConfigError(
                f"Runner.loop is 'compiled', but {obstacle}. A run goes on in the loop that it"
                " began in. For a new one, bind Runner.loop = 'auto'."
            )
        )
    experiment.settings["Runner.loop"] = repr("python" if obstacle else "compiled")
    experiment.obstacle = obstacle


def describe(experiment: Experiment) -> str:
    """The start-up lines."""
    if experiment.obstacle is None:
        return "Loop         compiled"
    slow = (f"\nWithout XLA  {line}" for line in experiment.agent.without_xla())
    return f"Loop         Python, since {experiment.obstacle}{''.join(slow)}"


def make(experiment: Experiment, folder: RunFolder) -> TrainingLoop:
    if experiment.obstacle is not None:
        return TrainingLoop(experiment, folder)
    from runners.run.compiled_loop import CompiledLoop

    return CompiledLoop(experiment, folder)


def _obstacle(experiment: Experiment, eager: bool) -> str | None:
    from agents.compiled.choice import obstacle
    from runners.environments.tensor import NoTwin

    if eager:
        return "--eager runs every hook in Python"
    for name in _PYTHON_ONLY:
        if getattr(experiment.runner, name):
            return f"Runner.{name} is bound"
    try:
        experiment.twin  # noqa: B018
    except NoTwin as reason:
        return str(reason)
    return obstacle(experiment.agent, is_own=bool(experiment.modules))
