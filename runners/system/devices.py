"""The device that a run uses, and why that is not the machine's GPU."""

import importlib.util
import os
from pathlib import Path

_PCI = Path("/sys/bus/pci/devices")
_DRIVERS = (Path("/dev/nvidiactl"), Path("/usr/lib/wsl/lib/libcuda.so.1"))


def device() -> str:
    """The device that the networks run on, in words."""
    import tensorflow as tf

    gpus = tf.config.get_visible_devices("GPU")
    if not gpus:
        return "CPU"
    return f"GPU ({tf.config.experimental.get_device_details(gpus[0]).get('device_name', '0')})"


def why_no_gpu() -> str | None:
    """Why an NVIDIA GPU that is there goes unused, unless one is used or none is there."""
    import tensorflow as tf

    driver = any(path.exists() for path in _DRIVERS)
    cards = (p for p in _PCI.glob("*/vendor") if p.with_name("class").read_text()[:4] == "0x03")
    if device() != "CPU" or not (driver or any("10de" in card.read_text() for card in cards)):
        return None
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES={visible} hides it"
    if not driver:
        return "NVIDIA's driver is not loaded, or not passed to this container"
    if not (tf.test.is_built_with_cuda() and importlib.util.find_spec("nvidia")):
        return "the CUDA libraries are missing. In Gimlet's folder, run: pip install '.[gpu]'"
    return "TensorFlow cannot load CUDA with this driver. TF_CPP_MIN_LOG_LEVEL=0 shows its reason"
