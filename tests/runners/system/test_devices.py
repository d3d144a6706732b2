import pytest
import tensorflow as tf

import runners
from agents import ConfigError
from runners.config.bindings import Config, varies_freely
from runners.run.lifecycle import Request, train
from runners.run.loading import Run
from runners.system import devices
from tests.support import DATA, TINY_DQN, build


@pytest.mark.parametrize(
    ("vendor", "driver", "visible", "reason"),
    [
        ("0x8086", False, None, "there is no NVIDIA GPU"),
        ("0x10de", False, None, "driver is not loaded"),
        ("0x10de", True, "", "CUDA_VISIBLE_DEVICES= hides"),
        ("0x10de", True, None, "pip install '.[gpu]'"),
    ],
)
def test_an_unused_gpu_gets_its_reason(vendor, driver, visible, reason, tmp_path, monkeypatch):
    (card := tmp_path / "0000:01:00.0").mkdir()
    (card / "vendor").write_text(f"{vendor}\n")
    (card / "class").write_text("0x030200\n")
    monkeypatch.setattr(devices, "_PCI", tmp_path)
    monkeypatch.setattr(devices, "_DRIVERS", [tmp_path] * driver)
    monkeypatch.setattr("tensorflow.test.is_built_with_cuda", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    pretend(monkeypatch, [])
    assert reason in devices.reason("auto")


def pretend(monkeypatch, gpus, started=False):
    """TensorFlow's list of devices, on a machine with these GPUs."""
    visible = list(gpus)

    def show(wanted, kind):
        if started:
            raise RuntimeError("Visible devices cannot be modified after being initialized")
        visible[:] = wanted

    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: gpus)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: visible)
    monkeypatch.setattr(tf.config, "set_visible_devices", show)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda g: {"device_name": g})


@pytest.mark.parametrize(
    ("wish", "gpus", "taken"),
    [
        ("auto", ["A", "B"], "GPU (A)"),
        ("gpu", ["A"], "GPU (A)"),
        ("cpu", ["A"], "CPU"),
        ("auto", [], "CPU"),
    ],
)
def test_the_setting_chooses_the_device(wish, gpus, taken, monkeypatch):
    pretend(monkeypatch, gpus)
    devices.choose(wish)
    assert devices.device() == taken


def test_a_device_that_cannot_be_had_is_refused(monkeypatch):
    pretend(monkeypatch, [])
    with pytest.raises(ConfigError, match="^--gin_bindings.*'gpu', but .* Bind Runner.device ="):
        build("cartpole.gin", "Runner.device = 'gpu'")
    pretend(monkeypatch, ["A"], started=True)
    with pytest.raises(ConfigError, match=r"already started on the GPU \(A\)"):
        devices.choose("cpu")


def test_the_device_makes_no_other_experiment():
    plain = Config(["cartpole.gin"]).fingerprint
    assert Config(["cartpole.gin"], ["Runner.device = 'cpu'"]).fingerprint == plain
    assert varies_freely("Runner.device")


@pytest.mark.slow
def test_a_run_from_a_gpu_loads_and_resumes_without_one(tmp_path, capsys, monkeypatch):
    def run(iterations):
        bindings = [*TINY_DQN, "Runner.threads = 1", f"Runner.num_iterations = {iterations}"]
        assert train(Request(["cartpole.gin"], bindings, base_dir=tmp_path)) == 0

    pretend(monkeypatch, [])
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(devices, "kind", lambda: "gpu")
        elsewhere.setattr(devices, "device", lambda: "GPU (A)")
        run(1)
    assert "Device       GPU (A), since there is one" in capsys.readouterr().out
    assert runners.load(tmp_path).config["Runner.device"] == "gpu"
    assert Run(tmp_path, owns_process=True).policy([0.0] * 4) in (0, 1)
    run(2)
    assert runners.load(tmp_path).config["Runner.device"] == "cpu"
    assert runners.load(tmp_path).iterations["step"].tolist() == [200, 400]


@pytest.mark.parametrize("file", ["fb.gin", DATA / "dopamine/pole.gin"], ids=["ours", "theirs"])
@pytest.mark.parametrize(("theirs", "ours"), [("/cpu:*", "cpu"), ("/device:GPU:0", "auto")])
def test_tf_device_is_another_spelling(file, theirs, ours):
    bindings = ["Runner.device = 'gpu'", f"DQNAgent.tf_device = {theirs!r}"]
    assert Config([file], bindings).value("Runner.device") == ours


def test_a_second_gpu_is_chosen_from_outside():
    second = ["DQNAgent.tf_device = '/gpu:1'"]
    assert "CUDA_VISIBLE_DEVICES" in Config([DATA / "dopamine/pole.gin"], second).notes[-1]
    with pytest.raises(ConfigError, match="CUDA_VISIBLE_DEVICES"):
        Config(["fb.gin"], second)
