"""Attempts on this machine, as many at a time as it has room for."""

import os
from collections.abc import Hashable

from runners.experiments.attempt import Attempt, Job
from runners.experiments.child import MOST_IDLE_BYTES
from runners.experiments.process import Process, Variables
from runners.experiments.resources import Resources


class Local:
    """A process that has trained a cell waits for another, with TensorFlow and its programs."""

    def __init__(self, offered: Resources) -> None:
        self.nodes = [offered]
        # A batch system hands out its GPUs through this variable.
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",") if visible else map(str, range(int(offered.gpus)))
        self._gpus = list(names)[: int(offered.gpus)]
        self._taken: dict[Attempt, tuple[Resources, str]] = {}
        self._idle: dict[Process, Hashable] = {}

    def start(self, job: Job, needs: Resources) -> Attempt | None:
        """None if there is no room now."""
        self._taken = {a: taken for a, taken in self._taken.items() if a.status.code is None}
        (offered,), cores, memory = self.nodes, needs.cores, needs.memory
        load = dict.fromkeys(self._gpus, needs.gpus)
        for taken, gpu in self._taken.values():
            cores, memory = cores + taken.cores, memory + taken.memory
            if gpu:
                load[gpu] += taken.gpus
        gpu = min(load, key=load.__getitem__) if needs.gpus else ""
        if cores > offered.cores or memory > offered.memory or round(load.get(gpu, 0), 6) > 1:
            return None
        variables: Variables = {"CUDA_VISIBLE_DEVICES": gpu}
        kind = _kind(job)
        warm = next((p for p in self._idle if self._idle[p] == kind and p.is_alive), None)
        if warm:
            del self._idle[warm]
        self._keep_idle(min(2 * offered.cores, int((offered.memory - memory) / MOST_IDLE_BYTES)))
        if gpu:  # whose memory an idle process would hold
            attempt = Attempt(job, variables)
        else:
            attempt = Attempt(job, variables, warm, lambda p: self._idle.update({p: kind}))
        self._taken[attempt] = needs, gpu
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
