"""Writes a policy's graph as an ONNX file or a SavedModel, whole or not at all."""

import contextlib
import importlib.util
import json
import logging
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from agents.errors import ConfigError
from runners.config import registry
from runners.environments import wrappers
from runners.run.loading import Run
from runners.system.messages import note, say, warn

if TYPE_CHECKING:
    from runners.exporting.graph import PolicyGraph

_OPSET = 18
_MARK = "saved_model.pb"


def export(base_dir: Path, best: bool, out: Path) -> None:
    as_onnx = out.suffix.lower() == ".onnx"
    _refuse_place(out, as_onnx)
    run = Run(base_dir, best, owns_process=True)
    if as_onnx and run.config.get("DQNAgent.precision") == "bfloat16":
        note("ONNX computes in float32, so where bfloat16 ties two actions, it may take the other.")
        run.overrides["DQNAgent.precision"] = "float32"
    _warn_of_python_hooks(run.agent)
    from runners.exporting.graph import PolicyGraph

    graph = PolicyGraph(run)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=out.parent, prefix=".export-")
    except OSError as error:
        raise ConfigError(f"--out={out} cannot be written: {error.strerror}.") from None
    with scratch:
        (_write_onnx if as_onnx else _write_saved_model)(graph, new := Path(scratch.name, "new"))
        if out.is_dir():
            out.rename(Path(scratch.name, "old"))
        new.replace(out)
    _write_statistics(run, out)
    takes = (f"{spec.name} {spec.dtype.name} {spec.shape}" for spec in graph.inputs)
    say(f"Wrote {out}.\nIt takes {', '.join(takes)}.\nIt gives {', '.join(graph.outputs)}.")


def _refuse_place(out: Path, as_onnx: bool) -> None:
    """An earlier export may be replaced, and nothing else."""
    if as_onnx and not all(map(importlib.util.find_spec, ("tf2onnx", "onnxruntime"))):
        raise ConfigError("ONNX needs Gimlet's onnx extra: pip install '.[onnx]' in its clone.")
    if as_onnx and out.is_dir():
        raise ConfigError(f"--out={out} is a folder. Name a file.")
    ours = {_MARK, "fingerprint.pb", "variables", "assets"}
    if not as_onnx and out.exists():
        names = {path.name for path in out.iterdir()} if out.is_dir() else {out.name + "/"}
        if not names <= ours or (names and _MARK not in names) or out.resolve() == Path.cwd():
            raise ConfigError(
                f"--out={out} exists, and is no SavedModel. Name a new folder, or a file that ends"
                " in .onnx."
            )


def _warn_of_python_hooks(agent: Any) -> None:
    own = {name for c in type(agent).__mro__ if not registry.is_gimlet_class(c) for name in vars(c)}
    hooks = sorted(own & {"_actions_for", "policy"})
    if hooks and not own & {"_deterministic_values", "_deterministic_step"}:
        warn(
            f"The graph is the network's own best action, without your {hooks[0]}, which runs in"
            " Python. If that matters in evaluation, override _deterministic_step too."
        )


def _write_onnx(graph: "PolicyGraph", path: Path) -> None:
    """Also runs it, since the converter passes on the ops that it does not know."""
    import onnxruntime
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    onnxruntime.set_default_logger_severity(4)
    # tf2onnx's own from_function would make an input of each constant that the graph captured.
    concrete = graph.function.get_concrete_function()
    inputs = {t.name: spec.name for t, spec in zip(concrete.inputs, graph.inputs, strict=False)}
    by_name = dict(zip(sorted(graph.outputs), concrete.outputs, strict=True))
    outputs = {by_name[name].name: name for name in graph.outputs}
    try:
        frozen = tf2onnx.tf_loader.from_function(concrete, [*inputs], [*outputs])
        model = tf2onnx.convert.from_graph_def(
            frozen, "policy", [*inputs], [*outputs], _OPSET, tensors_to_rename=inputs | outputs
        )[0]
        session = onnxruntime.InferenceSession(data := model.SerializeToString())
        session.run(graph.outputs, graph.examples())
    except Exception as error:
        raise ConfigError(
            f"This network cannot be written as ONNX: {str(error).rstrip('.'):.300}. Give --out a"
            " folder, for a SavedModel."
        ) from None
    path.write_bytes(data)


def _write_saved_model(graph: "PolicyGraph", path: Path) -> None:
    import tensorflow as tf

    concrete, module = graph.function.get_concrete_function(), tf.Module()
    module.weights, module.__call__ = list(concrete.variables), graph.function
    tf.saved_model.save(module, str(path), signatures=concrete)


def _write_statistics(run: Run, out: Path) -> None:
    """A wrapper belongs to the environment, so the graph takes what it gives, as `policy` does."""
    with contextlib.closing(run.environment()) as env:
        learners, state = wrappers.of_observations(env), wrappers.read(env)
    if learners:
        path = out.with_name(f"{out.name}.wrappers.json")
        path.write_text(json.dumps({k: np.asarray(v).tolist() for k, v in state.items()}, indent=2))
        warn(f"The graph takes observations after {learners[0]}, whose statistics are in {path}.")
