import collections
import dataclasses
import enum
import random
import tempfile
import threading
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from agents.errors import ConfigError, RunError, StateMismatch
from replay import Segment
from runners.storage import state
from runners.storage.checkpoints import CheckpointStore
from runners.storage.tracker import Tracker

Pair = collections.namedtuple("Pair", "left right")
Phase = enum.Enum("Phase", "EARLY LATE")


@dataclasses.dataclass(slots=True)
class Slotted:
    value: float


class Thing:
    transient = ("lock",)

    def __init__(self, setting=1.0):
        self.lock = threading.Lock()
        self.setting = setting
        self.support = np.arange(3) * setting
        self.optimizer = keras.optimizers.SGD(setting)
        self.layers = [keras.layers.Dense(2)]
        self.layers[0].build((None, 2))
        self.array = np.zeros(4)
        self.view = self.array[:2]
        self.rng, self.old_rng, self.python_rng = (
            np.random.default_rng(0),
            np.random.RandomState(0),
            random.Random(0),
        )
        self.tf_rng = tf.random.Generator.from_seed(0)
        self.counter = collections.Counter()
        self.later = None
        self.me = self

    def draw(self):
        return (
            self.rng.random(),
            self.old_rng.rand(),
            self.python_rng.random(),
            float(self.tf_rng.normal([])),
        )


def through_disk(tree, tmp_path):
    CheckpointStore(tmp_path).write({"part": tree})
    return CheckpointStore(tmp_path).read(None, pytest.fail)["part"]


def test_state_is_found_and_put_back(tmp_path):
    old, new = Thing(), Thing()
    old.draw()
    old.array += 5
    old.counter[(1, "a")] += 2
    old.later = [
        Pair(b"x", np.float32(2)),
        {3},
        Slotted(float("inf")),
        Phase.LATE,
        tf.constant(4),
        old.array,
    ]
    state.restore(new, through_disk(state.capture(old, "thing"), tmp_path), "thing")
    assert new.draw() == old.draw()
    assert np.array_equal(new.layers[0].kernel, old.layers[0].kernel)
    assert new.later[:5] == old.later[:5] and type(new.later[0].right) is np.float32
    assert new.later[5] is new.array and new.me is new
    assert new.counter.most_common() == [((1, "a"), 2)]
    new.array += 1
    assert new.view.tolist() == [6, 6]


def test_a_changed_setting_beats_the_saved_one_but_state_comes_back(tmp_path):
    old, new = Thing(1.0), Thing(0.5)
    tracker = Tracker(old, "thing")
    old.array += 5
    Tracker(new, "thing").restore(through_disk(tracker.capture(), tmp_path), True)
    assert (new.setting, float(new.optimizer.learning_rate.numpy())) == (0.5, 0.5)
    assert (new.support.tolist(), new.array.tolist()) == ([0, 0.5, 1], [5] * 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda x: x.optimizer.apply([tf.ones([2])], [x.layers[0].bias]),
            "thing.optimizer is Adam with 4 variables now, and was Adam with 2",
        ),
        (lambda x: x.layers.append(keras.layers.ReLU()), r"thing.layers\[1\] .* was not there"),
        (
            lambda x: setattr(x, "later", tf.random.Generator.from_seed(0)),
            "thing.later is Generator",
        ),
    ],
)
def test_state_that_could_not_resume_is_refused_when_it_is_saved(change, message):
    thing = Thing()
    thing.optimizer = keras.optimizers.Adam()
    tracker = Tracker(thing, "thing")
    change(thing)
    with pytest.raises(ConfigError, match=message):
        tracker.capture()


def test_a_generator_that_is_made_in_mid_run_resumes(tmp_path):
    old, new = Thing(), Thing()
    tracker = Tracker(old, "thing")
    old.late = np.random.RandomState(3)
    misfits = Tracker(new, "thing").restore(through_disk(tracker.capture(), tmp_path), False)
    assert new.late.rand() == old.late.rand() and misfits == (["thing.late"], [])


KEYS = st.text(max_size=3) | st.integers() | st.tuples(st.booleans(), st.integers())
TREES = st.recursive(
    st.none() | st.floats() | st.binary(max_size=3) | KEYS | st.sets(st.integers(), max_size=1)
    | arrays(st.sampled_from(["uint8", "float32", "bool"]), array_shapes(min_dims=0, max_side=2)),
    lambda inner: st.lists(inner, max_size=3)
    | st.dictionaries(KEYS | st.just("$array"), inner, max_size=3)
    | st.builds(Pair, inner, inner) | st.builds(Slotted, inner)
    | st.builds(collections.deque, st.lists(inner, max_size=3), st.integers(3, 4)),
    max_leaves=4,
)  # fmt: skip


@given(saved=TREES, constructed=TREES)
def test_any_state_comes_back_whatever_the_constructor_put_there(saved, constructed):
    with tempfile.TemporaryDirectory() as folder:
        tree = through_disk(state.capture(Slotted(saved), "x"), Path(folder))
    assert repr(state.restore(Slotted(constructed), tree, "x")) == repr(Slotted(saved))


def test_a_variable_of_another_shape_is_a_mismatch():
    with pytest.raises(StateMismatch, match="shape"):
        state.restore(tf.Variable([1.0]), state.capture(tf.Variable([1.0, 2.0]), "x"), "x")


def test_an_open_file_cannot_be_saved(tmp_path):
    with open(tmp_path / "log", "w") as file, pytest.raises(ConfigError, match=r"x\['log'\]"):
        state.capture({"log": file}, "x")


def test_a_segment_is_written_once_and_old_files_go(tmp_path):
    store, produced = CheckpointStore(tmp_path), []

    def segment(number):
        return Segment(str(number), lambda: produced.append(number) or {"x": np.array(number)})

    for newest in range(10):
        store.write({"window": [segment(n) for n in range(max(0, newest - 2), newest + 1)]})
    assert produced == list(range(10))
    assert len(store.numbered()) == 2 and len(list(tmp_path.glob("segments/*"))) == 4
    window = store.read(None, pytest.fail)["window"]
    assert [int(segment.arrays()["x"]) for segment in window] == [7, 8, 9]


@pytest.mark.parametrize("seed", range(12))
def test_any_flipped_bit_in_the_newest_checkpoint_falls_back(seed, tmp_path):
    store, rng, warnings = CheckpointStore(tmp_path), random.Random(seed), []
    for number in range(2):
        arrays = {"x": np.arange(50) + number}
        store.write({"part": [number, arrays["x"], Segment(str(number), arrays.copy)]})
    victim = sorted([*tmp_path.glob("00000001/*"), *tmp_path.glob("segments/00000001-*")])[seed % 3]
    data = bytearray(victim.read_bytes())
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    victim.write_bytes(data)
    assert store.read(None, warnings.append)["part"][0] == 0
    assert "Falling back" in warnings[0]
    (tmp_path / "00000000/part.npz").unlink()
    with pytest.raises(RunError, match="no sound checkpoint"):
        store.read(None, warnings.append)
