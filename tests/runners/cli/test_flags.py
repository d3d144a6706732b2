import pytest

import runners
from runners import check, evaluate, report, sweep, train
from tests.processes import Command
from tests.support import TINY_DQN, assert_refused


@pytest.mark.parametrize("command", [train, evaluate, check, sweep, report])
def test_every_command_has_absls_flags(command, capsys):
    with pytest.raises(SystemExit) as stop:
        command.main(["--helpfull"])
    shown = capsys.readouterr().out
    assert stop.value.code == 0
    assert all(name in shown for name in ("--flagfile", "alsologtostderr", "--verbosity"))


def test_a_flagfile_runs_and_the_run_records_its_flags(tmp_path):
    lines = ["# mine", "--gin_files=cartpole.gin", *(f"--gin_bindings={b}" for b in TINY_DQN)]
    (tmp_path / "flags").write_text("\r\n".join(lines))
    flags = ["--flagfile=flags", "--base_dir", "run", "--alsologtostderr", "--log_dir=logs"]
    result = Command("train", flags, tmp_path).wait()
    assert result.status == 0, result.stderr
    assert "--gin_files=cartpole.gin" in runners.load(tmp_path / "run").info["command"]
    for log in (result.stderr, (tmp_path / "logs/gimlet.INFO").read_text()):
        assert "Saved a checkpoint at step 400" in log and "settings in effect" not in log


def test_verbosity_shows_the_debug_log():
    result = Command("train", ["--gin_files=cartpole.gin", "--dry_run", "--verbosity=1"]).wait()
    assert result.status == 0 and "The settings in effect" in result.stderr


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--flagfile=nowhere", "nowhere"), ("--verbosity=loud", "loud"), ("--flagfile", "flagfile")],
)
def test_a_wrong_absl_flag_gets_one_line(flag, message):
    result = Command("train", ["--gin_files=cartpole.gin", flag]).wait()
    assert_refused(result, message)
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize("flag", ["--base_dir=gs://bucket/x", "--log_dir=s3://bucket/x"])
def test_a_url_is_no_folder(flag, tmp_path):
    assert_refused(
        Command("train", ["--gin_files=cartpole.gin", flag], tmp_path).wait(), "is a URL"
    )
    assert not list(tmp_path.iterdir())
