"""One training command from start to end: check, claim the folder, start or resume, train."""

import contextlib
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agents import stopwatch
from agents.errors import ConfigError, StateMismatch
from runners.config.bindings import Config
from runners.config.changes import Change, differences
from runners.config.user_modules import Code
from runners.run import loops, memory, provenance
from runners.run.callbacks import Callback, Callbacks
from runners.run.experiment import Experiment, default_base_dir
from runners.run.identity import Identity, identify, stored_identity
from runners.run.loop import Interrupted, TrainingLoop
from runners.run.offline import Dataset
from runners.run.plots import plot_returns
from runners.run.results import restore_files
from runners.run.weights import load_torso, load_weights
from runners.storage import migrate
from runners.storage.folder import RunFolder
from runners.storage.logs import Logs
from runners.system import devices, signals
from runners.system.messages import duration, note, say, warn, warnings_to


@dataclass
class Request:
    """The flags of `runners.train`. `check` may refuse the run before anything is written."""

    gin_files: Sequence[str]
    gin_bindings: Sequence[str] = ()
    game: str | None = None
    seed: int | None = None
    base_dir: Path | None = None
    init_from: Path | None = None
    init_part: str = "all"
    dry_run: bool = False
    eager: bool = False
    accept_changes: bool = False
    trust_code: bool = False
    command: Sequence[str] = ()
    check: Callable[[Identity], None] | None = None
    callbacks: Sequence[Callback] = ()


def train(request: Request, code: Code | None = None) -> int:
    """Returns the exit status."""
    for folder in (request.base_dir, *(Path(file).parent for file in request.gin_files)):
        if folder and (folder / "run.json").is_file():
            migrate.admit_code(RunFolder(folder).record())
    code = code or Code(request.trust_code)
    config = Config(request.gin_files, request.gin_bindings, request.game, request.seed, code=code)
    return train_config(config, request)


def train_config(config: Config, request: Request) -> int:
    """The same, once the request's files and bindings have been read."""
    folder = RunFolder(
        request.base_dir
        or default_base_dir(request.gin_files, config, request.init_from, request.init_part)
    )
    record = None if request.dry_run else folder.record()
    record = record if _has_started(folder) else None
    goes_on = record is not None and _adopt(config, folder, request.accept_changes)
    pretrained = _is_pretrained(config, request, record)
    experiment = Experiment(config, request.eager, strict=not goes_on, pretrained=pretrained)
    callbacks = Callbacks(folder, experiment.runner.callbacks, request.callbacks)
    loops.choose(experiment, request.eager)
    early: list[str] = []
    with warnings_to(early.append):
        origin = _initialise(experiment, request, folder, record)
    identity = identify(experiment)
    config.code.sealed = True
    if request.check:
        request.check(identity)
    experiment.warnings += memory.check(experiment, resuming=record is not None)
    if experiment.task.offline and record is None:
        experiment.learned = Dataset(experiment).learned
    if request.dry_run:
        _tell(experiment)
        say(experiment.config_text.removesuffix("\n"))
        return 0
    with folder.locked(), warnings_to(folder.keep_warning):
        if folder.record() and _has_started(folder):
            return _resume(experiment, identity, folder, request.accept_changes, callbacks)
        folder.write_record(provenance.new_record(experiment, identity, request.command) | origin)
        folder.write_config(experiment.config_text)
        folder.write_modules(experiment.modules)
        for message in early:
            folder.keep_warning(message)
        loop = loops.make(experiment, folder)
        loop.start()
        return _run(loop, folder, callbacks)


def _adopt(config: Config, folder: RunFolder, accept_changes: bool) -> bool:
    """Has `config` keep what the stored run decided at its start. False if it extends that run."""
    record, stored = folder.require_record(), folder.settings()
    where = str(folder.path / "run.json")
    for key in ("Runner.threads", "Runner.schedule_iterations"):
        if config.value(key) is None and stored.get(key, "None") != "None":
            config.bind(key, int(stored[key]), where)
    if config.value("Runner.loop") == "auto":
        config.bind("Runner.loop", stored.get("Runner.loop", "python").strip("'"), where)
    config.assume(migrate.implied_by(record))
    if not accept_changes:
        for key, number in migrate.lengths(record, stored, config.value).items():
            config.bind(key, number, where)
    return bool(config.value("Runner.num_iterations") <= int(stored["Runner.num_iterations"]))


def _has_started(folder: RunFolder) -> bool:
    """False for a run that was killed before its first checkpoint, and so has nothing to lose."""
    return bool(folder.checkpoints.numbered()) or Logs.exist_in(folder.path)


def _is_pretrained(config: Config, request: Request, record: dict[str, Any] | None) -> bool:
    """Whether the run began, or begins, from another's whole policy."""
    if request.init_from is None and request.init_part != "all":
        raise ConfigError("--init_part needs --init_from, which names the run to take it from.")
    part = record.get("init_part") if record else request.init_from and request.init_part
    # A gin file's schedule is for a new agent. One that is bound beside --init_from is meant.
    meant = (b for b in config.history if b.where.startswith(("--gin_bindings", "bindings[")))
    if part == "all" and (bound := [b for b in meant if b.parameter == "epsilon_fn"]):
        config.bind("Runner.explore_anew", True, bound[0].where)
    return part == "all"


