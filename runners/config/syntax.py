"""Gin text <-> statements. Names are not looked up here."""

import io
import math
import os
import re
import tokenize
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from gin import config_parser

from agents.errors import ConfigError

MAX_NESTING = 16


@dataclass(frozen=True)
class Reference:
    """`@scope/name`, or `@scope/name()` if `called`."""

    name: str
    scope: str = ""
    called: bool = False

    @classmethod
    def to(cls, scoped_name: str, called: bool) -> "Reference":
        scope, _, name = scoped_name.rpartition("/")
        return cls(name, scope, called)


@dataclass(frozen=True)
class Macro:
    """`%name`."""

    name: str


@dataclass(frozen=True)
class Binding:
    """`scope/name.parameter = value`. With no parameter, it defines a macro."""

    name: str
    parameter: str
    value: Any
    where: str
    """The file and line, or the flag, for messages."""
    scope: str = ""

    @property
    def key(self) -> str:
        return scoped(self.scope, f"{self.name}.{self.parameter}" if self.parameter else self.name)

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.where}: {problem}")


def file_of(where: str) -> str:
    """The file in a statement's `where`, or '' for a flag."""
    return "" if where.startswith("--") else where.rpartition(":")[0]


@dataclass(frozen=True)
class Import:
    module: str
    where: str


@dataclass(frozen=True)
class Include:
    path: str
    where: str


Statement = Binding | Import | Include


def scoped(scope: str, name: str) -> str:
    return f"{scope}/{name}" if scope else name


def map_leaves(value: Any, function: Callable[[Any], Any]) -> Any:
    """Applies `function` to everything in `value` that is not a list, tuple or dict."""
    if isinstance(value, list | tuple):
        return type(value)(map_leaves(item, function) for item in value)
    if isinstance(value, dict):
        return {key: map_leaves(item, function) for key, item in value.items()}
    return function(value)


def as_list(value: Any) -> list[Any]:
    """For an argument that takes one item or several."""
    return list(value) if isinstance(value, list | tuple) else [value]


def from_python(value: Any) -> Any:
    """Arrays become lists, paths text, and text such as '@f()' or '%m' what it is in gin."""

    def convert(leaf: Any) -> Any:
        if hasattr(leaf, "tolist") and not callable(leaf):
            return from_python(leaf.tolist())
        if isinstance(leaf, str) and re.fullmatch(r"%[\w./]+", leaf):
            return Macro(leaf[1:])
        if isinstance(leaf, str) and (match := re.fullmatch(r"@([\w./]+)(\(\))?", leaf)):
            return Reference.to(match[1], bool(match[2]))
        return os.fspath(leaf) if isinstance(leaf, os.PathLike) else leaf

    return map_leaves(value, convert)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(value, found.append)
    return found


def references(value: Any) -> list[Reference]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Reference)]


def render(value: Any) -> str:
    """The gin text that parses back to `value`."""
    if isinstance(value, Reference):
        return f"@{scoped(value.scope, value.name)}{'()' if value.called else ''}"
    if isinstance(value, Macro):
        return f"%{value.name}"
    if isinstance(value, list):
        return f"[{', '.join(map(render, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(render, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{render(k)}: {render(v)}' for k, v in value.items())}}}"
    if isinstance(value, float) and math.isinf(value):
        return "1e999" if value > 0 else "-1e999"
    return repr(value)


class _Delegate(config_parser.ParserDelegate):
    def configurable_reference(self, scoped_configurable_name: str, evaluate: bool) -> Reference:
        return Reference.to(scoped_configurable_name, evaluate)

    def macro(self, macro_name: str) -> Macro:
        return Macro(macro_name)


class _Unparsable(Exception):
    def __init__(self, line: int, problem: str) -> None:
        self.line = line
        self.problem = problem


class _Parser(config_parser.ConfigParser):
    """gin's parser, with a limit on nesting, and no stray minus sign passed over."""

    depth = 0

    def parse_value(self) -> Any:
        self.depth += 1
        if self.depth > MAX_NESTING + 1:
            problem = f"brackets nest deeper than the limit of {MAX_NESTING}"
            raise _Unparsable(self.current_token.start[0], problem)
        negative = self.current_token.string == "-"
        value = super().parse_value()
        if negative and not isinstance(value, int | float):
            raise SyntaxError("A minus sign must be followed by a number.")
        self.depth -= 1
        return value


