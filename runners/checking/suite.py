"""Runs every check that applies to a config's agent, and prints the results."""

import shutil
import sys
import textwrap
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from agents import DQNAgent, OnPolicyAgent, PeriodicResetAgent, Task
from agents.control.base import ContinuousAgent
from agents.errors import FrozenError, NonFiniteError
from agents.off_policy import OffPolicyAgent
from agents.task import Stream
from runners.checking import learning, rooms
from runners.checking.hooks import Hooks
from runners.checking.loops import both_loops
from runners.checking.outcome import Outcome, failed_if, skipped
from runners.checking.tracing import Retraces
from runners.checking.trial import Trial, inexact_resume, unfaithful_policy
from runners.checking.weights import Weights
from runners.config.bindings import Config
from runners.config.syntax import render
from runners.environments.player import NonFiniteValue
from runners.run.experiment import Experiment
from runners.run.offline import BRIEF_DATASET, Dataset
from runners.system.messages import note, say, warn

_OTHERS = WEIGHTS, HOOKS, RETRACES, STATE, RESUME, STORED, LOOPS = (
    "every trainable weight moves",
    "each overridden hook is called",
    "nothing retraces",
    "no Python state changes inside a traced hook",
    "a resume is exact",
    "a stored policy acts as the live one",
    "an update is the same in both loops",
)
CHECKS = (*learning.CHECKS, *_OTHERS)
_WHERE = "gimlet check"
_PERIOD = 4
_MOST_ROUNDS = 30  # of five updates
_REWARD_NOISE = 0.001


