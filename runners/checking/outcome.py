"""The result of one check."""

from typing import Literal, NamedTuple


class Outcome(NamedTuple):
    status: Literal["ok", "FAILED", "skipped"]
    detail: str = ""
    """What was seen and its likely cause, or why the check was skipped."""


def skipped(reason: str) -> Outcome:
    return Outcome("skipped", reason)


def failed_if(problem: str | None) -> Outcome:
    return Outcome("FAILED", problem) if problem else Outcome("ok")
