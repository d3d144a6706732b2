"""Puts DQN's surroundings together, and tells the runner about them."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from agents import masks
from agents.descent import Descent
from agents.graph.acting import ActionValues
from agents.task import Observations, Task
from agents.value_based.acting import Acting
from agents.value_based.resets import Resets


class ValueBasedAgent(Acting, Resets, Descent):
    """All of `DQNAgent` but the algorithm."""

    replacing_hooks = (
        "_outputs",
        "_q_values",
        "_next_action",
        "_target",
        "_loss",
        "_priority",
        "_sync_op",
    )
    fixed_settings: ClassVar[tuple[str, ...]] = (
        "gamma",
        "update_horizon",
        "sync_at_start",
        "bootstrap_on_time_limit",
        "use_target_network",
    )
    update_with_xla: ClassVar[bool] = True
    target_update_period: int

    def __init__(self, task: Task, *args: Any) -> None:
        if not isinstance(task.action_space, spaces.Discrete):
            raise task.mismatch("DQN needs discrete actions, and these are continuous")
        super().__init__(task, *args)
        self.num_actions = int(task.action_space.n)
        self.syncs = 0
        if task.action_mask is not None:
            self.replay.add_extra(masks.LEGAL, [self.num_actions], bool, with_next=True)

    def act(self, observations: Observations) -> np.ndarray:
        self.log("Train/Epsilon", self.epsilon)
        return super().act(observations)

    def run_sync(self) -> None:
        """Moves the target networks."""
        self._run_sync_op()
        self.syncs += 1

    @property
    def loss_name(self) -> str:
        """The loss's tag in TensorBoard: `huber_loss` gives 'HuberLoss'."""
        loss = vars(self)["loss"]  # a name is no use of the setting
        return getattr(loss, "__name__", "loss").title().replace("_", "")

    @property
    def planned_updates(self) -> int | None:
        return self._updates_after(self.min_replay_history)

    def unread_settings(self) -> dict[str, str]:
        read = self._tracer.freezer.names_read
        unread = [name for name in ("double", "loss") if read and name not in read]
        return dict.fromkeys(unread, f"no hook of {type(self).__name__} reads it")

    def _first_steps(self) -> dict[str, int]:
        warm_up = self.min_replay_history
        periods = {"DQNAgent.update_period": self.update_period}
        if self.use_target_network:
            periods["DQNAgent.target_update_period"] = self.target_update_period
        firsts = {key: (warm_up // period + 1) * period for key, period in periods.items()}
        return {"DQNAgent.min_replay_history": warm_up + 1} | firsts

    def _create_networks(self, *args: Any) -> None:
        super()._create_networks(*args)
        self._action_values = ActionValues(self.online_network.weights, self.task.has_images)

    def _build(self) -> None:
        self._check_results_of("_target", masks.require_read)
        super()._build()
        # oneDNN's convolutions beat XLA's. For a small network, XLA's single kernel wins.
        xla = self.update_with_xla and not self.task.has_images
        self._compile_update(xla, self._action_values)
