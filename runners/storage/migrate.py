"""All that Gimlet knows of run folders in formats 1 and 2: their settings, code and state."""

import hashlib
import importlib
import itertools
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from agents.errors import ConfigError
from replay.shares import is_share
from runners.config.files import read_statements
from runners.config.syntax import Binding, render
from runners.storage.checkpoints import CheckpointStore
from runners.system.messages import warn

_FORMAT_1 = {
    "ContinuousAgent.training_mode": False,
    "Images.channels": "last",
    "Images.pixel_max": 255.0,
}
"""The values that do what format 1 did, where today's defaults do something else."""

ADDED = {
    "ContinuousAgent.gradient_steps": "1",
    "ContinuousAgent.training_mode": "True",
    "DQNAgent.gradient_steps": "1",
    "DQNAgent.noise_in_evaluation": "True",
    "FusedAdam.epsilon_after_correction": "False",
    "FusedAdam.rectified": "False",
    "FusedRMSProp.epsilon_after_root": "False",
    "FusedRMSProp.initial_mean_square": "1.0",
    "Images.channels": "None",
    "Images.pixel_max": "None",
    "Runner.action_mask": "None",
    "Runner.callbacks": "[]",
    "Runner.data_files": "[]",
    "Runner.dataset": "None",
    "Runner.device": "'auto'",
    "Runner.diagnostics": "False",
    "Runner.explore_anew": "False",
    "Runner.flatten_observations": "True",
    "Runner.info_metrics": "[]",
    "Runner.loop": "'python'",
    "Runner.overlap": "False",
    "Runner.schedule_iterations": "None",
    "Runner.tf32": "True",
    "Runner.transfer": "False",
    "SACAgent.entropy_per_dimension": "-1.0",
    "SACAgent.reward_scale": "1.0",
    "conv_torso.still_gain": "1.0",
    "create_atari_environment.difficulty": "None",
    "create_atari_environment.full_action_space": "False",
    "create_atari_environment.max_noops": "0",
    "create_atari_environment.mode": "None",
    "dueling_head.initial_noise": "0.5",
    "dueling_head.shared": "[]",
    "impala_torso.pool_to": "None",
    "impala_torso.spectral_norm": "False",
    "linear_head.bias": "True",
    "linear_head.initial_noise": "0.5",
    "nature_torso.layer_norm": "False",
}
"""The defaults, as gin text, of the settings that a stored `config.gin` may lack."""

_NOW_SHARES = (
    "PQNAgent.epsilon_decay_period",
    "PeriodicResetAgent.period",
    "PeriodicResetAgent.recovery",
    "PrioritizedSampler.beta_increment",
    "RisingDiscountAgent.rise_period",
    "cosine_decay.decay_updates",
    "linear_decay.decay_updates",
)
"""The settings that a shipped file or a default gave as a number."""

_RELEASED_SOURCE = "b0c599e9da8e59981ef2d85d7d97a0cd16de8387606f6cc01adcff56d2b8b706"
"""The digest of that release's own source, which went into the name of each arm."""

_FOLDERS = {
    "agents.dqn": "c51 dc drq ez_greedy fb iqn miim munchausen qr soft_target",
    "agents.control": "actor_critic sac",
    "agents.graph": "acting compiled host_copy metrics precision randomness",
}
_MOVED = {
    **{f"agents.{n}": f"{folder}.{n}" for folder, names in _FOLDERS.items() for n in names.split()},
    "agents.continuous": "agents.control.base",
    "agents.dqn": "agents.dqn.base",
    "agents.resets": "agents.value_based.resets",
    "runners.runner": "runners.run.settings",
}
"""Where each module's contents are now."""

_GONE = {
    "agents.dqn.ez_greedy": ("_holds", "_cumulative_chances"),
    "agents.dqn.bootstrapped": ("acting_heads",),
    "agents.dqn.periodic_reset": ("torso_share", "torso_weights"),
    "agents.off_policy": ("_batch_specs",),
    "agents.optimizers": ("learning_rate",),
    "agents.turns": ("initial",),
}
"""The attributes that a module's classes no longer save."""


def is_old(record: dict[str, Any] | None) -> bool:
    """Whether a run was started by an earlier release, given the contents of its `run.json`."""
    return record is not None and record["format_version"] < 3


def implied_by(record: dict[str, Any] | None) -> dict[str, Any]:
    """The settings that keep a run as it was trained."""
    return _FORMAT_1 if record and record["format_version"] == 1 else {}


def settings(record: dict[str, Any], stored: dict[str, str]) -> dict[str, str]:
    """A run's settings as today's release would have written them, but for those `implied_by`."""
    if not is_old(record):
        return stored
    names = {key.rpartition(".")[0] for key in stored}
    added = {key: text for key, text in ADDED.items() if key.rpartition(".")[0] in names}
    found = added | {new_name(key): new_name(text) for key, text in stored.items()}
    return {key: text for key, text in found.items() if key not in implied_by(record)}


def lengths(
    record: dict[str, Any], stored: dict[str, str], value: Callable[[str], Any]
) -> dict[str, float]:
    """An old run's numbers for the settings whose `value` is now a share of the run."""
    keys = [key for key in _NOW_SHARES if is_old(record) and "%" not in stored.get(key, "%")]
    return {key: float(stored[key]) for key in keys if is_share(str(value(key)))}


