import os

import pytest

from agents.errors import ConfigError
from runners.storage.outputs import Outputs


class Killed(BaseException):
    pass


@pytest.fixture
def outputs(tmp_path):
    return Outputs(tmp_path, "tune", "--base_dir")


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_a_write_replaces_only_the_commands_own_files(outputs, tmp_path):
    outputs.write({"a": b"1", "b": b"1", "c": b"1", "edited": b"1"})
    (tmp_path / "edited").write_bytes(b"mine")
    (tmp_path / "notes").write_bytes(b"mine")
    outputs.write({"a": b"2"}, keep=["b"])
    assert visible(tmp_path) == {"a": b"2", "b": b"1", "edited": b"mine", "notes": b"mine"}


@pytest.mark.parametrize("once_ours", [False, True])
def test_a_file_of_the_users_is_refused_and_nothing_changes(outputs, tmp_path, once_ours):
    outputs.write({"a": b"1", "best.gin": b"1"} if once_ours else {"a": b"1"})
    (tmp_path / "best.gin").write_bytes(b"mine")
    with pytest.raises(ConfigError, match="best.gin would be overwritten"):
        outputs.write({"a": b"2", "best.gin": b"2"})
    assert visible(tmp_path) == {"a": b"1", "best.gin": b"mine"}


@pytest.mark.parametrize("survived", range(5))
def test_a_kill_never_mixes_old_and_new_or_blocks_the_next_write(
    outputs, tmp_path, monkeypatch, survived
):
    def dying(function):
        def call(path, *arguments, **options):
            if not os.fspath(path).endswith(".partial") and next(steps, None) is None:
                raise Killed
            return function(path, *arguments, **options)

        return call

    outputs.write({"a": b"old", "b": b"old", "c": b"old"})
    steps = iter(range(survived))
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(type(tmp_path), "unlink", dying(type(tmp_path).unlink))
        patch.setattr(type(tmp_path), "replace", dying(type(tmp_path).replace))
        outputs.write({"a": b"new", "b": b"new"})
    assert len(set(visible(tmp_path).values())) <= 1
    outputs.write({"a": b"newest"})
    assert visible(tmp_path) == {"a": b"newest"}


def test_the_releases_files_are_ours_though_it_kept_no_ledger(outputs, tmp_path):
    (tmp_path / "best.gin").write_text("# Trial 3 of gimlet tune. It goes on top of its config.\n")
    outputs.write({"best.gin": b"new"})
    assert visible(tmp_path) == {"best.gin": b"new"}