def _raw_statements(text: str) -> list[Any]:
    statements: list[Any] = []
    parser = None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about backslashes in Windows paths
            parser = _Parser(io.StringIO(text), _Delegate())
            statements.extend(parser)
    except tokenize.TokenError:
        done = statements[-1].location.line_num if statements else 0
        lines = enumerate(text.split("\n")[done:], done + 1)
        start = next((n for n, line in lines if re.match(r"[^#=]*=", line)), max(done, 1))
        raise _Unparsable(start, "a bracket or quote is never closed") from None
    except (SyntaxError, ValueError, TypeError, StopIteration) as error:
        line = getattr(error, "lineno", None) or (parser.current_token.start[0] if parser else 1)
        problem = str(getattr(error, "msg", error)).partition("\n")[0].rstrip(".")
        if problem.startswith("malformed node"):
            problem = "a word that is not in quotes"
        raise _Unparsable(line, f"this is not valid gin ({problem})") from None
    return statements


_STRAIGHT = str.maketrans("‘’‚“”„\xa0−–", "'''\"\"\" --")
_WORDS = {"true": "True", "false": "False", "none": "None", "null": "None"}
_WORDS |= {"yes": "True", "no": "False"}


def _repairs(line: str) -> Iterator[str]:
    """Guesses at what a line that does not parse was meant to say."""
    line = line.translate(_STRAIGHT).partition("#")[0].strip().rstrip(";,")
    yield line
    if match := re.fullmatch(r"include\s+(\S+)", line):
        yield f"include {match[1]!r}"
    if match := re.fullmatch(r"([\w./]+)\s*(?:=+|:|\s)\s*(.+)", line):
        key, value = match.groups()
        yield f"{key} = {_WORDS.get(value.lower(), value)}"
        if re.fullmatch(r"\d{1,3}([, ]\d{3})+", value) and value[0] != "0":
            yield f"{key} = {re.sub('[, ]', '_', value)}"
        elif re.fullmatch(r"\d+,\d+", value):
            yield f"{key} = {value.replace(',', '.')}"
        elif re.search(r"Agent|Sampler|Fused|_torso|_head|_network|\(\)", value):
            yield f"{key} = " + re.sub(r"(?<![@\w.])(?=[A-Za-z])", "@", value)
        elif re.fullmatch(r"[A-Za-z][\w:/.-]*", value):
            yield f"{key} = {value!r}"


def _parses(text: str) -> bool:
    try:
        return bool(_raw_statements(text + "\n"))
    except _Unparsable:
        return False


def parse(text: str, where: Callable[[int], str]) -> list[Statement]:
    """Parses gin text. `where` turns a line number into a place to name in messages."""
    lines = re.split(r"\r\n|\r|\n", text)
    # Indentation means something only in gin's block syntax. Elsewhere it just trips the parser.
    if any(re.fullmatch(r"\s*[\w./]+\s*:\s*(#.*)?", line) for line in lines):
        lines = [re.sub(r"^[ \t]+", lambda match: match[0].expandtabs(4), s) for s in lines]
    else:
        lines = [line.lstrip() for line in lines]
    try:
        raw = _raw_statements("\n".join(lines) + "\n")
    except _Unparsable as error:
        number = min(max(error.line, 1), len(lines))
        line = lines[number - 1].strip()
        guesses = () if _parses(line) else _repairs(line)
        fix = next((f"Write: {guess}" for guess in guesses if _parses(guess)), None)
        advice = fix or "A binding looks like: DQNAgent.gamma = 0.99"
        raise ConfigError(f"{where(number)}: {error.problem}: {line!r:.120}. {advice}") from None
    statements: list[Statement] = []
    for item in raw:
        place = where(item.location.line_num)
        if isinstance(item, config_parser.BindingStatement):
            statements.append(Binding(item.selector, item.arg_name, item.value, place, item.scope))
        elif isinstance(item, config_parser.ImportStatement):
            statements.append(Import(item.module, place))
        elif isinstance(item, config_parser.IncludeStatement):
            statements.append(Include(item.filename, place))
    return statements