def _brief(config: Config) -> tuple[dict[str, Any], tuple[int, int]]:
    """Bindings that get the real network to its first updates, and the steps of two iterations."""
    classes = config.agent_classes()
    bindings: dict[str, Any] = {"Runner.workers": 1, "Runner.max_steps_per_episode": 40}
    if OnPolicyAgent in classes:  # the resume falls in the middle of a rollout
        short = {"rollout_steps": 8, "epochs": 2, "minibatches": 2}
        bindings |= {f"OnPolicyAgent.{name}": value for name, value in short.items()}
        return bindings | {"Runner.num_envs": 2}, (40, 40)
    family = next((cls for cls in (DQNAgent, ContinuousAgent) if cls in classes), None)
    if family is None:
        return bindings, (200, 200)
    name = family.__name__
    warm_up = 16 * (config.value(f"{name}.update_horizon") // 8 + 2)
    bindings |= {
        "Runner.num_envs": min(config.value("Runner.num_envs"), 2),
        f"{name}.min_replay_history": warm_up,
        f"{name}.update_period": _PERIOD,
    }
    if family is DQNAgent:
        bindings |= {"DQNAgent.target_update_period": 16, "DQNAgent.epsilon_decay_period": 1}
    if PeriodicResetAgent in classes:  # a reset falls after the resume
        bindings |= {"PeriodicResetAgent.period": 6, "PeriodicResetAgent.recovery": 4}
    # The first iteration ends before the first sync, which may move weights with no gradient.
    return bindings, (warm_up + 3 * _PERIOD, 5 * _PERIOD)


def _say(label: str, text: str) -> None:
    width = max(shutil.get_terminal_size().columns, 40) if sys.stdout.isatty() else sys.maxsize
    say(textwrap.fill(text, width, initial_indent=f"{label:<9}", subsequent_indent=" " * 9))


def _listed(bindings: dict[str, Any]) -> str:
    return ", ".join(f"{key}={render(value)}" for key, value in bindings.items())


class _Suite:
    def __init__(self, config: Config) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self._config = config
        self._hooks = Hooks(config.agent_classes())
        self._retraces = Retraces()

    def run(self) -> None:
        with self._hooks.watching():
            try:
                task = self._real_network()
                self._learning(task)
            except FrozenError as error:
                self.outcomes[STATE] = failed_if(str(error))
                return
            except (NonFiniteError, NonFiniteValue) as error:
                order = (WEIGHTS, *learning.CHECKS)
                running = next((name for name in order if name not in self.outcomes), RESUME)
                self.outcomes[running] = failed_if(
                    f"{str(error).partition(' is NaN')[0]} became NaN or infinite. Likely cause: a"
                    " log, root or division at 0, or a loss with no lower bound."
                )
                return
        self.outcomes[HOOKS] = failed_if(self._hooks.problem())
        self.outcomes[RETRACES] = failed_if(self._retraces.problem())
        self.outcomes[STATE] = failed_if(None)

    def _real_network(self) -> Task:
        bindings, steps = _brief(self._config)
        config = self._config.with_bindings(bindings, _WHERE)
        # Episodes this short may all score the same, and then evolution rightly takes no step.
        noise = 0.0 if OffPolicyAgent in config.agent_classes() else _REWARD_NOISE

        def make(experiment: Experiment | None = None) -> Trial:
            experiment = experiment or Experiment(config, strict=False)
            agent = experiment.agent
            pool = experiment.make_pool(agent.num_envs, Stream.ENVIRONMENTS)
            trial = Trial(agent, pool, noise, experiment.runner.clip_rewards)
            if agent.task.offline:
                Dataset(experiment).fill(BRIEF_DATASET)
            return trial

        Experiment(self._config)  # which refuses what a run would
        experiment = Experiment(config, strict=False)
        for message in experiment.notes:
            note(message)
        for message in (*experiment.warnings, *experiment.agent.notes):
            warn(message)
        _say("Agent", f"{type(experiment.agent).__name__} on {experiment.task.name}")
        swapped = _listed(bindings) + f", noise of {noise} on each reward" * bool(noise)
        _say("Swapped", f"for a few updates of the real network: {swapped}")
        with closing(make(experiment)) as trial:
            weights = Weights(trial.agent)
            trial.run(steps[0])
            self.outcomes[WEIGHTS] = failed_if(weights.problem())
            self._go_on_and_resume(trial, make, steps)
            self.outcomes[LOOPS] = both_loops(experiment)
        if self.outcomes[WEIGHTS].status != "ok":
            # An ensemble may train one member at a time. Give it longer, still with no sync.
            if "DQNAgent.target_update_period" in bindings:
                config = config.with_bindings({"DQNAgent.target_update_period": 10**9}, _WHERE)
            with closing(make()) as trial:
                weights = Weights(trial.agent)
                trial.run(steps[0])
                for _ in range(_MOST_ROUNDS):
                    if weights.problem():
                        trial.run(steps[1])
                self.outcomes[WEIGHTS] = failed_if(weights.problem())
        return experiment.task

    def _go_on_and_resume(
        self, trial: Trial, make: Callable[[], Trial], steps: tuple[int, int]
    ) -> None:
        with self._retraces.watching():
            trial.run(steps[1])
        if self.outcomes.get(STORED, Outcome("ok")).status == "ok":
            self.outcomes[STORED] = failed_if(unfaithful_policy(trial, make))
        if self.outcomes.get(RESUME, Outcome("ok")).status == "ok":
            self.outcomes[RESUME] = failed_if(inexact_resume(trial, make, steps))

    def _learning(self, task: Task) -> None:
        classes = self._config.agent_classes()
        if not {DQNAgent, OnPolicyAgent} & set(classes):
            reason = skipped("The tiny tasks are for the DQN family, PPO and PQN.")
            self.outcomes |= dict.fromkeys(learning.CHECKS, reason)
            return
        bindings = dict(learning.SCHEDULE if DQNAgent in classes else learning.ON_POLICY_SCHEDULE)
        for cls in classes:
            bindings |= learning.OF_VARIANTS.get(cls, {})
        torso = "a torso of two layers of 32"
        if not learning.has_torso(self._config):
            torso = "no torso, since the network is your own, which may be slow"
        _say("Swapped", f"for the learning checks: {torso}; {_listed(bindings)}")
        make = partial(learning.make_trial, self._config.with_bindings(bindings, _WHERE), task)
        with closing(make(rooms.CONSTANT)) as trial:
            # Many more updates than the real network's, for what a variant does only now and then.
            trial.run(learning.CONSTANT_STEPS[0])
            self._go_on_and_resume(trial, partial(make, rooms.CONSTANT), learning.CONSTANT_STEPS)
            self.outcomes[learning.CONSTANT] = learning.judge_constant(trial.agent)
        if self.outcomes[learning.CONSTANT].status == "ok":
            with closing(make(rooms.HOUSE)) as trial:
                trial.run(learning.HOUSE_STEPS)
                self.outcomes |= learning.judge_house(trial.agent)


def check(config: Config) -> int:
    """Returns the exit status: 1 if a check failed."""
    suite = _Suite(config)
    suite.run()
    outcomes = [suite.outcomes.get(name, skipped("Another check failed first.")) for name in CHECKS]
    say("")
    for name, (status, detail) in zip(CHECKS, outcomes, strict=True):
        _say(status, f"{name}. {detail}" if detail else name)
    statuses = [outcome.status for outcome in outcomes]
    say(
        f"\n{statuses.count('ok')} passed, {statuses.count('FAILED')} failed,"
        f" {statuses.count('skipped')} skipped."
    )
    return int("FAILED" in statuses)
