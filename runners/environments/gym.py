"""Any Gymnasium environment."""

import warnings
from typing import Any

import gin
import gymnasium

from agents.errors import ConfigError
from runners.environments import minatar, probes
from runners.environments.conduct import raised_by_gymnasium
from runners.environments.games import unknown_game


@gin.configurable(denylist=["render_mode"])
def create_gym_environment(
    game_name: str = "CartPole-v1",
    time_limit: bool = True,
    options: dict[str, Any] | None = None,
    render_mode: str | None = None,
) -> gymnasium.Env:
    """Makes a registered environment.

    Args:
      game_name: its id. `my_module:MyEnv-v0` imports the module first.
      time_limit: False removes its own limit, which leaves `Runner.max_steps_per_episode`.
      options: keyword arguments for its constructor.
    """
    minatar.register()
    probes.register()
    arguments = dict(options or {})
    if render_mode is not None:
        arguments["render_mode"] = render_mode
    if not time_limit:
        arguments["max_episode_steps"] = -1
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is out of date")  # CartPole-v0 is a fair choice
            return gymnasium.make(game_name, disable_env_checker=True, **arguments)
    except (gymnasium.error.DeprecatedEnv, gymnasium.error.DependencyNotInstalled) as error:
        raise ConfigError(f"The game {game_name} cannot be used: {error}") from None
    except gymnasium.error.Error as error:
        if isinstance(error, gymnasium.error.UnregisteredEnv) or "Malformed" in str(error):
            raise unknown_game(game_name) from None
        raise
    except (LookupError, TypeError, ValueError, AssertionError) as error:
        problem = str(error).partition(" was raised from")[0]
        unknown = [name for name in options or () if f"keyword argument '{name}'" in problem]
        if unknown or (options and raised_by_gymnasium(error)):
            raise ConfigError(
                f"create_gym_environment.options does not suit {game_name}:"
                f" {type(error).__name__}: {problem.rstrip('.')}. Correct or remove that option."
            ) from None
        if "must inherit from the gymnasium.Env" in problem or "Gym is incompatible" in problem:
            raise ConfigError(
                f"The game {game_name} is no gymnasium.Env. If it is of the old Gym API, wrap it"
                " with Shimmy's GymV21CompatibilityV0."
            ) from None
        raise
