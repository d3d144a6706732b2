"""Lets equal graphs share one XLA program, as those of a config's seeds do."""

import hashlib
from collections.abc import Iterable
from typing import Any

from agents.graph import internals

_MOST_KEPT = 32
_first: dict[bytes, Any] = {}
"""By the digest of its graph, the concrete function that XLA has compiled."""


def launcher(concrete: Any) -> internals.Launcher:
    """Runs an earlier function with the same graph, if there is one, on this one's variables."""
    key = digest(concrete)
    _first[key] = _first.pop(key, concrete)
    if len(_first) > _MOST_KEPT:
        del _first[next(iter(_first))]
    return internals.launcher(_first[key], captures_of=concrete)


def digest(concrete: Any) -> bytes:
    """Equal for graphs that differ only in their names and in what they capture."""
    graph = concrete.graph.as_graph_def()
    functions = {function.signature.name: function for function in graph.library.function}
    digests: dict[str, bytes] = {}

    def of_function(name: str) -> bytes:
        if name not in digests:
            function = functions[name]
            inputs, outputs = function.signature.input_arg, function.signature.output_arg
            results = [*(function.ret[out.name] for out in outputs), *sorted(function.control_ret)]
            digests[name] = of_nodes(function.node_def, [each.name for each in inputs], results)
        return digests[name]

    def of_nodes(nodes: Any, inputs: list[str], outputs: list[str]) -> bytes:
        numbers = {name: i for i, name in enumerate([*inputs, *(node.name for node in nodes)])}

        def edges(names: Iterable[str]) -> list[tuple[bool, int, str]]:
            parts = ((name[0] == "^", *name.lstrip("^").partition(":")) for name in names)
            found = [(control, numbers[node], port) for control, node, _, port in parts]
            return [each for each in found if not each[0]] + sorted(e for e in found if e[0])

        lines: list[Any] = [len(inputs), edges(n for n in outputs if ":" in n or n in inputs)]
        for node in nodes:
            lines.append((node.op, node.device, edges(node.input)))
            for key, value in sorted(node.attr.items()):
                if value.HasField("func") or value.list.func:
                    called = [value.func] if value.HasField("func") else value.list.func
                    lines.append([of_function(each.name) for each in called])
                elif key not in ("_user_specified_name", "_class"):
                    lines.append((key, value.SerializeToString(deterministic=True)))
        return hashlib.sha256(repr(lines).encode()).digest()

    ends = [tensor.name for tensor in (*concrete.inputs, *concrete.outputs)]
    captured = [(each.dtype, each.device) for each in concrete.captured_inputs]
    return of_nodes(graph.node, [], ends) + repr(captured).encode()
