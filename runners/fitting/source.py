"""Finds the syntax tree of a function or a class, also of one in a notebook's cell."""

import ast
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

Definition = ast.FunctionDef | ast.Lambda | ast.ClassDef


def functions_of(value: Any) -> list[FunctionType]:
    """A function itself, or the methods in a class's own body, without their decorators."""
    members = vars(value).values() if inspect.isclass(value) else [value]
    plain = (getattr(m, "fget", None) or getattr(m, "__func__", m) for m in members)
    inner = (inspect.unwrap(each) for each in plain if callable(each))
    return [f for f in inner if inspect.isfunction(f) and f.__module__ == value.__module__]


def _nodes(file: str) -> Iterator[ast.AST]:
    try:
        return ast.walk(ast.parse("".join(linecache.getlines(file))))
    except SyntaxError:
        return iter(())


def tree_of(value: Any) -> Definition | None:
    codes = [function.__code__ for function in functions_of(value)]
    if inspect.isclass(value):
        return _class_tree(value, codes)
    return _function_tree(codes[0]) if codes else None


def _function_tree(code: Any) -> Definition | None:
    spans = [p for p in code.co_positions() if p[2] is not None and (p[2], p[3]) != (0, 0)]
    found: list[Definition] = []
    for node in _nodes(code.co_filename):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first = (node.decorator_list[0] if node.decorator_list else node).lineno
            found += [node] * (first == code.co_firstlineno)
        elif isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
            body = node.body  # a line may have several
            start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
            inside = any(start <= (p[0], p[2]) and (p[1], p[3]) <= end for p in spans)
            found += [node] * (node.lineno == code.co_firstlineno and inside)
    return found[0] if found else None


def _class_tree(cls: type, codes: list[Any]) -> Definition | None:
    """A class does not know its file. Its methods do. One with none is the last of its name."""
    module_file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    files = [code.co_filename for code in codes] or [
        module_file or file for file in linecache.cache
    ]
    for file in reversed(dict.fromkeys(files)):
        for node in sorted(
            (n for n in _nodes(file) if isinstance(n, ast.ClassDef) and n.name == cls.__name__),
            key=lambda node: -node.lineno,
        ):
            lines = range(node.lineno, (node.end_lineno or 0) + 1)
            if not codes or any(code.co_firstlineno in lines for code in codes):
                return node
    return None


def names_in(text: str) -> Iterator[tuple[str, bool]]:
    """The outside names that some source reads, and whether it does so as it is imported."""
    pending = [(symtable.symtable(text, "", "exec"), True)]
    while pending:
        table, at_once = pending.pop(0)
        pending += [(c, at_once and c.get_type() == "class") for c in table.get_children()]
        for symbol in table.get_symbols():
            if symbol.is_global() and symbol.is_referenced():
                yield symbol.get_name(), at_once
