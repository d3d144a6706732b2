"""Seeds and saves `random` and `np.random`, for users' code that draws from them."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from agents.task import Stream, seed_sequence


def seed(run_seed: int) -> None:
    value = int(seed_sequence(run_seed, Stream.GLOBAL).generate_state(1)[0])
    random.seed(value)
    np.random.seed(value)


def get_state() -> dict[str, Any]:
    version, words, spare = random.getstate()
    python = {"version": version, "words": np.array(words, np.uint32), "spare": spare}
    return {"python": python, "numpy": np.random.get_state(legacy=False)}


def set_state(state: dict[str, Any]) -> None:
    python = state["python"]
    random.setstate((python["version"], tuple(python["words"].tolist()), python["spare"]))
    np.random.set_state(state["numpy"])


@contextlib.contextmanager
def kept() -> Iterator[None]:
    """What is drawn within this leaves them as they were."""
    state = get_state()
    try:
        yield
    finally:
        set_state(state)
