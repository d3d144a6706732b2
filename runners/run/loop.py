"""A run's iterations, logs and checkpoints, and the Python loop that can train every agent."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from absl import logging

from agents import stopwatch
from agents.errors import NonFiniteError, StateMismatch
from agents.task import Stream
from replay import Segment
from runners.environments import interface, wrappers
from runners.environments.player import Episode, NonFiniteValue
from runners.environments.pool import EnvironmentPool
from runners.run.callbacks import Callbacks
from runners.run.display import Display
from runners.run.evaluation import Evaluation, Tally
from runners.run.experiment import Experiment
from runners.run.offline import Dataset
from runners.run.stepping import catch_up, train_step
from runners.run.weights import torso_places
from runners.storage.folder import RunFolder
from runners.storage.logs import EPISODE_COUNT, Logs
from runners.system import global_generators
from runners.system.messages import warn

_RECENT_EPISODES = 20
_HOUSEKEEPING_SECONDS = 0.25
_UPKEEP = "logs and checkpoints"


class Interrupted(Exception):
    """A signal arrived, and the run has been saved. The argument is the signal's number."""


@dataclasses.dataclass
class Progress:
    """Where a run stands. The `iteration_` fields start from zero in each iteration."""

    iteration: int = 0
    step: int = 0
    iteration_steps: int = 0
    iteration_episodes: int = 0
    iteration_reward: float = 0.0
    iteration_seconds: float = 0.0
    iteration_training_seconds: float = 0.0
    recent_returns: list[float] = dataclasses.field(default_factory=list)
    best_score: float | None = None
    best_iteration: int | None = None


def _mean(total: float, count: int) -> float | None:
    return total / count if count else None


