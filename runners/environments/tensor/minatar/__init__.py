"""MinAtar's games (Young and Tian, 2019), designed anew for tensors of a fixed size."""

from runners.environments.tensor.minatar.asterix import Asterix
from runners.environments.tensor.minatar.breakout import Breakout
from runners.environments.tensor.minatar.freeway import Freeway
from runners.environments.tensor.minatar.game import Game
from runners.environments.tensor.minatar.seaquest import Seaquest
from runners.environments.tensor.minatar.space_invaders import SpaceInvaders

GAMES: dict[str, type[Game]] = {
    "asterix": Asterix,
    "breakout": Breakout,
    "freeway": Freeway,
    "seaquest": Seaquest,
    "space_invaders": SpaceInvaders,
}
