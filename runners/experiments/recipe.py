"""A checked config on one game: all that its cells need, but for a seed and a folder."""

from dataclasses import dataclass, replace

from runners.experiments.request import Choice


@dataclass(frozen=True)
class Recipe:
    """Plain data, which needs no TensorFlow to read.

    Attributes:
      config: its item of `--configs`.
      choices: the values of `--vary` that it uses.
      arguments: the flags that make `runners.train` run it.
      seed: the config's own.
      settings: every value in effect, as gin text by key.
      defaults: the keys of `settings` that nobody bound.
      modules: the source of the user's own modules, by their paths as modules.
      originals: the SHA-256 of each gin file and module that it was made from, by path.
      steps: those of the whole run, if they are known in advance.
      replay_bytes: the least and the most that its replay will take.
      local_gpus: those that TensorFlow can use on this machine.
      random_play: the mean and the deviation of its returns, if the config was rehearsed.
    """

    config: str
    game: str
    choices: tuple[Choice, ...]
    arguments: list[str]
    seed: int
    config_text: str
    settings: dict[str, str]
    defaults: set[str]
    modules: dict[str, bytes]
    originals: dict[str, str]
    iterations: int
    steps: int | None
    threads: int
    workers: int
    overlap: bool
    replay_bytes: tuple[float, float]
    local_gpus: int
    notes: list[str]
    warnings: list[str]
    random_play: tuple[float, float] | None = None

    def shortened(self, iterations: int) -> "Recipe":
        """The start of the same run. The whole recipe goes on from where this one ends."""
        binding = f"Runner.num_iterations = {iterations}"
        return replace(
            self,
            arguments=[*self.arguments, f"--gin_bindings={binding}"],
            config_text=f"{self.config_text}{binding}\n",
            iterations=iterations,
            steps=self.steps and self.steps // self.iterations * iterations,
        )