class TrainingLoop:
    """Call `start` or `resume`, then `run`."""

    def __init__(self, experiment: Experiment, folder: RunFolder) -> None:
        self.experiment = experiment
        self.progress = Progress()
        self.logs = Logs()
        self._runner = experiment.runner
        self._agent = experiment.agent
        self._folder = folder
        self._pool = self._make_pool()
        self._evaluation: Tally | None = None
        self._best: dict[str, np.ndarray] | None = None
        self._learned_at_best: wrappers.State = {}
        self._variant_at_best: dict[str, Any] | None = None
        self._signals: Sequence[int] = ()
        self._torso = torso_places(self._agent.policy_network)
        self._warned = len(self._agent.notes)
        self._clock = self._saved_at = time.monotonic()

    def start(self) -> None:
        """Begins a new run. Its logs appear after its first checkpoint, never without one."""
        self._pool.require_saveable()
        global_generators.seed(self._runner.seed)
        if self._agent.task.offline:
            Dataset(self.experiment).fill()
        with self._naming_the_step():
            self._pool.reset()
        self.logs.text("config", 0, self.experiment.config_text)
        self.save()
        self.logs.open(self._folder.path, self._folder.checkpoints.read(["logs"], warn)["logs"])

    def resume(self, saved: dict[str, Any], accept_changes: bool = False) -> None:
        """Goes on from the parts of a checkpoint. Changes nothing on disk but the logs."""
        run, now = saved["run"], self.experiment.interface
        if problem := interface.other_spaces(saved.get("interface", now), now):
            raise StateMismatch(f"it {problem}")
        self.progress = Progress(**saved["progress"])
        changed = run["settings_digest"] != self.experiment.settings_digest
        homeless, unsaved = self.experiment.tracker.restore(
            saved["agent"], settings_changed=changed
        )
        if unsaved:  # alone, the homeless ones are those that the agent makes in mid-run
            problem = f"it has no {', '.join(unsaved)}, which would start afresh"
            if homeless:
                problem += f", and its {', '.join(homeless)} has no place"
                if not accept_changes:
                    raise StateMismatch(f"{problem}. If nothing was renamed, add --accept_changes")
            warn(f"The checkpoint does not quite fit this agent: {problem}.")
        self._best = saved["best"] and saved["best"].arrays()
        self._learned_at_best = saved.get("wrappers", {}).get("best", {})
        self._variant_at_best = saved.get("variant", {}).get("best")
        self._pool.set_state(run["environments"])
        for env_id in self._pool.inexact:
            self._agent.abandon_episode(env_id)
        self._warn_if_inexact(self._pool)
        if run["evaluation"] is not None:
            self._evaluation = self._new_evaluation()
            if self._evaluation is not None and changed:
                self._evaluation.pool.reset()
            elif self._evaluation is not None:
                self._evaluation.set_state(run["evaluation"])
                self._warn_if_inexact(self._evaluation.pool)
        global_generators.set_state(run["global_generators"])
        self.logs.open(self._folder.path, saved["logs"])

    def run(self, signals: Sequence[int] = (), callbacks: Callbacks | None = None) -> None:
        """Trains to the last iteration, or a callback's stop. Raises `Interrupted` on a signal."""
        stopwatch.switch(_UPKEEP)
        stopwatch.seconds.clear()
        self._signals = signals
        self._clock = self._saved_at = time.monotonic()
        self._display = Display(self._runner.num_iterations, self.progress.step, self._fraction())
        with contextlib.closing(self._display), self._naming_the_step():
            while self.progress.iteration < self._runner.num_iterations:
                if self._evaluation is None:
                    self._train()
                    stopwatch.switch("evaluation")
                    self._evaluation = self._new_evaluation()
                    if self._evaluation is not None:
                        self._evaluation.pool.reset()
                while self._evaluation is not None and not self._evaluation.done:
                    self._between_steps()
                    stopwatch.switch("evaluation")
                    self._evaluation.step()
                stopwatch.switch(_UPKEEP)
                row = self._end_iteration()
                self.save()
                if callbacks and callbacks.stop(self.logs.means | row, self._agent):
                    self.save()  # with whatever it has changed
                    return
                self._count_time(training=False)

    def close(self) -> None:
        self.logs.close()
        self._pool.close()
        if self._evaluation is not None:
            self._evaluation.pool.close()

    def save(self) -> None:
        self._count_time()
        best = self._best
        parts = {
            "progress": dataclasses.asdict(self.progress),
            "policy": self._policy_weights(),
            "torso": self._torso,
            "best": best and Segment(f"best-{self.progress.best_iteration}", lambda: best),
            "wrappers": {"latest": self._pool.learned(), "best": self._learned_at_best},
            "variant": {
                "latest": self.experiment.tracker.capture_policy(),
                "best": self._variant_at_best,
            },
            "interface": self.experiment.interface,
            "agent": self.experiment.tracker.capture(),
            "logs": self.logs.get_state(),
            "run": {
                "settings_digest": self.experiment.settings_digest,
                "environments": self._pool.get_state(),
                "evaluation": self._evaluation and self._evaluation.get_state(),
                "global_generators": global_generators.get_state(),
            },
        }
        self._folder.checkpoints.write(parts)
        logging.info("Saved a checkpoint at step %d.", self.progress.step)
        self._saved_at = time.monotonic()

    def _steps(self) -> Iterator[tuple[int, list[tuple[int, Episode]]]]:
        """Trains an iteration. Yields a count of steps, and each episode after its last one."""
        agent, progress, budget = self._agent, self.progress, self._runner.iteration_steps
        while budget and (env_ids := agent.active_envs(budget - progress.iteration_steps)):
            self._between_steps()
            _, ended = train_step(agent, self._pool, env_ids, self._runner.clip_rewards)
            yield len(env_ids), [(env_ids.index(each.env_id) + 1, each) for each in ended]

    def _train(self) -> None:
        agent, progress = self._agent, self.progress
        for steps, ended in self._steps():
            stopwatch.switch(_UPKEEP)
            for step, episode in ended:
                self._record(episode, progress.step + step)
            progress.step += steps
            progress.iteration_steps += steps
            if progress.step % self._runner.log_steps < steps:
                self.logs.summaries(progress.step, agent.metrics())
        if progress.iteration_steps:
            catch_up(agent)
        self.logs.summaries(progress.step, agent.metrics())
        agent.end_iteration()
        self._count_time()

    def _record(self, episode: Episode, step: int) -> None:
        progress, total = self.progress, episode.total_reward
        progress.iteration_episodes += 1
        progress.iteration_reward += total
        progress.recent_returns = [*progress.recent_returns, total][-_RECENT_EPISODES:]
        self.logs.episode("train", progress.iteration, step, total, episode.length)
        self.logs.summaries(
            step,
            {"Train/EpisodeReturn": total}
            | {f"Train/{key}": value for key, value in episode.info.items()},
        )

    def _new_evaluation(self) -> Tally | None:
        episodes, steps = self._runner.evaluation_episodes, self._runner.evaluation_steps
        if not episodes and not steps:
            return None
        seed_path = (Stream.EVALUATION, self.progress.iteration)
        return self._make_evaluation(seed_path, episodes or 0, steps or 0)

    def _make_pool(self) -> EnvironmentPool:
        return self.experiment.make_pool(self._agent.num_envs, Stream.ENVIRONMENTS)

    def _make_evaluation(self, seed_path: tuple[int, ...], episodes: int, steps: int) -> Tally:
        return Evaluation(self.experiment, seed_path, episodes, steps, self._pool.learned())

    def _end_iteration(self) -> dict[str, Any]:
        """Returns its row of `iterations.csv`."""
        self._count_time()
        progress, episodes = self.progress, []
        if self._evaluation is not None:
            episodes, gap = self._evaluation.episodes, self._evaluation.overestimation.mean
            self.logs.summaries(progress.step, {"Eval/QMinusReturn": gap})
            self._evaluation.pool.close()
            self._evaluation = None
        for _, total, length, _ in episodes:
            self.logs.episode("eval", progress.iteration, progress.step, total, length)
        train_return = _mean(progress.iteration_reward, progress.iteration_episodes)
        eval_return = _mean(sum(episode.total_reward for episode in episodes), len(episodes))
        speed = None
        if progress.iteration_steps:
            speed = round(progress.iteration_steps / progress.iteration_training_seconds, 2)
        row = {
            "iteration": progress.iteration,
            "step": progress.step,
            "train_episodes": progress.iteration_episodes,
            "train_return": train_return,
            "eval_episodes": len(episodes),
            "eval_return": eval_return,
            "steps_per_second": speed,
            "seconds": round(progress.iteration_seconds, 3),
        }
        self.logs.iteration(row)
        logging.info("Finished an iteration: %s", row)
        self.logs.summaries(
            progress.step,
            {
                EPISODE_COUNT: progress.iteration_episodes,
                "Train/AverageReturns": train_return,
                "Train/AverageStepsPerSecond": speed,
                "Eval/NumEpisodes": len(episodes) or None,
                "Eval/AverageReturns": eval_return,
                **{
                    f"Eval/{key}": _mean(sum(each.info[key] for each in episodes), len(episodes))
                    for key in self._runner.info_metrics
                },
            },
        )
        self._pass_on_warnings()
        self._display.iteration(row)
        score = eval_return if episodes else train_return
        if score is not None and (progress.best_score is None or score >= progress.best_score):
            progress.best_score, progress.best_iteration = score, progress.iteration
            self._learned_at_best = self._pool.learned()
            self._variant_at_best = self.experiment.tracker.capture_policy()
            self._best = {str(i): weight for i, weight in enumerate(self._policy_weights())}
        self.progress = Progress(
            iteration=progress.iteration + 1,
            step=progress.step,
            recent_returns=progress.recent_returns,
            best_score=progress.best_score,
            best_iteration=progress.best_iteration,
        )
        return row

    def _between_steps(self) -> None:
        """Everything that depends on the clock. None of it changes a result."""
        stopwatch.switch(_UPKEEP)
        now = time.monotonic()
        due = now - self._saved_at >= self._runner.checkpoint_seconds
        if self._signals:
            self.save()
            raise Interrupted(self._signals[0])
        if due:
            self.save()
        elif now - self._clock >= _HOUSEKEEPING_SECONDS:
            self._count_time()
        else:
            return
        self.logs.flush()
        self._pass_on_warnings()
        progress = self.progress
        recent = _mean(sum(progress.recent_returns), len(progress.recent_returns))
        evaluating = ""
        if (evaluation := self._evaluation) is not None:
            evaluating = (
                f"evaluating: {evaluation.steps:,} steps, {len(evaluation.episodes)} episodes"
            )
        self._display.update(
            progress.iteration, progress.step, self._fraction(), recent, evaluating
        )

    def _pass_on_warnings(self) -> None:
        for message in self._agent.notes[self._warned :]:
            warn(message)
        self._warned = len(self._agent.notes)

    def _count_time(self, training: bool = True) -> None:
        elapsed = time.monotonic() - self._clock
        self._clock += elapsed
        self.progress.iteration_seconds += elapsed
        if training and self._evaluation is None:
            self.progress.iteration_training_seconds += elapsed

    def _fraction(self) -> float:
        within = 0.0
        if self.experiment.planned_steps:
            within = min(self.progress.iteration_steps / self._runner.iteration_steps, 1.0)
        return (self.progress.iteration + within) / self._runner.num_iterations

    def _policy_weights(self) -> list[np.ndarray]:
        weights = [np.asarray(weight) for weight in self._agent.policy_network.get_weights()]
        if not all(np.isfinite(weight).all() for weight in weights):
            raise NonFiniteError("A weight of the network", self.progress.step)
        return weights

    @contextlib.contextmanager
    def _naming_the_step(self) -> Iterator[None]:
        try:
            yield
        except NonFiniteValue as error:
            if self._evaluation is not None:
                raise NonFiniteError(f"{error}, in evaluation,", self.progress.step) from None
            raise NonFiniteError(str(error), self.progress.step + 1) from None

    def _warn_if_inexact(self, pool: EnvironmentPool) -> None:
        if pool.inexact:
            warn(
                f"{self.experiment.task.name} did not replay exactly from its seed, so a new"
                f" episode starts in {len(pool.inexact)} of {pool.size} environments. The run may"
                " now differ from an unbroken one. Draw only from the environment's np_random, and"
                " keep what outlasts an episode in plain attributes of it or a wrapper."
            )
