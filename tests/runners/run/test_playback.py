import numpy as np
import pytest

from agents import ConfigError
from runners.run import playback


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_a_video_replaces_only_one_of_ours(name, tmp_path):
    path = tmp_path / name
    with playback._video(path, 30) as add:
        add(np.zeros((16, 16, 3), np.uint8))
        assert not path.exists()
    playback.check_outputs(path, window=False)
    path.write_bytes(b"a holiday film")
    with pytest.raises(ConfigError, match="is no video of Gimlet's"):
        playback.check_outputs(path, window=False)
