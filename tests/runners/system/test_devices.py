import pytest

from runners.system import devices


@pytest.mark.parametrize(
    ("vendor", "driver", "visible", "reason"),
    [
        ("0x8086", False, None, None),
        ("0x10de", False, None, "driver is not loaded"),
        ("0x10de", True, "", "CUDA_VISIBLE_DEVICES= hides it"),
        ("0x10de", True, None, "pip install '.[gpu]'"),
    ],
)
def test_an_unused_gpu_gets_its_reason(vendor, driver, visible, reason, tmp_path, monkeypatch):
    (card := tmp_path / "0000:01:00.0").mkdir()
    (card / "vendor").write_text(f"{vendor}\n")
    (card / "class").write_text("0x030200\n")
    monkeypatch.setattr(devices, "_PCI", tmp_path)
    monkeypatch.setattr(devices, "_DRIVERS", [tmp_path] * driver)
    monkeypatch.setattr(devices, "device", lambda: "CPU")
    monkeypatch.setattr("tensorflow.test.is_built_with_cuda", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert devices.why_no_gpu() is None if reason is None else reason in devices.why_no_gpu()
