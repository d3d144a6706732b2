"""Builds what a config describes, and refuses it if anything in it is wrong. Writes nothing."""

import contextlib
import functools
import hashlib
import inspect
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
from absl import logging

from agents.errors import ConfigError
from agents.task import Task
from replay.shares import is_share
from runners.config.audit import Audit, config_text
from runners.config.bindings import Config
from runners.config.changes import FREE, without_trackers
from runners.environments import conduct, interface, wrappers
from runners.environments.adapter import Adapter
from runners.environments.atari import AtariEnvironment
from runners.environments.pool import EnvironmentPool
from runners.run.settings import Runner
from runners.system import devices, machine, runtime


def default_base_dir(
    gin_files: Sequence[str], config: Config, init_from: Path | None, init_part: str = "all"
) -> Path:
    """runs/<config>-<hash>/<game>/seed<N>."""

    def safe(text: str) -> str:
        return re.sub(r"[^\w+.-]", "_", text).strip(".")[:100] or "_"

    digest = config.fingerprint
    if init_from is not None:  # else the run would land in the folder that it starts from
        source = f"{init_from.resolve()!r}{init_part.removeprefix('all')}"
        digest = hashlib.sha256(f"{digest}{source}".encode()).hexdigest()
    name = safe("+".join(Path(file).stem for file in gin_files))
    return Path(
        "runs", f"{name}-{digest[:8]}", safe(config.game), f"seed{config.value('Runner.seed')}"
    )


def make_environment(runner: Runner, render_mode: str | None = None) -> gymnasium.Env:
    make: Any = runner.create_environment_fn
    if render_mode is None:
        return make()
    if "render_mode" not in inspect.signature(make).parameters:
        raise ConfigError(f"{make.__name__} cannot render. Give it a render_mode parameter.")
    return make(render_mode=render_mode)


