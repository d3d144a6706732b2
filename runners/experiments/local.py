"""Attempts on this machine, as many at a time as it has room for."""

import os
from collections.abc import Hashable
from typing import NamedTuple

from runners.experiments.attempt import Attempt, Job
from runners.experiments.cells import Cell, Recipe
from runners.experiments.child import MOST_IDLE_BYTES
from runners.experiments.process import Process, Variables
from runners.experiments.resources import Resources


class _Past(NamedTuple):
    """What a process has trained."""

    kind: Hashable
    recipes: frozenset[Recipe]


class Local:
    """A process that has trained a cell waits for another, with TensorFlow and its programs."""

    def __init__(self, offered: Resources) -> None:
        self.nodes = [offered]
        # A batch system hands out its GPUs through this variable.
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",") if visible else map(str, range(int(offered.gpus)))
        self._gpus = list(names)[: int(offered.gpus)]
        self._taken: dict[Attempt, tuple[Resources, str, _Past]] = {}
        self._idle: dict[Process, _Past] = {}

    def sort(self, cells: list[Cell]) -> None:
        """First what an idle process has compiled, and last what a busy one has."""
        idle = {recipe for past in self._idle.values() for recipe in past.recipes}
        busy = {recipe for *_, past in self._taken.values() for recipe in past.recipes} - idle
        cells.sort(key=lambda cell: (cell.recipe in busy) - (cell.recipe in idle))

    def start(self, job: Job, needs: Resources) -> Attempt | None:
        """None if there is no room now."""
        self._taken = {a: taken for a, taken in self._taken.items() if a.status.code is None}
        (offered,), cores, memory = self.nodes, needs.cores, needs.memory
        load = dict.fromkeys(self._gpus, needs.gpus)
        for taken, gpu, _ in self._taken.values():
            cores, memory = cores + taken.cores, memory + taken.memory
            if gpu:
                load[gpu] += taken.gpus
        gpu = min(load, key=load.__getitem__) if needs.gpus else ""
        if cores > offered.cores or memory > offered.memory or round(load.get(gpu, 0), 6) > 1:
            return None
        variables: Variables = {"CUDA_VISIBLE_DEVICES": gpu}
        kind, recipe = _kind(job), job.cell.recipe
        fit = (p for p, past in self._idle.items() if past.kind == kind and p.is_alive)
        warm = max(fit, key=lambda p: recipe in self._idle[p].recipes, default=None)
        past = _Past(kind, frozenset({recipe, *(self._idle.pop(warm).recipes if warm else ())}))
        self._keep_idle(min(2 * offered.cores, int((offered.memory - memory) / MOST_IDLE_BYTES)))
        if gpu:  # whose memory an idle process would hold
            attempt = Attempt(job, variables)
        else:
            attempt = Attempt(job, variables, warm, lambda p: self._idle.update({p: past}))
        self._taken[attempt] = needs, gpu, past
        return attempt

    def close(self) -> None:
        self._keep_idle(0)

    def _keep_idle(self, most: int) -> None:
        for process in list(self._idle)[: max(0, len(self._idle) - most)]:
            del self._idle[process]
            process.close()


def _kind(job: Job) -> Hashable:
    """What a process takes once, and the user's code, which may have set up a library its way."""
    recipe = job.cell.recipe
    device, code = recipe.identity.settings.get("Runner.device"), recipe.identity.code
    return job.working_folder, recipe.threads, device, tuple(sorted(code.items()))