def became_a_share(key: str, old: str | None, new: str | None) -> bool:
    """Whether a setting of an old run differs for that reason alone."""
    if key == "Runner.schedule_iterations":
        return old == "None"
    return key in _NOW_SHARES and "%" not in (old or "%") and "%" in (new or "")


def new_name(text: str) -> str:
    """With today's module in each full name of a class."""
    return re.sub(r"\b[a-z_\d.]+(?=[.:][A-Z_])", lambda old: _MOVED.get(old[0], old[0]), text)


def admit_code(record: dict[str, Any] | None) -> None:
    """Lets the modules and the config of an old run use the names and tuples of their time."""
    if not is_old(record):
        return
    from runners.config import registry

    registry.load()
    registry.renamed = new_name
    if not record or not record.get("modules"):
        return
    from agents.task import Observations, Transitions
    from replay import Batch

    for old, new in _MOVED.items():
        if old not in sys.modules:
            package, _, name = old.rpartition(".")
            sys.modules[old] = importlib.import_module(new)
            setattr(sys.modules[package], name, sys.modules[old])
    for cls in (Batch, Observations, Transitions):
        cls.__iter__ = _former_fields  # type: ignore[method-assign,assignment]


def _former_fields(fields: Any) -> Iterator[Any]:
    """A user's code unpacked these tuples without their last two fields."""
    from agents.graph.origins import is_users

    caller = sys.modules.get(sys._getframe(1).f_globals.get("__name__", ""))
    users = caller is not None and is_users(caller)
    return itertools.islice(tuple.__iter__(fields), len(fields) - 2 * users)


def variant(checkpoints: CheckpointStore, best: bool) -> dict[str, Any]:
    """The `variant` part, which an old checkpoint lacks. It has that state only for a resume."""
    if best:
        warn("This run kept only the network of its best policy, and none of its variant's state.")
        return {"latest": None, "best": None}
    return {"latest": checkpoints.read(["agent"], warn)["agent"], "best": None}


def agent_state(saved: dict[str, Any], today: dict[str, Any], agent: Any) -> dict[str, Any]:
    """An old checkpoint's `agent` part in the shape of `today`, which is that of a new `agent`."""
    modules = {cls.__module__ for cls in type(agent).__mro__}
    users = {name for name in modules if not name.startswith(("agents.", "abc", "builtins"))}

    def node(old: Any, fresh: Any, owners: set[str]) -> Any:
        kind, wanted = (
            each.get("kind") if isinstance(each, dict) else None for each in (old, fresh)
        )
        if wanted == "variable" and kind in (None, "array", "number"):  # it was kept in Python
            value = old["value"] if kind else old
            return {"kind": "variable", "value": np.asarray(value, fresh["value"].dtype)}
        if kind and "class" in old:
            old["class"] = new_name(old["class"])
            owners = owners or {old["class"].partition(":")[0]}
        if kind == "namedtuple" and old["class"] in _ANNEXES:
            annex = old.pop("annex", {"keys": [], "items": []})
            given = dict(zip(annex["keys"], annex["items"], strict=True))
            old["items"] += [given.get(n) or blank for n, blank in _ANNEXES[old["class"]].items()]
        if kind == "custom" and old["class"] == "replay.buffer:ReplayBuffer":
            _complete_replay(old["state"])
        if kind == "object":
            ours, theirs = fresh["attributes"] if wanted == kind else {}, old["attributes"]
            gone = {name for owner in owners for name in _GONE.get(owner, ())}
            theirs = {n: node(item, ours.get(n), set()) for n, item in theirs.items()}
            old["attributes"] = {
                n: item for n, item in theirs.items() if n in ours or n not in gone
            }
            # What a later release added starts as its constructor leaves it.
            added = [n for n in ours if n not in theirs and (n in _NEW or not owners & users)]
            old["attributes"] |= dict.fromkeys(added, {"kind": "constant"})
        elif kind and "items" in old:
            old["items"] = [node(item, None, set()) for item in old["items"]]
        return old

    return saved | {"tree": node(saved["tree"], today["tree"], modules), "outside": {}}


_NEW = """
    _env_memory _episodes _more_targets _precision _rows _tracer chances_of_longer encoder_share
    encoder_weights first_update gradient_steps noise_in_evaluation reward_scale training_mode
""".split()  # noqa: SIM905
"""The attributes that the shipped agents have gained."""
_NO_DICT, _NO_TUPLE = {"kind": "dict", "keys": [], "items": []}, {"kind": "tuple", "items": []}
_ANNEXES: dict[str, dict[str, Any]] = {
    "replay.batch:Batch": {"extras": _NO_DICT, "sequence": _NO_TUPLE},
    "agents.task:Observations": {"first": None, "infos": _NO_TUPLE},
    "agents.task:Transitions": {"infos": _NO_TUPLE, "extras": _NO_DICT},
}
"""The fields that were saved beside each tuple, with their defaults."""


def _complete_replay(state: dict[str, Any]) -> None:
    """Format 1 had one sampler, fixed returns, and no link from a record to the one before."""
    if "drawing" not in state["keys"]:
        state["keys"] += ["drawing", "returns", "sums_hold"]
        state["items"] += [0, {"kind": "constant"}, True]
        for trajectory in state["items"][state["keys"].index("running")]["items"]:
            trajectory["items"].append(None)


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
