"""The device that a run takes, and why."""

import importlib.util
import os
from pathlib import Path
from typing import Literal

Wish = Literal["auto", "cpu", "gpu"]

_PCI = Path("/sys/bus/pci/devices")
_DRIVERS = (Path("/dev/nvidiactl"), Path("/usr/lib/wsl/lib/libcuda.so.1"))


def choose(wish: Wish) -> None:
    """Leaves TensorFlow the GPUs that the run may use. They are fixed once it has started."""
    import tensorflow as tf

    from agents.errors import ConfigError  # late, since a user's agents.py may hide it

    gpus = tf.config.list_physical_devices("GPU")
    if wish == "gpu" and not gpus:
        raise ConfigError(
            f"Runner.device is 'gpu', but {_why_no_gpu()}. Bind Runner.device = 'cpu' to go"
            " without one."
        )
    if wish not in ("auto", kind()):
        try:
            tf.config.set_visible_devices(gpus if wish == "gpu" else [], "GPU")
        except RuntimeError:
            raise ConfigError(
                f"Runner.device is {wish!r}, but TensorFlow has already started on the {device()}."
                " Bind it in a process's first run, and create no tensor before that."
            ) from None


def kind() -> Literal["cpu", "gpu"]:
    """The device that the networks run on, as `Runner.device` names it."""
    import tensorflow as tf

    return "gpu" if tf.config.get_visible_devices("GPU") else "cpu"


def device() -> str:
    """The same in words, with a GPU's name."""
    import tensorflow as tf

    if kind() == "cpu":
        return "CPU"
    details = tf.config.experimental.get_device_details(tf.config.get_visible_devices("GPU")[0])
    return f"GPU ({details.get('device_name', '0')})"


def reason(wish: Wish) -> str:
    """Why the run is on this device."""
    import tensorflow as tf

    if wish != "auto":
        return f"Runner.device is {wish!r}"
    if kind() == "gpu":
        return "there is one, and Runner.device is 'auto'"
    if tf.config.list_physical_devices("GPU"):
        return "this process has already started without its GPU"
    return _why_no_gpu()


def _why_no_gpu() -> str:
    import tensorflow as tf

    driver = any(path.exists() for path in _DRIVERS)
    cards = (p for p in _PCI.glob("*/vendor") if p.with_name("class").read_text()[:4] == "0x03")
    if not driver and not any("10de" in card.read_text() for card in cards):
        return "there is no NVIDIA GPU"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES={visible} hides the GPU"
    if not driver:
        return "the GPU's driver is not loaded, or not passed to this container"
    if not (tf.test.is_built_with_cuda() and importlib.util.find_spec("nvidia")):
        return "the GPU lacks the CUDA libraries (in Gimlet's folder, run: pip install '.[gpu]')"
    return "TensorFlow cannot load CUDA with the GPU's driver (TF_CPP_MIN_LOG_LEVEL=0 shows why)"