class Experiment:
    """The runner's settings, the task and the agent of one config.

    Attributes:
      settings: every value in effect, as gin text by key.
      defaults: the keys of `settings` that nobody bound, and those that the agent never reads.
      audit: the bindings behind the settings.
      notes: bindings that were dropped.
      warnings: anything else that the user should know.
      learned: the state of the environment's wrappers that came with loaded weights or a dataset.
      interface: what a policy or a dataset must share with this game.
      obstacle: what keeps the run out of the compiled loop, if anything.
    """

    obstacle: str | None = "no loop has been chosen"

    def __init__(
        self,
        config: Config,
        eager: bool = False,
        owns_process: bool = True,
        strict: bool = True,
        pretrained: bool = False,
    ) -> None:
        """`strict` is False for a stored run, which goes on as it began.

        `pretrained` says that the run starts from another's whole policy.
        """
        self.config = config
        self.learned: wrappers.State = {}
        self._newness = conduct.Newness()
        if config.value("Runner.threads") is None:
            config.bind("Runner.threads", machine.cores(), "Runner.threads")
        self.threads: int = config.value("Runner.threads")
        self.warnings = self._start_runtime(eager) if owns_process else []
        from agents.factory import create_agent
        from runners.run import refusals
        from runners.storage.tracker import Tracker

        config.apply()
        try:
            self.runner = Runner()
            self.task = self._describe_task(strict, pretrained)
            with refusals.of_building(config):
                self.agent = create_agent(self.task)
        except ConfigError as error:
            raise config.locate(error) from None
        self._warn_of_long_periods()
        self._refuse_overruled_settings()
        self.audit = audit = Audit(config, self.agent)
        self.notes = [*config.notes, *audit.refuse_unused(), *audit.refuse_idle(strict)]
        self.settings = audit.settings() | {"Runner.device": repr(devices.kind())}
        if any(is_share(text.strip("'")) for text in self.settings.values()):
            self.settings["Runner.schedule_iterations"] = str(self.runner.schedule_length)
        self.defaults = {key for key, b in audit.in_effect.items() if not b.where} | set(audit.idle)
        if eager:  # no trace has shown which of the agent's settings it reads
            self.defaults |= audit.agents_keys()
        self.modules = dict(sorted(config.code.sources.items()))
        self.tracker = Tracker(self.agent, "agent")
        logging.debug("The settings in effect:\n%s", self.config_text)

    @property
    def config_text(self) -> str:
        modules = [statement.module for statement in self.config.imports]
        unread = self.agent.unread_settings()  # and not the settings of what those refer to
        idle = {k: why for k, (b, why) in self.audit.idle.items() if b.parameter in unread}
        return config_text(self.settings, modules, idle)

    @property
    def settings_digest(self) -> str:
        fixed = sorted(
            item for item in without_trackers(self.settings).items() if item[0] not in FREE
        )
        return hashlib.sha256(repr(fixed).encode()).hexdigest()

    @property
    def planned_steps(self) -> int | None:
        """The steps of the whole run, unless the agent decides how long an iteration is."""
        if "training_steps" in self.agent.overruled_settings and self.runner.training_steps:
            return None
        return self.runner.num_iterations * self.runner.iteration_steps

    def make_environment(self, render_mode: str | None = None) -> gymnasium.Env:
        return self._newness.require(make_environment(self.runner, render_mode))

    @functools.cached_property
    def twin(self) -> tuple[Any, int | None]:
        """The game's tensor environment, and its time limit. Raises `NoTwin`."""
        from runners.environments.tensor import twin_of

        with contextlib.closing(self.make_environment()) as env:
            return twin_of(env)

    def make_pool(
        self, size: int, *seed_path: int, frozen: wrappers.State | None = None
    ) -> EnvironmentPool:
        """Environments on their own random stream, below the run's seed.

        With `frozen`, nothing trains on them: their wrappers take that state, and learn no more.
        """
        runner = self.runner
        return EnvironmentPool(
            self.make_environment, size, (runner.seed, *seed_path), runner.max_steps_per_episode,
            runner.workers or self.threads, self.learned if frozen is None else frozen,
            frozen is not None, runner.overlap and frozen is None, runner.info_metrics,
        )  # fmt: skip

    def _start_runtime(self, eager: bool) -> list[str]:
        tf32, device = self.config.value("Runner.tf32"), self.config.value("Runner.device")
        try:
            return runtime.start(self.threads, eager, tf32, device)
        except ConfigError as error:
            raise self.config.locate(error) from None

    def _describe_task(self, strict: bool, pretrained: bool) -> Task:
        env = self.make_environment()
        self.adapter = Adapter.of(env)
        self.interface = interface.describe(env, self.runner.create_environment_fn)
        offline = self.runner.dataset is not None
        # A wrapper might change the frames, so only the outermost environment can promise a stack.
        stack_size = env.stack_size if isinstance(env, AtariEnvironment) and not offline else 1
        parts = None if self.runner.flatten_observations else env.observation_space
        env.close()
        if not isinstance(parts, gymnasium.spaces.Dict | None):
            raise ConfigError(
                f"Runner.flatten_observations = False needs Dict observations, and the game's are"
                f" {parts!r:.80}. Remove that binding."
            )
        runner, raw = self.runner, self.adapter.raw_observations
        return Task(
            self.adapter.observation_space,
            self.adapter.action_space,
            self.config.game,
            stack_size=stack_size,
            num_envs=runner.num_envs,
            seed=runner.seed,
            overlap=runner.overlap,
            diagnostics=runner.diagnostics,
            action_mask=runner.action_mask,
            observation_parts=parts,
            offline=offline,
            planned_steps=runner.schedule_length * runner.iteration_steps,
            last_step=runner.num_iterations * runner.iteration_steps,
            strict=strict,
            dict_space=raw if isinstance(raw, gymnasium.spaces.Dict) else None,
            pretrained=pretrained and not runner.explore_anew,
        )

    def _warn_of_long_periods(self) -> None:
        steps, first_steps = self.planned_steps, self.agent._first_steps()
        # A period that waits for a long warm-up is not to blame, so the first of them is named.
        if late := [(key, step) for key, step in first_steps.items() if steps and step > steps]:
            self.agent.warn(
                f"{late[0][0]} would first act at step {late[0][1]:,}, and the run ends at step"
                f" {steps:,}. Lower it, or lengthen the run."
            )

    def _refuse_overruled_settings(self) -> None:
        for name in self.agent.overruled_settings:
            binding = self.config.binding(f"Runner.{name}")
            if binding is not None and binding.value not in (getattr(Runner, name), 0):
                raise binding.error(
                    f"nothing in this run uses Runner.{name}, since {type(self.agent).__name__}"
                    " decides that itself. Remove it. Runner.num_iterations sets the run's length."
                )
