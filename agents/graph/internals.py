"""Every private part of TensorFlow that Gimlet uses, each with a public way out.

docs/architecture.md lists them, with what each one gains.
"""

import contextlib
import functools
import importlib
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

Launcher = Callable[[Sequence[np.ndarray]], list[np.ndarray]]
MISSING: list[str] = []
"""The parts that this TensorFlow lacks."""
OWN_GRAPHS: weakref.WeakSet[tf.Graph] = weakref.WeakSet()
"""Those of compiled functions, whose calls are counted."""


def _find(module: str, name: str) -> Any:
    """The module, if it has the dotted `name`."""
    try:
        found = importlib.import_module(f"tensorflow.python.{module}")
        functools.reduce(getattr, name.split("."), found)
    except (ImportError, AttributeError):
        MISSING.append(f"{module}.{name}")
        return None
    return found


_CONTEXT = _find("eager.context", "FunctionCallOptions.as_attrs")
_EXECUTE = _find("eager.execute", "execute")
_OPS = _find("framework.ops", "EagerTensor._numpy")
_MATH_OPS = _find("ops.gen_math_ops", "add_n")
RANDOM_OPS = _find("ops.gen_random_ops", "random_uniform")
_GRAPHS = _find("framework.func_graph", "FuncGraph")


def launcher(function: Any, captures_of: Any = None) -> Launcher:
    """Runs a concrete function on arrays, without `tf.function`'s slow checks of its arguments.

    It works on the variables of `captures_of`, a function with the same graph, if that is given.
    """
    own = captures_of or function
    if not (_CONTEXT and _EXECUTE and _OPS):
        return lambda arrays: [np.array(each) for each in own(*map(tf.constant, arrays))]
    context, name, count = _CONTEXT.context(), function.name.decode(), len(function.outputs)
    options, captures = context.function_call_options.as_attrs(), list(own.captured_inputs)
    config = tf.compat.v1.ConfigProto.FromString(options["config_proto"])
    rewrites = config.graph_options.rewrite_options
    rewrites.arithmetic_optimization = rewrites.OFF  # it would merge a + b + c into an AddN
    attrs = sum((options | {"config_proto": config.SerializeToString()}).items(), ())

    def launch(
        arrays: Sequence[np.ndarray], _registered: Any = (function, own)
    ) -> list[np.ndarray]:
        device = context.device_name or None  # '' is looked up, for 30 microseconds a tensor
        tensors = [_OPS.EagerTensor(array, device) for array in arrays]
        outputs = _EXECUTE.execute(name, count, tensors + captures, attrs, context)
        return [output._numpy().copy() for output in outputs or ()]

    return launch


@contextlib.contextmanager
def replacing(owner: Any, **replacements: Callable[..., Any]) -> Iterator[None]:
    """Swaps functions of a part found above, within this and for this thread alone."""
    originals = {name: getattr(owner, name) for name in replacements if hasattr(owner, name)}
    thread = threading.get_ident()

    def either(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *a, **k: (ours if threading.get_ident() == thread else theirs)(*a, **k)

    for name, original in originals.items():
        setattr(owner, name, either(replacements[name], original))
    try:
        yield
    finally:
        for name, original in originals.items():
            setattr(owner, name, original)


def ordered_sums() -> contextlib.AbstractContextManager[None]:
    """Within this, a sum of tensors, such as of a tensor's gradients, goes from left to right.

    AddN starts from whichever input no other op still holds. That depends on the order in which
    ops happen to run, even on one thread, and so does the rounding of three or more terms.
    """
    return replacing(_MATH_OPS, add_n=lambda inputs, name=None: functools.reduce(tf.add, inputs))


def noting_graphs(note: Callable[[str], None]) -> contextlib.AbstractContextManager[None]:
    """Within this, `note` gets the name of each function that is traced."""
    if _GRAPHS is None:
        return contextlib.nullcontext()
    construct = _GRAPHS.FuncGraph.__init__

    def noted(graph: Any, name: str, *args: Any, **kwargs: Any) -> None:
        note(name)
        construct(graph, name, *args, **kwargs)

    return replacing(_GRAPHS.FuncGraph, __init__=noted)


def inside_loop() -> bool:
    """Whether the code that is being traced is in the body of a loop within its own hook."""
    graph = tf.compat.v1.get_default_graph()
    while graph is not None and not type(graph).__name__.startswith("While"):
        graph = None if graph in OWN_GRAPHS else getattr(graph, "outer_graph", None)
    return graph is not None


def function_graph() -> tf.Graph:
    """The graph of the innermost `tf.function` that is being traced, whatever branch this is in."""
    graph = tf.compat.v1.get_default_graph()
    while type(graph).__name__.startswith("Cond"):
        graph = graph.outer_graph
    return graph
