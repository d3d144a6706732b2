import errno

import pytest

from agents import ConfigError
from runners.storage.folder import RunFolder


def test_a_file_system_without_locks_has_a_way_on(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.lockf", refuse)
    with pytest.raises(ConfigError, match="set GIMLET_NO_LOCK=1"), RunFolder(tmp_path).locked():
        pass
    monkeypatch.setenv("GIMLET_NO_LOCK", "1")
    with RunFolder(tmp_path / "run").locked():
        assert (tmp_path / "run").is_dir()
