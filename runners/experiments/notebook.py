"""`gimlet compare` from Python. It runs as a command, since it forks before TensorFlow starts."""

import base64
import html
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agents.errors import ConfigError, RunError
from runners.config.syntax import as_list, from_python, render
from runners.experiments.attempt import MISTAKE
from runners.reporting import analysis, effect_figures, figures, tables, verdict
from runners.reporting.answers import Answer
from runners.reporting.runs import POOLED
from runners.system.messages import say
from runners.system.paths import ROOT, user_path


class Verdict(NamedTuple):
    """A row of `verdict.csv`. The interval's ends are None while the effect is provisional."""

    arm: str
    verdict: str
    runs: int
    effect: float | None
    effect_low: float | None
    effect_high: float | None


def compare(
    configs: Any, base_dir: Any, games: Any, bindings: Mapping[str, Any], flags: Mapping[str, Any]
) -> list[Verdict]:
    folder = user_path(base_dir)
    labelled = (
        configs.items() if isinstance(configs, Mapping) else ((None, c) for c in as_list(configs))
    )
    arms = [f"{label}=" * bool(label) + "+".join(map(str, as_list(c))) for label, c in labelled]
    values = [f"{key} = {render(from_python(value))}" for key, value in bindings.items()]
    given = {"configs": arms, "base_dir": folder, "games": games, "gin_bindings": values}
    _run(
        [
            f"--{name}" if each is True else f"--{name}={each}"
            for name, value in (*given.items(), *flags.items())
            for each in as_list(value)
            if each is not None and each is not False
        ]
    )
    report = analysis.analyse([folder])
    answers = report.answers[: report.answers[0].question.rivals]  # the newest come first
    if (ipython := sys.modules.get("IPython")) and hasattr(ipython.get_ipython(), "kernel"):
        ipython.display.display_html(_html(report, answers), raw=True)
    return [Verdict._make(row) for row in tables.verdicts(answers).rows]


def _run(arguments: Sequence[str]) -> None:
    """Passes its output on. An interrupt has it save first."""
    paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    with subprocess.Popen(
        [sys.executable, "-m", "runners.compare", *arguments],
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace",
        env=os.environ | {"PYTHONPATH": paths}, cwd=Path.cwd(), start_new_session=True,
    ) as process:  # fmt: skip
        problem = ""
        try:
            for line in process.stdout or ():
                if problem or line.startswith("error: "):
                    problem += line
                else:
                    say(line.rstrip("\n"))
        except BaseException:
            process.send_signal(signal.SIGINT)
            say(process.communicate()[0])
            raise
    if process.returncode:
        kind = ConfigError if process.returncode == MISTAKE else RunError
        ended = f"gimlet compare ended with status {process.returncode}."
        raise kind(problem.removeprefix("error: ").strip() or ended)


def _html(report: analysis.Report, answers: Sequence[Answer]) -> str:
    def image(figure: Any) -> str:
        data = base64.b64encode(figures.render(figure, "png")).decode()
        return f'<img style="max-width: 100%" src="data:image/png;base64,{data}">'

    parts = []
    with figures.style():
        for each in answers:
            parts.append(f"<p><b>{html.escape(verdict.headline(each))}</b></p>")
            parts += [image(effect_figures.effects(each))] if each.effect else []
        games = (rivals for task, rivals in report.results.items() if task != POOLED)
        parts += [image(figures.column(rivals, report.arms)) for rivals in games]
    return "".join(parts)
