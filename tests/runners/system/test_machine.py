from runners.system import machine


def test_container_limits_count(tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/memory.max").write_text("123456\n")
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / "job/step/cpu.max").write_text("50000 100000\n")
    (tmp_path / "membership").write_text("0::/job/step\n")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    assert (machine.memory_limit(), machine.cores()) == (123456, 1)
