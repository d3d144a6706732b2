"""Writes reference.md from the source: python docs/reference.py. A test keeps it current."""

import argparse
import contextlib
import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from runners.cli.flags import Parser
from runners.config import registry
from runners.config.resolve import shorten
from runners.config.syntax import render
from runners.system.paths import PACKAGES

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """# Reference

`python docs/reference.py` writes this page from the source.

Public are these names, whatever else the manual names, and the `__all__` of `agents`, `networks`,
`replay` and `runners.environments`. A release that breaks one gives the upgrade step in
`CHANGELOG.md`. Every command also takes absl's flags, such as `--flagfile` and `--verbosity`.
"""
COMMANDS = "train evaluate check compare tune sweep report export record"
API = {
    "Running": {
        "runners": "fit load load_all run_comparison",
        "runners.run.loading:Run": """
            config config_text episodes iterations metrics summary policy environment agent""",
    },
    "Agents": {
        "agents": "create_agent Task Observations Transitions Turn",
        "agents:Task": "columns",
        "agents:Agent": """
            act observe learn policy policy_network load_policy metrics log warn refuse every
            in_steps in_updates compile unread_settings without_xla expected_returns active_envs
            end_iteration abandon_episode""",
        "agents:DQNAgent": """
            q_values run_update run_sync learn_from add_transitions add_state new_network
            add_target reset_weights reset_units""",
        "agents.dqn.base": "Prediction",
        "agents.on_policy.rollout": "Rollout Minibatch",
        "agents.optimizers": "create_optimizer",
        "networks": "torso_of encoder_weights hidden_layers split",
    },
    "Replay": {
        "replay": "Batch ReplayBuffer",
        "replay:Batch": "map",
        "replay:ReplayBuffer": """
            add end_episode sample gather sequences episode blank_batch set_returns add_extra
            draw_sequences add_sampler""",
        "replay:Sampler": "sample add update plan",
    },
    "Losses": {
        "agents.losses": "chosen td_errors",
        "agents.masks": "legal_only",
        "agents.distributions": "project cross_entropy quantile_huber_loss",
        "agents.on_policy.returns": "gae q_lambda",
    },
}


def _line(text: str) -> str:
    """Keeps what is outside of backticks from being read as Markdown or HTML."""
    pieces = " ".join(text.split()).split("`")
    pieces[::2] = (each.replace("*", r"\*").replace("<", "&lt;") for each in pieces[::2])
    return "`".join(pieces)


def _docstring(target: Any) -> tuple[str, dict[str, str]]:
    """Its text, and what it says of each argument."""
    text, *listed = re.split(r"\n\n(?:Args|Attributes):\n", inspect.getdoc(target) or "")
    items = re.findall(r"^  (\w+): (.*(?:\n    .*)*)", "\n".join(listed), re.M)
    return _line(text), {name: _line(words) for name, words in items}


def _commands() -> Iterator[str]:
    for name in COMMANDS.split():
        module = importlib.import_module(f"runners.{name}")
        with mock.patch.object(Parser, "parse", autospec=True, side_effect=EOFError) as parse:
            with contextlib.suppress(EOFError):
                module.main([])
            parser = parse.call_args.args[0]
        yield f"\n### gimlet {name}\n\n{module.__doc__}\n"
        for action in parser._actions:
            if (
                action.help != argparse.SUPPRESS
                and "--helpfull" not in action.option_strings
                and action.dest != "help"
            ):
                flag = "=".join(filter(None, [*action.option_strings[:1], action.metavar]))
                yield f"- `{flag}`: {_line(action.help)}"


def _gin_names() -> Iterator[str]:
    registry.load()
    shipped = (c for c in registry.everything() if c.selector.partition(".")[0] in PACKAGES)
    for each in sorted(shipped, key=lambda c: (c.name != "Runner", c.name.lower())):
        text, meanings = _docstring(each.wrapped)
        yield f"\n### `{each.name}`\n\n{text}\n"
        for name, default in registry.defaults(each).items():
            meaning = f": {meanings[name]}" if name in meanings else ""
            yield f"- `{name} = {render(shorten(default))}`{meaning}"


def _entry(owner: Any, name: str) -> Iterator[str]:
    member = inspect.getattr_static(owner, name) if inspect.isclass(owner) else getattr(owner, name)
    text, meanings = _docstring(member)
    call = ""
    if callable(member):
        function = member.__init__ if name == "ReplayBuffer" else member  # gin hides its signature
        parameters = inspect.signature(inspect.unwrap(function)).parameters.values()
        plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
        call = re.sub(r"<class '[\w.]*\.(\w+)'>", r"\1", str(inspect.Signature(plain)))
    if inspect.isclass(member):
        source = inspect.getsource(member)
        fields = re.findall(r'^    (\w+): .*\n    """((?:.|\n)*?)"""', source, re.M)
        meanings = {field: _line(words) for field, words in fields}
    yield f"- `{name}{call}`: {text}".removesuffix(": ")
    yield from (f"    - `{argument}`: {words}" for argument, words in meanings.items())


def page() -> str:
    lines = [INTRODUCTION, "## Commands", *_commands(), "\n## Gin names", *_gin_names()]
    for title, owners in API.items():
        lines.append(f"\n## {title}")
        for path, names in owners.items():
            lines.append(f"\nOf `{path.replace(':', '.')}`:\n")
            lines += (e for name in names.split() for e in _entry(pkgutil.resolve_name(path), name))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
