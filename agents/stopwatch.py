"""Where this process spends a run's time. It never changes a result."""

import collections
import time

seconds: dict[str, float] = collections.defaultdict(float)
_part, _since = "", time.perf_counter()


def switch(part: str) -> str:
    """From now on, time counts for `part`. Returns the part that it counted for until now."""
    global _part, _since
    now = time.perf_counter()
    seconds[_part] += now - _since
    before, _part, _since = _part, part, now
    return before
