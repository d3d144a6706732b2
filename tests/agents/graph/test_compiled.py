from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from agents import ConfigError
from agents.graph import internals
from agents.graph.compiled import Compiled
from agents.graph.metrics import Metrics


def compiled(function, *specs, seed=0, **options):
    return Compiled(function, specs, np.random.default_rng(seed), **options)


def test_gradients_are_summed_in_a_fixed_order():
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * x + 3 * x
        return tape.gradient(y, x)

    function = compiled(slope, tf.TensorSpec([]))
    assert function(2.0) == [7]
    assert "AddN" not in {op.type for op in function.concrete.graph.get_operations()}


def test_the_graph_optimizer_keeps_a_sum_in_its_order():
    # From the left, the 1 is lost in 1e8. Merged into an AddN, the order would be free.
    function = compiled(lambda a, b: a + b + -a + b, tf.TensorSpec([]), tf.TensorSpec([]))
    assert function(1e8, 1.0) == [1]


def test_other_threads_keep_their_own_tensorflow_while_a_hook_is_traced():
    seen = []

    def users_own():
        graph = tf.function(lambda: tf.add_n([tf.random.normal([])] * 3)).get_concrete_function()
        seen.extend(op.type for op in graph.graph.get_operations())

    def hook():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(users_own).result()
        return tf.random.normal([])

    compiled(hook).trace()
    assert {"RandomStandardNormal", "AddN"} <= set(seen)


def test_this_tensorflow_has_every_private_part():
    assert internals.MISSING == []


@pytest.mark.parametrize("xla", [False, True])
def test_without_the_private_parts_the_public_calls_serve(xla, monkeypatch):
    for name in ("_CONTEXT", "_EXECUTE", "_OPS", "_MATH_OPS", "RANDOM_OPS", "_GRAPHS"):
        monkeypatch.setattr(internals, name, None)
    with internals.noting_graphs(pytest.fail):
        function = compiled(lambda x: (2 * x, tf.random.normal([])), tf.TensorSpec([]), xla=xla)
        first, second = function(3.0), function(3.0)
    assert first[0] == 6 and first[1] != second[1]


def draws():
    return (
        tf.random.normal([4]),
        tf.random.normal([4]),
        tf.random.uniform([4], 0, 1000, tf.int32),
        tf.random.shuffle(tf.range(9)),
        tf.random.categorical(tf.zeros([1, 50]), 4),
        tf.nn.dropout(tf.ones([40]), 0.5),
    )


@pytest.mark.parametrize("xla", [False, True])
def test_tf_random_follows_the_seed_and_moves_on(xla):
    one, twin = compiled(draws, xla=xla), compiled(draws, xla=xla)
    first, second = one(), one()
    assert all(np.array_equal(a, b) for a, b in zip(first, twin(), strict=True))
    assert not any(np.array_equal(a, b) for a, b in zip(first, second, strict=True))
    assert not np.array_equal(first[0], first[1])


@pytest.mark.parametrize("traced_before", [False, True])
def test_each_call_of_a_nested_function_draws_anew(traced_before):
    noise = tf.function(lambda: tf.random.normal([]))
    if traced_before:
        noise()
    one, twin = (compiled(lambda: tf.stack([noise(), noise()])) for _ in range(2))
    (first,), (second,) = one(), one()
    assert len({*first, *second}) == 4 and np.array_equal(first, twin()[0])
    assert not tf.config.functions_run_eagerly() and noise().shape == []


def test_a_draw_in_a_branch_follows_the_seed():
    def hook(x):
        return tf.random.normal([]) if x > 0 else 0.0

    one, twin = (compiled(hook, tf.TensorSpec([])) for _ in range(2))
    assert one(1.0) == twin(1.0) != one(1.0)


def test_randomness_that_no_checkpoint_could_save_is_refused():
    with pytest.raises(ConfigError, match="RandomGamma"):
        compiled(lambda: tf.random.gamma([2], 1.0)).trace()


def test_packed_arguments_arrive_as_they_left():
    function = compiled(
        lambda a, b: (a, b), tf.TensorSpec([2, 2]), tf.TensorSpec([3], tf.int32), xla=True
    )
    a, b = function(np.array([[1.5, -2], [3, 4]]).T, [1, -7, 2**31 - 1])
    assert (a.tolist(), b.tolist()) == ([[1.5, 3], [-2, 4]], [1, -7, 2**31 - 1])


def test_an_op_that_xla_lacks_falls_back():
    function = compiled(
        lambda x: tf.numpy_function(np.negative, [x], tf.float32), tf.TensorSpec([]), xla=True
    )
    function.prepare()
    assert function.without_xla == "XLA cannot compile its PyFunc op"
    assert function(2.0) == [-2]


@pytest.fixture
def launched(monkeypatch):
    functions, launcher = [], internals.launcher
    monkeypatch.setattr(internals, "launcher", lambda f: functions.append(f) or launcher(f))
    return functions


def test_xla_is_kept_for_batches_of_any_size(launched):
    function = compiled(lambda x: tf.reduce_sum(x, 1), tf.TensorSpec([None, 2]), xla=True)
    assert function([[1, 2]])[0].tolist() == [3]
    assert function([[1, 2], [3, 4]])[0].tolist() == [3, 7]
    assert [f.function_def.attr["_XlaMustCompile"].b for f in launched] == [True]


@pytest.mark.parametrize("source", ["nowhere", "argument", "variable", "random"])
def test_xla_is_left_out_where_it_would_compile_for_each_index(source, launched):
    weights, count = tf.Variable(tf.ones([2, 8])), tf.Variable(0, dtype=tf.int64)

    def gradient(index):
        index = {
            "nowhere": lambda: 3,
            "argument": lambda: index,
            "variable": lambda: tf.cast(count, tf.int32),
            "random": lambda: tf.random.uniform([], 0, 8, tf.int32),
        }[source]()
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(weights[:, index] ** 2)
        return tape.gradient(loss, weights)

    function = compiled(gradient, tf.TensorSpec([], tf.int32), xla=True)
    assert function(3)[0].sum() == 4
    assert (launched == [function.concrete]) == (source != "nowhere")
    assert source == "nowhere" or "StridedSlice" in function.without_xla


def test_a_check_in_a_hook_is_not_compiled_away():
    function = compiled(
        lambda x: tf.debugging.check_numerics(x, "bad"), tf.TensorSpec([]), xla=True
    )
    with pytest.raises(tf.errors.InvalidArgumentError):
        function(np.nan)


def test_logging_works_inside_a_traced_conditional():
    metrics = Metrics()

    def hook(x):
        if x > 0:
            metrics.add("positive", x)

    function = compiled(hook, tf.TensorSpec([]), xla=True)
    for x in (1.0, -50.0, 4.0):
        function(x)
    metrics.add("python", [1, 2])
    assert metrics.drain() == {"positive": 2.5, "python": 1.5}
    assert metrics.drain() == {}
