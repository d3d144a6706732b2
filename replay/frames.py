"""Frame storage: each frame is kept once, and large ones are compressed without loss."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
import zstandard

from replay.ring import Ring
from replay.segments import Arrays, Segment

LARGE_FRAME_BYTES = 512
"""Smaller frames go into a plain array, where compression would cost more than it saves."""

BLOCK_FRAMES = 4096
_OBJECT_OVERHEAD = 56  # a bytes object's header, its allocator's rounding and its list slot


class _Block:
    """Consecutive frames, each compressed with one reference frame as its zstd dictionary."""

    def __init__(self, reference: bytes, compress: bool) -> None:
        self.reference = reference
        self.frames: list[bytes] = []
        self.dictionary = zstandard.ZstdCompressionDict(reference, zstandard.DICT_TYPE_RAWCONTENT)
        self.unpack: Any = bytes
        if compress:
            self.unpack = zstandard.ZstdDecompressor(dict_data=self.dictionary).decompress

    def packer(self) -> Any:
        if self.unpack is bytes:
            return bytes
        return zstandard.ZstdCompressor(1, self.dictionary, write_dict_id=False).compress

    def export(self, count: int) -> Arrays:
        frames = self.frames[:count]
        return {
            "reference": np.frombuffer(self.reference, np.uint8),
            "data": np.frombuffer(b"".join(frames), np.uint8),
            "ends": np.cumsum([len(frame) for frame in frames], dtype=np.int64),
        }


class PackedFrames:
    """A log of large frames with the interface of `Ring`, released a block at a time."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, compress: bool = True) -> None:
        self._shape = shape
        self._dtype = dtype
        self._compress = compress
        self._blocks: dict[int, _Block] = {}
        self._pack: Any = None
        self.stop = 0

    def append(self, frame: np.ndarray) -> int:
        data = np.ascontiguousarray(frame, self._dtype).tobytes()
        index, offset = divmod(self.stop, BLOCK_FRAMES)
        if offset == 0:
            self._blocks[index] = _Block(data, self._compress)
            self._pack = self._blocks[index].packer()
        # zstandard returns a shrunk worst-case buffer; a copy keeps the heap from fragmenting.
        self._blocks[index].frames.append(bytes(memoryview(self._pack(data))))
        self.stop += 1
        return self.stop - 1

    def frame(self, number: int) -> np.ndarray:
        block = self._blocks[number // BLOCK_FRAMES]
        data = block.unpack(block.frames[number % BLOCK_FRAMES])
        return np.ndarray(self._shape, self._dtype, data)

    def take(self, numbers: np.ndarray) -> np.ndarray:
        return np.stack([self.frame(number) for number in numbers.tolist()])

    def drop_before(self, number: int) -> None:
        for index in [index for index in self._blocks if (index + 1) * BLOCK_FRAMES <= number]:
            del self._blocks[index]

    @property
    def nbytes(self) -> int:
        blocks = self._blocks.values()
        return sum(len(frame) + _OBJECT_OVERHEAD for block in blocks for frame in block.frames)

    def get_state(self) -> dict[str, Any]:
        segments = [
            Segment(f"frames-{index}-{len(block.frames)}", partial(block.export, len(block.frames)))
            for index, block in self._blocks.items()
        ]
        return {"stop": self.stop, "blocks": list(self._blocks), "segments": segments}

    def set_state(self, state: dict[str, Any]) -> None:
        self.stop = state["stop"]
        self._blocks = {}
        for index, segment in zip(state["blocks"], state["segments"], strict=True):
            arrays = segment.arrays()
            block = self._blocks[index] = _Block(arrays["reference"].tobytes(), self._compress)
            data, ends = arrays["data"].tobytes(), arrays["ends"].tolist()
            block.frames = [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        if self._blocks:
            self._pack = self._blocks[max(self._blocks)].packer()


class FrameStore:
    """Stores the frames of observations, and builds observations back from frame numbers.

    With a `stack_size` above 1, an observation's last axis holds its frames, oldest first.
    """

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype, stack_size: int, compress: bool
    ) -> None:
        self._shape = shape
        self._dtype = dtype
        self._stack_size = stack_size
        self._compress = compress
        self._frame_shape = shape[:-1] if stack_size > 1 else shape
        self._raw_bytes = math.prod(self._frame_shape) * dtype.itemsize
        self._blank = np.zeros(self._frame_shape, dtype)
        self.log: PackedFrames | Ring
        if self._raw_bytes >= LARGE_FRAME_BYTES:
            self.log = PackedFrames(self._frame_shape, dtype, compress)
        else:
            self.log = Ring("frames", self._frame_shape, dtype)

    def add_newest(self, observation: np.ndarray) -> int:
        """Stores the observation's newest frame and returns its number."""
        return self.log.append(observation[..., -1] if self._stack_size > 1 else observation)

    def add_all(self, observation: np.ndarray) -> tuple[int, ...]:
        """Stores every frame of an episode's first observation. A blank frame is number -1."""
        older = (observation[..., i] for i in range(self._stack_size - 1))
        numbers = [self.log.append(frame) if frame.any() else -1 for frame in older]
        return (*numbers, self.add_newest(observation))

    def observations(self, numbers: np.ndarray) -> np.ndarray:
        """[B, stack_size] frame numbers -> [B, *shape] observations."""
        if self._stack_size == 1:
            return self.log.take(numbers[:, 0])
        if isinstance(self.log, Ring):
            frames = self.log.take(numbers)
            frames[numbers < 0] = 0
            return np.ascontiguousarray(np.moveaxis(frames, 1, -1))
        stacks = numbers.tolist()
        needed = {number for stack in stacks for number in stack} - {-1}
        planes = {number: self.log.frame(number) for number in needed} | {-1: self._blank}
        result = np.empty((len(stacks), *self._shape), self._dtype)
        # OpenCV interleaves planes with SIMD, several times faster than NumPy.
        merge = self._dtype == np.uint8 and len(self._frame_shape) == 2
        for stack, out in zip(stacks, result, strict=True):
            if merge:
                cv2.merge([planes[number] for number in stack], out)
            else:
                np.stack([planes[number] for number in stack], axis=-1, out=out)
        return result

    def blank(self, shape: tuple[int, ...]) -> np.ndarray:
        """Observations of zeros, [*shape, ...], that take no memory."""
        return np.broadcast_to(self._dtype.type(0), (*shape, *self._shape))

    def bytes_per_frame(self, samples: Sequence[np.ndarray] = ()) -> float:
        """What frames like those of `samples` take here; without samples, the worst case."""
        if isinstance(self.log, Ring):
            return self._raw_bytes
        if not samples:
            return self._raw_bytes + _OBJECT_OVERHEAD
        trial = FrameStore(self._shape, self._dtype, self._stack_size, self._compress)
        for observation in reversed(samples):  # a game's opening screen is a poor reference
            trial.add_newest(observation)
        assert isinstance(trial.log, PackedFrames)
        return trial.log.nbytes / len(samples)
