"""Runs one update as the Python loop does and as the compiled loop does, from the same state."""

import numpy as np
import tensorflow as tf

from agents import DQNAgent
from runners.checking.outcome import Outcome, failed_if, skipped
from runners.run import loops
from runners.run.experiment import Experiment

_TOLERANCE = 0.05
"""Of the length of the step. Adam turns the rounding of a tiny gradient into a visible one."""


def both_loops(experiment: Experiment) -> Outcome:
    """The experiment's agent has trained a little."""
    loops.choose(experiment)
    agent, tracker = experiment.agent, experiment.tracker
    if experiment.obstacle is not None:
        return skipped(f"It takes the Python loop, since {experiment.obstacle}.")
    if not isinstance(agent, DQNAgent):
        return failed_if(None)  # both loops call the same function for it
    update, (_, batch) = agent._run_train_op, agent.replay.sample()
    before = tracker.copy_without(type(agent.replay))

    def weights() -> np.ndarray:
        return np.concatenate([np.ravel(weight) for weight in agent.trainable_variables])

    start = weights()
    header = update.function.headers(np.array([[agent.steps, agent.updates, agent.syncs]]))[0]
    tf.function(update.in_loop, jit_compile=True, autograph=False)(header, batch)
    compiled = weights() - start
    tracker.restore(before, settings_changed=False)
    update(batch)
    python = weights() - start
    gap = np.linalg.norm(compiled - python) / (np.linalg.norm(python) + 1e-30)
    if gap <= _TOLERANCE:
        return failed_if(None)
    if update.function.is_random and not update.function.xla:
        return skipped("Its update draws, and XLA draws other numbers from the same seed.")
    return failed_if(
        f"The two steps differ by {gap:.0%} of their length. Likely cause: an op that XLA computes"
        " otherwise, such as a gather beyond the end. Mend that, or bind Runner.loop = 'python'."
    )