def _initialise(
    experiment: Experiment, request: Request, folder: RunFolder, record: dict[str, Any] | None
) -> dict[str, Any]:
    """Loads the weights that a new run starts from. Returns what `run.json` says of them."""
    if request.init_from is None:
        return {}
    if record and record.get("init_from") and not (request.init_from / "run.json").exists():
        return {}  # a resume no longer needs the folder that it started from
    source = RunFolder(request.init_from)
    source_id = source.require_record()["id"]
    step = source.progress().get("step")
    part = request.init_part
    if record is None and part == "torso":
        load_torso(experiment, source)
    elif record is None:
        load_weights(experiment, source, best=False)
        if experiment.task.pretrained:
            experiment.notes.append(
                "The loaded policy acts from the first step, with the final epsilon. To explore as"
                " a new run does, bind Runner.explore_anew = True."
            )
    elif (record.get("init_from"), record.get("init_part", "all")) != (source_id, part):
        raise ConfigError(
            f"{folder.path} holds a run that did not start from {source.path}, with"
            f" --init_part={part}. Choose another --base_dir, or leave both flags out to resume it."
        )
    elif step and record.get("init_from_step", step) != step and not request.accept_changes:
        raise ConfigError(
            f"{folder.path} started from {source.path} at step {record['init_from_step']:,}, and"
            f" that run is now at step {step:,}. Choose another --base_dir to start from its new"
            " weights, or add --accept_changes to go on from the old ones."
        )
    return {"init_from": source_id, "init_from_step": step, "init_part": part}


def _resume(
    experiment: Experiment,
    identity: Identity,
    folder: RunFolder,
    accept: bool,
    callbacks: Callbacks,
) -> int:
    changes = provenance.check_changes(experiment, identity, folder, accept)
    saved = folder.checkpoints.read(None, warn)
    done, step = saved["progress"]["iteration"], saved["progress"]["step"]
    if done >= experiment.runner.num_iterations:
        restore_files(folder)
        callbacks.close(finished=True)
        if differing := [*changes, *provenance.changed_source(folder.require_record())]:
            note(f"Its results are from before these changes: {_listed(dict.fromkeys(differing))}.")
        else:
            recorded = experiment.modules.keys() & stored_identity(folder).code.keys()
            folder.write_modules({name: experiment.modules[name] for name in recorded})
        say(
            f"The run in {folder.path} is already finished, after {done} iterations. A larger"
            " Runner.num_iterations extends it."
        )
        return 0
    loop = loops.make(experiment, folder)
    try:
        loop.resume(saved, accept)
    except StateMismatch as error:
        raise ConfigError(
            f"The checkpoint in {folder.path} does not fit this agent: {error}. Undo the change,"
            " or choose another --base_dir."
        ) from None
    del saved
    former_config = folder.config_text()
    _record_changes(experiment, identity, folder, changes, step)
    if experiment.config_text != former_config and step:
        loop.logs.text("config", step, experiment.config_text)
    (folder.path / "returns.png").unlink(missing_ok=True)
    return _run(loop, folder, callbacks, f"resuming at step {step:,}, in iteration {done + 1}")


def _record_changes(
    experiment: Experiment, identity: Identity, folder: RunFolder, accepted: list[Change], step: int
) -> None:
    if drift := provenance.changed_circumstances(experiment, folder.require_record()):
        warn(
            f"These have changed since the run was saved: {_listed(drift)}. From here on the run"
            " may differ from an unbroken one."
        )
    settings = differences(folder.settings(), experiment.settings, experiment.defaults)
    changes = list(dict.fromkeys([*settings, *accepted, *drift]))
    record = provenance.updated_record(experiment, identity, folder.require_record(), changes, step)
    folder.write_modules(experiment.modules)
    folder.write_record(record)
    folder.write_config(experiment.config_text)


def _listed(changes: Iterable[Change]) -> str:
    return ", ".join(map(str, changes))


def _tell(experiment: Experiment) -> None:
    for message in experiment.notes:
        note(message)
    for message in (*experiment.warnings, *experiment.agent.notes):
        warn(message)


def _run(
    loop: TrainingLoop, folder: RunFolder, callbacks: Callbacks, status: str = "a new run"
) -> int:
    experiment, threads = loop.experiment, loop.experiment.threads
    device = f"{devices.device()}, since {devices.reason(experiment.runner.device)}"
    data = f"Dataset      {experiment.runner.dataset}\n" if experiment.task.offline else ""
    with signals.deferred() as received:
        _tell(experiment)
        say(
            f"Game         {experiment.task.name}, seed {experiment.runner.seed}\n{data}"
            f"Agent        {type(experiment.agent).__name__}\n"
            f"Device       {device}; {threads} thread{'s' * (threads > 1)}\n"
            f"{loops.describe(experiment)}\n"
            f"Run folder   {folder.path} ({status})\n"
            f"TensorBoard  tensorboard --logdir {shlex.quote(str(folder.path))}"
        )
        finished = False
        try:
            with contextlib.closing(loop):  # after an error too, since the process may live on
                loop.run(received, callbacks)
            finished, spent = True, _time_spent()
        except Interrupted as interrupted:
            say(f"Saved at step {loop.progress.step:,}. The same command resumes the run.")
            return 128 + int(interrupted.args[0])
        finally:
            callbacks.close(finished)
        plot_returns(folder.path, experiment.task.name)
    say(spent)
    early = loop.progress.iteration < experiment.runner.num_iterations
    ending = "Stopped by a callback" if early else "Finished"
    say(f"{ending} after {loop.progress.step:,} steps. The results are in {folder.path}.")
    return 0


def _time_spent() -> str:
    stopwatch.switch("")
    total, parts = sum(stopwatch.seconds.values()), stopwatch.seconds.items()
    shares = (
        f"{part} {seconds / total:.0%}" for part, seconds in sorted(parts, key=lambda p: -p[1])
    )
    return f"Time         {duration(total)}: {'; '.join(shares)}"
