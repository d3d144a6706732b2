"""What a policy or a dataset remembers of its game, and how another game differs from that."""

import inspect
import json
from collections.abc import Callable
from typing import Any, TypedDict

import gin
import gymnasium
import numpy as np
from gymnasium import spaces

from runners.environments import parts, wrappers

BYSTANDERS = frozenset(
    {
        "AddWhiteNoise",
        "HumanRendering",
        "ObstructView",
        "OrderEnforcing",
        "PassiveEnvChecker",
        "RecordEpisodeStatistics",
        "RecordVideo",
        "RenderCollection",
        "TimeLimit",
    }
)
"""Gymnasium's wrappers that change no observation, action or reward."""


class Wrapping(TypedDict):
    name: str
    options: dict[str, Any]
    faces_policy: bool
    """Whether it is there to change observations or actions."""


class Interface(TypedDict):
    """All JSON. The wrappers go from the innermost, and the parts in the order of flattening."""

    game: str
    options: dict[str, Any]
    defaults: dict[str, Any]
    wrappers: list[Wrapping]
    normalizers: list[str]
    observations: list[str]
    actions: str


def describe(env: gymnasium.Env, make: Callable[..., Any]) -> Interface:
    """A game that is not registered goes by its class, and by what gin gives `make`."""
    game = env.unwrapped
    if game.spec is not None:
        name, options, takes = game.spec.id, game.spec.kwargs, type(game)
    else:
        name, options, takes = type(game).__name__, _bindings(make), make  # type: ignore[assignment]
    parameters = inspect.signature(takes).parameters.values()
    changing = [w for w in wrappers.chain(env) if type(w).__name__ not in BYSTANDERS]
    return Interface(
        game=name,
        options=_plain(options),
        defaults=_plain({p.name: p.default for p in parameters if p.default is not p.empty}),
        wrappers=[
            Wrapping(
                name=type(wrapper).__name__,
                options=_plain(getattr(wrapper, "_saved_kwargs", {})),
                faces_policy=faces_policy(wrapper),
            )
            for wrapper in reversed(changing)
        ],
        normalizers=[type(wrapper).__name__ for wrapper in wrappers.normalizers(env)],
        observations=[
            f"{parts.name(path)} {_layout(part)}".strip()
            for path, part in parts.leaves(env.observation_space)
        ],
        actions=_layout(env.action_space),
    )


def of_spec(spec: dict[str, Any]) -> Interface:
    """As much as the JSON of an `EnvSpec` says, which is nothing about the spaces."""
    return Interface(
        game=spec["id"],
        options=_plain(spec["kwargs"]),
        defaults={},
        wrappers=[
            Wrapping(name=each["name"], options=each["kwargs"] or {}, faces_policy=True)
            for each in spec["additional_wrappers"]
            if each["name"] not in BYSTANDERS
        ],
        normalizers=[],
        observations=[],
        actions="",
    )


def faces_policy(wrapper: gymnasium.Wrapper) -> bool:
    return (
        isinstance(wrapper, gymnasium.ObservationWrapper | gymnasium.ActionWrapper)
        or wrapper in wrappers.normalizers(wrapper)
        or wrapper.observation_space is not wrapper.env.observation_space
        or wrapper.action_space is not wrapper.env.action_space
    )


# Each of these gives a difference in words that fit after a subject, or None.


def other_spaces(theirs: Interface, ours: Interface) -> str | None:
    there, here = theirs["observations"], ours["observations"]
    if there != here:
        order = ": the same parts in another order" if sorted(there) == sorted(here) else ""
        return (
            f"had the observations {', '.join(there):.300}, and {ours['game']} has"
            f" {', '.join(here):.300}{order}"
        )
    if theirs["actions"] != ours["actions"]:
        return f"had the actions {theirs['actions']}, and {ours['game']} has {ours['actions']}"
    return None


def other_game(theirs: Interface, ours: Interface) -> str | None:
    if theirs["game"] != ours["game"]:
        return f"played {theirs['game']}, and this run plays {ours['game']}"
    there, here = (ours["defaults"] | each["defaults"] | each["options"] for each in (theirs, ours))
    for key in theirs["options"] | ours["options"]:
        if not _same(there.get(key), here.get(key)):
            return (
                f"had the option {key} = {there.get(key)!r:.80}, and this run has"
                f" {here.get(key)!r:.80}"
            )
    return None


def other_wrappers(theirs: Interface, ours: Interface, of_policy: bool = False) -> str | None:
    """With `of_policy`, only those count that stand between the game and a policy."""
    there, here = (
        [w for w in each["wrappers"] if w["faces_policy"] or not of_policy]
        for each in (theirs, ours)
    )
    names = [", ".join(w["name"] for w in each) or "none" for each in (there, here)]
    if names[0] != names[1]:
        return f"had the wrappers {names[0]}, and this run has {names[1]}"
    for a, b in zip(there, here, strict=True):
        for key, value in a["options"].items():  # another Gymnasium may know more of them
            if not _same(value, now := b["options"].get(key, value)):
                return f"had {a['name']}'s {key} = {value!r:.80}, and this run has {now!r:.80}"
    return None


def _same(a: Any, b: Any) -> bool:
    return bool(a == b or repr(a) == repr(b))  # NaN is not equal to itself


def _layout(space: spaces.Space) -> str:
    """What a network depends on. Bounds and precision change with a library's version."""
    if isinstance(space, spaces.Box):
        return f"Box({space.shape}{', uint8' if space.dtype == np.uint8 else ''})"
    if isinstance(space, spaces.Discrete):
        return f"Discrete({space.n})"
    if isinstance(space, spaces.MultiDiscrete):
        return f"MultiDiscrete({space.nvec.tolist()})"
    return f"{type(space).__name__}({spaces.flatdim(space)})"


def _bindings(make: Callable[..., Any]) -> dict[str, Any]:
    try:
        return gin.get_bindings(make, resolve_references=False)
    except ValueError:  # it is no configurable
        return {}


def _plain(options: dict[str, Any]) -> dict[str, Any]:
    """As JSON gives them back. What it cannot hold, such as a function, goes by its type."""

    def text(value: Any) -> Any:
        return (
            value.tolist() if isinstance(value, np.ndarray | np.generic) else type(value).__name__
        )

    kept = {key: value for key, value in options.items() if key not in ("env", "render_mode")}
    return json.loads(json.dumps(kept, default=text, skipkeys=True))
