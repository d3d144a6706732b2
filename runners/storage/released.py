"""What the release's `report`, `compare` and `tune` wrote."""

import hashlib
import json
import os
import re
from pathlib import Path

from agents.errors import ConfigError
from runners.config.files import read_statements
from runners.config.syntax import Binding, render

_RELEASED_SOURCE = "b0c599e9da8e59981ef2d85d7d97a0cd16de8387606f6cc01adcff56d2b8b706"
"""The digest of that release's own source, which went into the name of each arm."""


def released_outputs(folder: Path, command: str) -> list[str]:
    """The files that `command` wrote here before it kept a ledger, known by how they begin."""

    def text(name: str) -> str:
        return (folder / name).read_text("latin-1") if os.path.isfile(folder / name) else ""

    if command != "report":
        starts = {
            "compare": {"verdict.csv": "arm,verdict,runs,effect,"},
            "tune": {"trials.csv": "trial,state,early_score,", "best.gin": "# Trial "},
        }
        return [name for name, start in starts[command].items() if text(name).startswith(start)]
    if "<title>Gimlet report</title>" not in (page := text("index.html")):
        return []
    figures = re.findall(r'<figure data-file="(figures/[\w-]+\.(?:svg|png|pdf))">', page)
    tables = ["summary.csv", "summary.md", "summary.tex", "comparisons.csv", "runs.csv"]
    return [*figures, *tables, "index.html"]


def is_released_arm(arm: str, run: Path, iterations: int) -> bool:
    """Whether the unedited release named `arm` for the settings of `run`, at this length."""
    try:
        modules = json.loads((run / "run.json").read_bytes())["modules"]
        statements = read_statements(run / "config.gin")
    except (ConfigError, OSError, LookupError, TypeError, ValueError):
        return False
    free = ("Runner.seed", "Runner.checkpoint_seconds", "Runner.workers", ".game_name")
    bindings = (each for each in statements if isinstance(each, Binding))
    traits = {b.key: render(b.value) for b in bindings if not b.key.endswith(free)}
    traits["Runner.num_iterations"] = str(iterations)  # a pruned trial holds fewer
    traits |= {f"source of {name}": digest[:12] for name, digest in modules.items()}
    text = ascii([_RELEASED_SOURCE, *sorted(traits.items())])
    return arm.endswith(f"-{hashlib.sha256(text.encode()).hexdigest()[:10]}")
