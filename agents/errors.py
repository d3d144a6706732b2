"""The failures that a command reports in one message, without a traceback."""


class ConfigError(ValueError):
    """A mistake in the user's input. The message names the cause and the fix. Exit status 2."""

    ag_pass_through = True  # or AutoGraph would wrap it when a traced hook raises it


class FrozenError(ConfigError):
    """Python state changes where a traced hook would never see it."""


class RunError(RuntimeError):
    """A run cannot go on. Exit status 1."""


class NonFiniteError(RunError):
    """A NaN or an infinity appeared."""

    WORDS = "is NaN or infinite at step"

    def __init__(self, source: str, step: int) -> None:
        super().__init__(
            f"{source} {self.WORDS} {step}. The run has stopped, and its last good checkpoint is"
            " kept."
        )


class StateMismatch(Exception):
    """Saved state does not fit the agent that it is restored into."""
