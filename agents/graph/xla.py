"""Runs a traced function as one XLA program, or says which op stands in the way."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from agents.graph import internals

_CHECKS = {"Assert", "CheckNumerics", "CheckNumericsV2"}
_MOST_PACKED_VALUES = 2**15
# Ops that XLA compiles anew for each value of their inputs after the first.
_SHAPING = ("StridedSliceGrad", "StridedSlice", "Slice", "TopKV2", "Range", "Tile", "Pad")


class Obstacle(Exception):
    """Why a function runs without XLA."""


def op_types(concrete: Any) -> set[str]:
    graph = concrete.graph.as_graph_def()
    nested = (node for inner in graph.library.function for node in inner.node_def)
    return {node.op for node in (*graph.node, *nested)}


def launcher(
    concrete: Any, specs: Sequence[tf.TensorSpec], examples: Sequence[np.ndarray]
) -> internals.Launcher:
    """Raises `Obstacle` where XLA would fail, be wrong or be slow."""
    types = op_types(concrete)
    if checks := sorted(types & _CHECKS):
        raise Obstacle(f"XLA would drop its {checks[0]} op")
    # Small arguments go over as one tensor, since each one costs about 15 microseconds.
    sizes = [spec.shape.num_elements() for spec in specs]
    packed = None not in sizes and sum(sizes) <= _MOST_PACKED_VALUES
    packed = packed and all(spec.dtype.size == 4 for spec in specs)

    def body(*tensors: tf.Tensor) -> Any:
        internals.OWN_GRAPHS.add(tf.compat.v1.get_default_graph())
        if not packed:
            return concrete(*tensors)
        pairs = zip(tf.split(tensors[0], sizes), specs, strict=True)
        return concrete(*(tf.reshape(tf.bitcast(part, s.dtype), s.shape) for part, s in pairs))

    wrapped = tf.function(body, jit_compile=True, autograph=False)
    tensors = [tf.constant(array) for array in (_pack(examples) if packed else examples)]
    lowered = wrapped.experimental_get_compiler_ir
    try:
        by_value = lowered(*tensors)("hlo")
    except (ValueError, tf.errors.OpError) as error:
        raise Obstacle(f"XLA cannot compile its {_named_in(error, types)} op") from None
    try:
        by_shape = lowered(*map(tf.TensorSpec.from_tensor, tensors))("hlo")
    except (ValueError, tf.errors.OpError):
        by_shape = None
    if by_value != by_shape:
        raise Obstacle(f"XLA would compile anew for each index of its {_varying(concrete)} op")
    signature = [tf.TensorSpec([sum(sizes)], tf.int32)] if packed else specs
    launch = internals.launcher(wrapped.get_concrete_function(*signature))
    return (lambda arrays: launch(_pack(arrays))) if packed else launch


def _pack(arrays: Sequence[Any]) -> list[np.ndarray]:
    return [np.frombuffer(bytearray().join(arrays), np.int32)]


def _named_in(error: Exception, types: set[str]) -> str:
    return next((word for word in re.findall(r"\w+", str(error)) if word in types), "unknown")


def _varying(concrete: Any) -> str:
    found = {
        op.type
        for op in concrete.graph.get_operations()
        if op.type in _SHAPING and any(tf.get_static_value(each) is None for each in op.inputs[1:3])
    }
    return next((name for name in _SHAPING if name in found), "unknown")
