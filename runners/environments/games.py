"""The spellings of a game."""

import functools
import re

import gymnasium
from ale_py import roms

from agents.errors import ConfigError
from runners.system.messages import suggest

_END_THE_PROCESS = ("combat", "joust", "maze_craze", "warlords")
_ATARI_ID = re.compile(r"(?:ALE/)?([\w -]+?)(?:(?:NoFrameskip|Deterministic)?-v[045])?", re.I)


def _title(rom: str) -> str:
    return rom.title().replace("_", "")


@functools.cache
def _roms() -> dict[str, str]:
    return {rom.replace("_", ""): rom for rom in roms.get_all_rom_ids()}


def find_rom(game: str) -> str | None:
    """ALE's name for `Pong`, `ms_pacman`, `ALE/Pong-v5` or `PongNoFrameskip-v4`, else None."""
    spec = gymnasium.registry.get(game)
    if spec is not None and "ale_py" not in str(spec.entry_point):
        return None
    match = _ATARI_ID.fullmatch(game)
    return _roms().get(re.sub(r"[_ -]", "", match[1].lower())) if match else None


def unknown_game(game: str) -> ConfigError:
    ids = [
        name for name, spec in gymnasium.registry.items() if "ale_py" not in str(spec.entry_point)
    ]
    titles = [_title(rom) for rom in _roms().values() if rom not in _END_THE_PROCESS]
    match = _ATARI_ID.fullmatch(game)
    word = match[1] if match and match[0] != match[1] and "ALE" in game.upper() else game
    advice = "Name an Atari game, such as Pong, or a Gymnasium id, such as CartPole-v1."
    return ConfigError(
        f"There is no game {game!r}.{suggest(word.rpartition(':')[2], [*titles, *ids], advice)}"
    )


def require_rom(game: str) -> str:
    rom = find_rom(game)
    if rom is None:
        if game in gymnasium.registry:
            raise ConfigError(f"{game} is not an Atari game. Choose it with --game={game}.")
        raise unknown_game(game)
    if rom in _END_THE_PROCESS:
        raise ConfigError(
            f"{_title(rom)} needs two players, and loading it ends the emulator's process. Choose"
            " another game, such as Pong."
        )
    return rom


def atari_title(game: str) -> str:
    """The one spelling that run folders use: `MsPacman`."""
    return _title(require_rom(game))
