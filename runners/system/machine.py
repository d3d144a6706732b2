"""What this machine offers, container limits included."""

import math
import os
import platform
import resource
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def _cgroup_values(controller: str, *names: str) -> Iterator[list[str]]:
    """The words of the named files, for this process's control group and those above it."""
    groups = [_CGROUPS, _CGROUPS / controller]
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            groups += [_CGROUPS / controllers / part for part in (group, *group.parents)]
    for group in groups:
        try:
            yield [word for name in names for word in (group / name).read_text().split()]
        except OSError:
            continue


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [
        *_cgroup_values("cpu", "cpu.max"),
        *_cgroup_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    limits = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return max(1, min([count or 1, *limits]))


def memory_limit() -> int:
    """The most bytes that this process could ever hold."""
    files = ("memory.max", "memory.limit_in_bytes")
    words = [word for name in files for value in _cgroup_values("memory", name) for word in value]
    limits = [psutil.virtual_memory().total, *(int(word) for word in words if word.isdigit())]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    return min(limits if address_space == resource.RLIM_INFINITY else [*limits, address_space])


def memory_in_use() -> int:
    return int(psutil.Process().memory_info().rss)


def memory_free() -> int:
    """The bytes that this process could take now."""
    return min(psutil.virtual_memory().available, memory_limit() - memory_in_use())


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (s.partition(":") for s in lines)}
    if "model name" not in fields:
        return platform.processor() or platform.machine()
    return (
        f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"
    )
