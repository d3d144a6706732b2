"""Action masks: where they come from, and how a target leaves illegal actions out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from agents.errors import ConfigError
from agents.task import Infos, Task, Transitions
from replay import Batch

LEGAL, NEXT_LEGAL = "legal", "next_legal"
"""The masks' names among a batch's extras."""
_NEVER = -1e9  # finite, so that a probability or a discount of 0 takes it out of a sum


def legal_only(values: tf.Tensor, batch: Batch, which: str = NEXT_LEGAL) -> tf.Tensor:
    """Values, [B, A, ...], with those of illegal actions far below the rest.

    They are values of the next observations, or with `which='legal'`, of the batch's own.
    """
    return among(values, batch.extras.get(which))


def among(values: tf.Tensor, legal: tf.Tensor | None) -> tf.Tensor:
    """The same, given the mask itself, [B, A], or None."""
    if legal is None:
        return values
    return tf.where(legal[(..., *[None] * (len(values.shape) - 2))], values, _NEVER)


def require_read(agent: Any, batch: Batch, targets: Any) -> Any:
    """Returns targets, unless they have been traced without a look at the mask."""
    given = [each.extras.get(NEXT_LEGAL) for each in (batch, batch.sequence) if each]
    if all(tf.is_symbolic_tensor(legal) and not legal.consumers() for legal in given):  # type: ignore[union-attr]
        raise ConfigError(
            f"Runner.action_mask is bound, but the target of {type(agent).__name__} may bootstrap"
            " from an illegal action. Pass the next values through"
            " agents.masks.legal_only(values, batch)."
        )
    return targets


def of_observations(task: Task, infos: Infos) -> np.ndarray:
    """[N, A]."""
    legal = np.array([_mask(task, info) for info in infos or [{}]])
    if not legal.any(axis=1).all():
        raise ConfigError(
            f"info[{task.action_mask!r}] allows no action in the middle of an episode. Have the"
            " game end the episode there, or allow an action that passes."
        )
    return legal


def random_action(task: Task, info: Mapping[str, Any]) -> Any:
    """A legal one, from the action space's own generator."""
    legal = of_observations(task, [info])[0].astype(np.int8) if task.action_mask else None
    return task.action_space.sample(legal).tolist()


def of_next_observations(task: Task, transitions: Transitions) -> np.ndarray:
    """[N, A]. An episode's last observation may come with no mask, or an empty one."""
    legal = np.ones((len(transitions.env_ids), int(task.action_space.n)), np.bool_)  # type: ignore[union-attr]
    for i, info in enumerate(transitions.infos or [{}] * len(legal)):
        if not transitions.episode_over[i] or task.action_mask in info:
            legal[i] = _mask(task, info)
    return legal | ~legal.any(axis=1, keepdims=True)


def _mask(task: Task, info: Mapping[Any, Any]) -> np.ndarray:
    if task.action_mask not in info:
        raise ConfigError(
            f"Runner.action_mask is {task.action_mask!r}, but an info of {task.name} has only the"
            f" keys {list(info)}. Both reset and step must give that key."
        )
    given, count = info[task.action_mask], task.action_space.n  # type: ignore[union-attr]
    mask = np.asarray(given)
    if mask.shape != (count,) or not ((mask == 0) | (mask == 1)).all():
        raise ConfigError(
            f"info[{task.action_mask!r}] is {given!r:.80}. Make it {count} values, one for each"
            " action: 1 if it is legal, and 0 if not."
        )
    return mask.astype(bool)
