"""Where Gimlet lies, and paths as users type them."""

import importlib.util
import os
import re
from pathlib import Path

PACKAGES = ("agents", "networks", "replay", "runners")
ROOT = Path(__file__).resolve().parents[2]


def user_path(text: str | os.PathLike[str]) -> Path:
    """A path as a user typed it. The shell leaves the `~` of `--flag=~/x` alone."""
    return Path(os.path.expanduser(text))


def local_path(text: str | os.PathLike[str]) -> Path:
    """`user_path`, for a place to write to. Raises `ValueError`."""
    if not text:
        raise ValueError("the path is empty")
    if re.match(r"[A-Za-z][\w+.-]+://", str(text)):
        raise ValueError(
            f"{text} is a URL, and Gimlet uses only local paths. Mount that storage, or copy to it"
            " afterwards"
        )
    return user_path(text)


def shadowing_message(path: Path | str, package: str) -> str:
    return f"{path} hides Gimlet's own package '{package}'. Rename it, such as to my_{package}."


def hidden_package() -> str | None:
    """A message, if a module of the user's would be imported in place of one of our packages."""
    for spec in filter(None, map(importlib.util.find_spec, PACKAGES)):
        found = Path(spec.origin or next(iter(spec.submodule_search_locations or [spec.name])))
        if found.resolve() != ROOT / spec.name / "__init__.py":
            return shadowing_message(found, spec.name)
    return None
