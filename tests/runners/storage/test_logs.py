import pytest

from runners.storage.curves import read_episodes
from runners.storage.folder import RunFolder
from runners.storage.logs import Logs

HEADER = b"phase,iteration,step,return,length\n"


def cut_short(path):
    with open(path, "r+b") as file:
        file.truncate(9)


def replace(path):
    path.with_suffix(".new").write_bytes(b"mine\n")
    path.with_suffix(".new").replace(path)


def change_a_digit(path):
    path.write_bytes(path.read_bytes().replace(b"7.0", b"9.0"))


@pytest.mark.parametrize("edit", [cut_short, replace, change_a_digit, lambda path: path.unlink()])
def test_a_log_that_is_edited_in_mid_run_spoils_nothing(edit, tmp_path):
    logs = Logs()
    logs.open(tmp_path, logs.get_state())
    logs.episode("train", 0, 5, 7.0, 5)
    logs.flush()
    edit(tmp_path / "episodes.csv")
    logs.episode("train", 0, 8, 2.0, 3)
    RunFolder(tmp_path).checkpoints.write({"logs": logs.get_state()})
    logs.close()
    assert (
        tmp_path / "episodes.csv"
    ).read_bytes() == HEADER + b"train,0,5,7.0,5\ntrain,0,8,2.0,3\n"
    edit(tmp_path / "episodes.csv")
    assert read_episodes(tmp_path)["return"].tolist() == [7, 2]
