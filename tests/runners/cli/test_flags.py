import sys

import pytest

import runners
from runners import check, evaluate, report, sweep, train
from runners.cli import flagfiles, flags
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
    words = ["--flagfile=flags", "--base_dir", "run", "--alsologtostderr", "--log_dir=logs"]
    result = Command("train", words, tmp_path).wait()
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "--base_dir=runs/my é\n--gin_bindings=A.b = '#1'\n--eager",
        '--base_dir="runs/my é"\r\n--gin_bindings="A.b = \'#1\'"\r\n--eager\r\n',
        "# mine\n --base_dir 'runs/my é' \\\n  --gin_bindings=A.b = '#1' --eager  # for now",
        "--base_dir = “runs/my é”\n\"--gin_bindings=A.b = '#1'\"\n\n--eager",
    ],
)
def test_a_flagfile_as_people_write_it(text, encoding, tmp_path):
    (tmp_path / "flags").write_bytes(text.encode(encoding))
    words = list(flagfiles.expand(["--flagfile", str(tmp_path / "flags"), "--seed=1"]))
    assert words == ["--base_dir=runs/my é", "--gin_bindings=A.b = '#1'", "--eager", "--seed=1"]


@pytest.mark.parametrize(
    ("text", "phrase"),
    [("--flagfile=flags", "includes itself"), ('--base_dir="a', "No closing quotation")],
)
def test_a_wrong_flagfile_is_named(text, phrase, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flags").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        train.main(["--flagfile=flags"])
    assert phrase in capsys.readouterr().err


def test_an_exit_in_mid_command_is_a_failure_unless_it_answers_a_signal(capsys):
    assert flags.run(lambda: sys.exit(0)) == 1
    assert "test_flags.py" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="143"):
        flags.run(lambda: sys.exit(143))
