"""Runs a small network's traced graph in NumPy.

A call into TensorFlow costs ten times as much as a small network's arithmetic.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

MAX_WEIGHTS = 40_000

_ELEMENTWISE: dict[str, Callable[..., np.ndarray]] = {
    "AddV2": np.add,
    "BiasAdd": np.add,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Mul": np.multiply,
    "RealDiv": np.divide,
    "Relu": lambda x: np.maximum(x, 0),
    "Sub": np.subtract,
    "Tanh": np.tanh,
}


def _translate(op: tf.Operation) -> Callable[..., np.ndarray] | None:
    if op.type == "MatMul" and not op.get_attr("transpose_a") and not op.get_attr("transpose_b"):
        return np.dot
    if op.type == "Mean" and op.inputs[1].shape.num_elements() == 1:
        keep = op.get_attr("keep_dims")
        return lambda x, axis: np.add.reduce(x, axis.item(), keepdims=keep) / x.shape[axis.item()]
    if op.type == "ConcatV2" and len(op.inputs) == 3:
        axis = int(tf.get_static_value(op.inputs[2]))
        return lambda a, b: np.concatenate((a, b), axis)
    return _ELEMENTWISE.get(op.type)


class _Unsupported(Exception):
    pass


class HostCopy:
    """The NumPy twin of a traced function of one float32 tensor, made by `HostCopy.of`."""

    stateless = True  # it is refreshed from the variables

    def __init__(self, concrete: Any) -> None:
        by_handle = {id(variable.handle): variable for variable in concrete.variables}
        self._captured = {
            inner.name: by_handle.get(id(outer)) for outer, inner in concrete.graph.captures
        }
        self.variables: list[tf.Variable] = []
        self._weights = np.zeros(MAX_WEIGHTS, np.float32)
        self._size = 0
        self._values: list[Any] = [None]  # the input, then constants, weights and results
        self._positions = {concrete.inputs[1].name: 0}  # the input before it is the header
        self._program: list[tuple[int, Callable[..., np.ndarray], int, int | None]] = []
        self._output = self._visit(concrete.outputs[0])

    @classmethod
    def of(cls, concrete: Any) -> "HostCopy | None":
        """None if the function is too large, has side effects, or uses an op not listed here."""
        ops = concrete.graph.get_operations()
        if any(op.op_def.is_stateful and op.type != "ReadVariableOp" for op in ops):
            return None
        try:
            return cls(concrete)
        except _Unsupported:
            return None

    def read_weights(self) -> tf.Tensor:
        """Traced: all the weights in one vector, for `load`."""
        return tf.concat([tf.reshape(v.read_value(), [-1]) for v in self.variables], axis=0)

    def load(self, weights: np.ndarray) -> None:
        self._weights[: self._size] = weights

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        values = self._values
        values[0] = inputs
        for result, function, a, b in self._program:
            values[result] = function(values[a]) if b is None else function(values[a], values[b])
        return values[self._output]

    def _visit(self, tensor: tf.Tensor) -> int:
        if tensor.name in self._positions:
            return self._positions[tensor.name]
        op, value = tensor.op, None
        if op.type == "Identity":
            return self._visit(op.inputs[0])
        if op.type == "Const":
            value = tf.get_static_value(tensor)
        elif tensor.dtype != tf.float32:
            raise _Unsupported
        elif op.type == "ReadVariableOp":
            value = self._reserve(self._captured.get(op.inputs[0].name))
        elif function := _translate(op):
            first, *rest = (self._visit(each) for each in op.inputs)
            self._program.append((len(self._values), function, first, rest[0] if rest else None))
        else:
            raise _Unsupported
        self._positions[tensor.name] = len(self._values)
        self._values.append(value)
        return len(self._values) - 1

    def _reserve(self, variable: tf.Variable | None) -> np.ndarray:
        if variable is None or self._size + math.prod(variable.shape) > MAX_WEIGHTS:
            raise _Unsupported
        start, self._size = self._size, self._size + math.prod(variable.shape)
        self.variables.append(variable)
        return self._weights[start : self._size].reshape(tuple(variable.shape))
