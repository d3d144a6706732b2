import numpy as np
import tensorflow as tf

from agents.graph import sharing


def counter(step, name):
    count = tf.Variable(0.0, name=name)
    add = tf.function(lambda: count.assign_add(step))

    def twice(x):
        return tf.while_loop(lambda i, _: i < 2, lambda i, _: (i + 1, x + add()), (0, x))[1]

    return count, tf.function(twice, jit_compile=True).get_concrete_function(tf.TensorSpec([]))


def test_equal_graphs_share_a_program_and_keep_their_own_variables():
    counts, functions = zip(counter(1.0, "a"), counter(1.0, "b"), counter(3.0, "c"), strict=True)
    one, twin, other = map(sharing.digest, functions)
    assert one == twin != other
    for calls, function in enumerate(functions, 1):
        launch = sharing.launcher(function)
        for _ in range(calls):
            launch([np.float32(0)])
    assert [float(count) for count in counts] == [2, 4, 18]
