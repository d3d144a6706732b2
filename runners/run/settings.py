"""The settings of a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import gin
import gymnasium
from annotated_types import Interval

from agents.settings import MAX_ENVS, Changeable, Count, Positive, PositiveInt
from runners.environments import create_atari_environment
from runners.run.callbacks import Callback
from runners.system import devices

_Processes = Annotated[int, Interval(ge=1, le=1024)]


@gin.configurable
@dataclass
class Runner:
    """How long a run trains, how it evaluates, and what it may use of the machine.

    Attributes:
      create_environment_fn: returns a Gymnasium environment.
      num_iterations: iterations of training followed by evaluation.
      schedule_iterations: the length of the run that a share such as '100%' is a share of. None
        means `num_iterations`. A run that is extended keeps the number that it began with.
      training_steps: steps in an iteration, rounded up to a multiple of `num_envs`.
      evaluation_steps: whole episodes are played until this many steps have passed. 0 skips it.
      evaluation_episodes: a number of episodes instead. The one that is bound later counts.
      max_steps_per_episode: a time limit on top of the environment's own.
      clip_rewards: whether the agent learns from rewards clipped to [-1, 1].
      num_envs: environments that step together.
      threads: TensorFlow's threads. None takes every core. A resumed run keeps its number.
      workers: processes that step the environments. None means as many as `threads`.
      seed: feeds every random stream.
      checkpoint_seconds: time between checkpoints within an iteration.
      log_steps: steps between TensorBoard points for losses and other means.
      overlap: whether the environments step, and batches are drawn, while the agent learns.
      loop: 'compiled', 'python', or 'auto' for the first if it can. `config.gin` has the choice.
      device: 'cpu', 'gpu', or 'auto' for a GPU if there is one. `config.gin` has the one taken.
      tf32: whether a GPU that has TensorFloat-32 multiplies with its 10 bits, not float32's 23.
      diagnostics: whether to log the TD error, the gradient norm and Q minus the realised return.
      action_mask: the key in `info` that holds the legal actions.
      flatten_observations: False hands a `Dict` observation to the torso as a dict.
      dataset: a Minari dataset's id. The agent learns from it alone, and only evaluation plays.
      transfer: whether a dataset, or the weights of `--init_from`, may come from a game that has
        the same spaces and differs otherwise.
      data_files: files or folders that the user's code reads. Other contents make another run.
      info_metrics: keys of an episode's last `info`, logged as `Train/<key>` and `Eval/<key>`.
      callbacks: each gets an iteration's row and the agent. If one returns True, the run stops.
      explore_anew: whether a run that starts from another's whole policy still explores as a new
        one does, from an epsilon of 1 and with a random warm-up.
    """

    create_environment_fn: Callable[..., gymnasium.Env] = create_atari_environment
    num_iterations: PositiveInt = 200
    training_steps: Changeable[Count] = 250_000
    evaluation_steps: Changeable[Count | None] = 125_000
    evaluation_episodes: Changeable[Count | None] = None
    max_steps_per_episode: PositiveInt = 27_000
    clip_rewards: bool = False
    num_envs: Annotated[int, Interval(ge=1, le=MAX_ENVS)] = 1
    threads: Changeable[_Processes | None] = None
    workers: _Processes | None = 1
    seed: Count = 0
    checkpoint_seconds: Positive = 600
    log_steps: Changeable[PositiveInt] = 1000
    overlap: bool = False
    device: devices.Wish = "auto"
    tf32: Changeable[bool] = True
    diagnostics: Changeable[bool] = False
    action_mask: str | None = None
    flatten_observations: bool = True
    dataset: str | None = None
    transfer: bool = False
    data_files: Sequence[str] = ()
    schedule_iterations: Changeable[PositiveInt | None] = None
    loop: Literal["auto", "compiled", "python"] = "auto"
    info_metrics: Changeable[Sequence[str]] = ()
    callbacks: Changeable[Sequence[Callback]] = ()
    explore_anew: bool = False

    @property
    def iteration_steps(self) -> int:
        return -(-self.training_steps // self.num_envs) * self.num_envs

    @property
    def schedule_length(self) -> int:
        return self.schedule_iterations or self.num_iterations
