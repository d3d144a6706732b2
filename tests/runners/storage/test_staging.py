import pytest

from agents import ConfigError
from runners.storage.staging import staged


def test_an_output_appears_whole_or_not_at_all(tmp_path):
    out = tmp_path / "out"
    with staged(out, "--out") as new:
        new.mkdir()
        (new / "first").touch()
        assert not out.exists()
    with pytest.raises(KeyboardInterrupt), staged(out, "--out") as new:
        new.mkdir()
        raise KeyboardInterrupt
    assert sorted(tmp_path.rglob("*")) == [out, out / "first"]


def test_a_second_writer_is_refused_and_spoils_nothing(tmp_path):
    with staged(tmp_path / "out", "--out") as new:
        new.write_text("first")
        with pytest.raises(ConfigError, match="Another command"), staged(tmp_path / "out", "--out"):
            pass
    assert (tmp_path / "out").read_text() == "first"
