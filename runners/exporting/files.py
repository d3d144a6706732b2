"""Writes a policy's graph as an ONNX file or a SavedModel, whole or not at all."""

import importlib.util
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from agents.errors import ConfigError
from runners.exporting.scaling import scaling_of
from runners.run.loading import Run
from runners.storage.staging import staged
from runners.system.messages import note, say

if TYPE_CHECKING:
    from runners.exporting.graph import PolicyGraph

_OPSET = 18
_GRAPH_NAME = "policy"
_SAVED_MODEL = {
    "saved_model.pb",
    "fingerprint.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
}


def export(base_dir: Path, best: bool, out: Path, trust_code: bool = False) -> None:
    as_onnx = out.suffix.lower() == ".onnx"
    if as_onnx and not all(map(importlib.util.find_spec, ("tf2onnx", "onnxruntime"))):
        raise ConfigError("ONNX needs Gimlet's onnx extra: pip install '.[onnx]' in its clone.")
    run = Run(base_dir, best, owns_process=True, trust_code=trust_code)
    if as_onnx and run.config.get("DQNAgent.precision") == "bfloat16":
        note("ONNX computes in float32, so where bfloat16 ties two actions, it may take the other.")
        run.overrides["DQNAgent.precision"] = "float32"
    scaling = scaling_of(run)  # this starts TensorFlow, with its logs quiet
    _require_replaceable(out, as_onnx)
    if scaling and (statistics := Path(f"{out}.wrappers.json")).exists():
        raise ConfigError(
            f"The graph holds the statistics of NormalizeObservation, and a program that reads"
            f" {statistics} would apply them twice. Change that program, and remove the file."
        )
    from runners.exporting.graph import PolicyGraph

    graph = PolicyGraph(run, scaling)
    with staged(out, f"--out={out}") as new:
        (_write_onnx if as_onnx else _write_saved_model)(graph, new)
    takes = (f"{spec.name} {spec.dtype.name} {spec.shape}" for spec in graph.inputs)
    say(f"Wrote {out}.\nIt takes {', '.join(takes)}.\nIt gives {', '.join(graph.outputs)}.")
    around = [w["name"] for w in run.experiment.interface["wrappers"] if w["faces_policy"]]
    if scaling:
        around.remove("NormalizeObservation")
        say("NormalizeObservation is inside it, so leave that wrapper out.")
    if around:
        say(f"Wrap the game as training did, in {', '.join(around)}.")


def _require_replaceable(out: Path, as_onnx: bool) -> None:
    """An earlier export may be replaced, and nothing else."""
    if as_onnx and out.exists() and not _is_our_onnx(out):
        raise ConfigError(f"--out={out} exists, and is no export of Gimlet's. Name a new file.")
    if not as_onnx and out.exists() and not _is_our_folder(out):
        raise ConfigError(
            f"--out={out} exists, and is no SavedModel of Gimlet's. Name a new folder, or a file"
            " that ends in .onnx."
        )


def _is_our_onnx(path: Path) -> bool:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except (OSError, DecodeError):
        return False
    outputs = [output.name for output in model.graph.output]
    converted = (model.producer_name, model.graph.doc_string)
    return converted == ("tf2onnx", f"converted from {_GRAPH_NAME}") and "actions" in outputs


def _is_our_folder(path: Path) -> bool:
    """An empty one will do too."""
    from google.protobuf.message import DecodeError
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    if not path.is_dir() or path.resolve() == Path.cwd():
        return False
    if not any(path.iterdir()):
        return True
    files = {str(each.relative_to(path)) for each in path.rglob("*") if not each.is_dir()}
    try:
        graph = SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs[0]
    except (OSError, DecodeError, IndexError):
        return False
    signature = graph.signature_def["serving_default"]
    observes = any(name.startswith("observations") for name in signature.inputs)
    return files <= _SAVED_MODEL and observes and "actions" in signature.outputs


def _erfc(graph: Any, node: Any, name: str, _: Any) -> None:
    """ONNX has no 1 - erf(x), which `gelu` uses."""
    dtypes, shapes = [graph.get_dtype(node.output[0])], [graph.get_shape(node.output[0])]
    erf = graph.make_node("Erf", node.input[:1], dtypes=dtypes, shapes=shapes)
    one = graph.make_const(f"{name}/one", np.ones((), np.float32))
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])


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
            frozen,
            _GRAPH_NAME,
            [*inputs],
            [*outputs],
            _OPSET,
            tensors_to_rename=inputs | outputs,
            custom_op_handlers={"Erfc": (_erfc, [])},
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
