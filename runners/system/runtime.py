"""Starts TensorFlow quietly, with the threads and devices that a run asks for.

Only a command and `fit` may call `set_variables` and `start`, since they reach the whole process.
"""

import contextlib
import ctypes
import os
import re
import sys
import tempfile
from collections.abc import Iterator

from runners.system import devices, machine

_LOG_LINE = re.compile(rb"[IWE]\d{4} |WARNING: All log messages|\d{4}-\d\d-\d\d \S+ [IWE] ")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@contextlib.contextmanager
def _without_native_logs() -> Iterator[None]:
    """Drops the lines that TensorFlow's C++ writes before it reads its own log level."""
    wanted = os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0"
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as captured:
        os.dup2(captured.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)
            captured.seek(0)
            os.write(2, b"".join(line for line in captured if wanted or not _LOG_LINE.match(line)))


def set_variables() -> None:
    """Those that TensorFlow reads on import. TF_CPP_MIN_LOG_LEVEL=0 shows its logs."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # off on some processors where it is faster


def import_tensorflow() -> None:
    """Imports TensorFlow without starting its runtime."""
    if "tensorflow" not in sys.modules:
        os.environ["KERAS_BACKEND"] = "tensorflow"
        with _without_native_logs():
            import tensorflow  # noqa: F401


def _keep_freed_memory() -> None:
    """Stops glibc from returning each large tensor to the kernel, to fault it in again."""
    with contextlib.suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def threads_taken() -> int | None:
    """The threads that TensorFlow runs on for good, or None if it has not started."""
    import tensorflow as tf

    threading = tf.config.threading
    asked: int = threading.get_intra_op_parallelism_threads()
    try:
        threading.set_intra_op_parallelism_threads(asked + 1)
    except RuntimeError:
        return asked or machine.cores()
    threading.set_intra_op_parallelism_threads(asked)
    return None


def start(
    threads: int, eager: bool = False, tf32: bool = True, device: devices.Wish = "auto"
) -> list[str]:
    """Configures and starts TensorFlow's runtime. Returns warnings for the user."""
    set_variables()
    import_tensorflow()
    import cv2
    import tensorflow as tf
    import threadpoolctl

    tf.get_logger().setLevel("ERROR")
    cv2.setNumThreads(0)
    # The variables reach a BLAS that loads later, as SciPy's does.
    os.environ.update(OPENBLAS_NUM_THREADS=str(threads), MKL_NUM_THREADS=str(threads))
    threadpoolctl.threadpool_limits(threads, "blas")
    _keep_freed_memory()
    tf.config.run_functions_eagerly(eager)
    tf.config.experimental.enable_tensor_float_32_execution(tf32)
    with _without_native_logs():
        devices.choose(device)
        gpus = tf.config.get_visible_devices("GPU")
        if gpus:
            tf.config.experimental.enable_op_determinism()
        try:
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)
            tf.config.threading.set_intra_op_parallelism_threads(threads)
            # The target and online networks, and a layer's two gradients, are independent.
            tf.config.threading.set_inter_op_parallelism_threads(min(threads, 2))
        except RuntimeError:
            started = tf.config.threading.get_intra_op_parallelism_threads() or machine.cores()
            return [
                f"TensorFlow had already started, on {started} threads, so Runner.threads has no"
                " effect. Bind it in a process's first run, and create no tensor before that."
            ] * (started != threads)
        tf.zeros([])
    return []
