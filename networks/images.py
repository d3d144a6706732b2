"""What the axes and the values of an image mean, from the space that it comes from."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import gin
import keras
import numpy as np
from annotated_types import Gt

from networks.layers import Part, Standardize

_LARGEST_PIXEL = 2**16
_MOST_CHANNELS = 16
_source: contextvars.ContextVar[tuple[Any, Callable[[str], None]]] = contextvars.ContextVar(
    "source"
)


class ImageError(ValueError):
    """The space leaves open how to read its images."""


@contextlib.contextmanager
def coming_from(space: Any, refuse: Callable[[str], None]) -> Iterator[None]:
    """Networks that are built within this take observations of the `Box` `space`.

    `refuse` may return, for a stored run, which then goes on as it began.
    """
    token = _source.set((space, refuse))
    try:
        yield
    finally:
        _source.reset(token)


@gin.configurable
@dataclass
class Images:
    """How the shipped torsos and DrQ read an image.

    Attributes:
      channels: which of three axes holds them. None goes by the shape.
      pixel_max: the value of a white pixel. None goes by the space's bounds.
    """

    channels: Literal["first", "last"] | None = None
    pixel_max: Annotated[float, Gt(0)] | None = None

    def channels_first(self, shape: Sequence[int]) -> bool:
        if len(shape) != 3 or self.channels:
            return len(shape) == 3 and self.channels == "first"
        a, b, c = shape
        first = a < b == c or a <= _MOST_CHANNELS < min(b, c)
        if first == (a == b != c or c < min(a, b)):
            raise ImageError(
                f"Images of shape {tuple(shape)} could have their channels first or last. Bind"
                " Images.channels = 'first' or 'last'."
            )
        return first

    def with_channels_last(self, images: Any) -> Any:
        """[B, H, W], [B, C, H, W] or [B, H, W, C] -> [B, H, W, C]."""
        shape = images.shape[1:]
        if len(shape) == 2:
            return keras.layers.Reshape((*shape, 1))(images)
        return keras.layers.Permute((2, 3, 1))(images) if self.channels_first(shape) else images

    def white(self, images: Any) -> float:
        """What the Keras tensor `images` must be divided by, to lie within [-1, 1]."""
        space, refuse = _source.get((None, print))
        if self.pixel_max or space is None:
            return self.pixel_max or 255.0
        layer = images._keras_history.operation
        if isinstance(layer, Standardize):
            return 1.0
        space = layer.space if isinstance(layer, Part) else space
        largest = float(max(np.abs(bound.astype(float)).max() for bound in (space.low, space.high)))
        if not isinstance(layer, keras.layers.InputLayer | keras.layers.Identity | Part):
            if largest != 255:
                refuse(
                    f"The pixels go up to {largest:g}, but pass through your own layers before a"
                    " shipped torso. Bind Images.pixel_max to what white is after those layers."
                )
            elif (after := _brightest(images)) != 255:
                refuse(
                    f"Your own layers take a pixel of 255 to {after:.3g}, and the shipped torso"
                    " after them would divide by 255. Bind Images.pixel_max to what white is there."
                )
            return 255.0
        if not 0 < largest <= _LARGEST_PIXEL:
            raise ImageError(
                "The observation space does not say how large a pixel can be. Give it finite"
                " bounds, or bind Images.pixel_max, such as to 1 or 255."
            )
        return largest


def _brightest(images: Any) -> float:
    """The largest value of the Keras tensor `images`, when every input is 255."""
    inputs = keras.utils.get_source_inputs(images)
    white = [keras.ops.full((1, *each.shape[1:]), 255, each.dtype) for each in inputs]
    return round(float(np.abs(np.float32(keras.Function(inputs, images)(white))).max()), 2)
