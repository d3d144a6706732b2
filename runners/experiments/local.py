"""Attempts on this machine, as many at a time as it has room for."""

import os

from runners.experiments.attempt import Attempt, Job
from runners.experiments.resources import Resources


class Local:
    def __init__(self, offered: Resources) -> None:
        self.nodes = [offered]
        # A batch system hands out its GPUs through this variable.
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",") if visible else map(str, range(int(offered.gpus)))
        self._gpus = list(names)[: int(offered.gpus)]
        self._taken: dict[Attempt, tuple[Resources, str]] = {}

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
        attempt = Attempt(job, {"CUDA_VISIBLE_DEVICES": gpu})
        self._taken[attempt] = needs, gpu
        return attempt
