"""What can be known of a GPU without one, from the graphs and TensorFlow's list of kernels."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels  # noqa: TID251

from agents.graph.compiled import Compiled
from runners.config.files import shipped_files
from tests.support import build, slow_but_for

pytestmark = pytest.mark.skipif(
    not tf.test.is_built_with_cuda(), reason="this TensorFlow lists no GPU kernels"
)

# From the messages with which TensorFlow 2.22's GPU kernels raise under op determinism.
NOT_DETERMINISTIC = {
    "AdjustContrast",
    "AdjustContrastv2",
    "Bincount",
    "CropAndResizeGradBoxes",
    "CropAndResizeGradImage",
    "DenseBincount",
    "Dilation2DBackpropFilter",
    "Dilation2DBackpropInput",
    "FakeQuantWithMinMaxVarsGradient",
    "FakeQuantWithMinMaxVarsPerChannelGradient",
    "MaxPoolGradWithArgmax",
    "ResizeNearestNeighborGrad",
    "SoftmaxCrossEntropyWithLogits",
    "SparseSoftmaxCrossEntropyWithLogits",
    "SparseTensorDenseMatMul",
    "Timestamp",
}
NOT_DETERMINISTIC_IN_XLA = {"MaxPoolGrad", "MaxPoolGradV2", "MaxPool3DGrad"}


def has_gpu_kernel(node):
    def allows(constraint):
        attribute = node.attr[constraint.name]
        types = [attribute.type] if attribute.type else attribute.list.type
        return set(types) <= set(constraint.allowed_values.list.type)

    return any(
        kernel.device_type in ("GPU", "DEFAULT") and all(map(allows, kernel.constraint))
        for kernel in kernels.get_registered_kernels_for_op(node.op).kernel
    )


def problems(compiled):
    graph = compiled.concrete.graph.as_graph_def()
    nodes = [(node, False) for node in graph.node]
    for inner in graph.library.function:
        nodes += [(node, inner.attr["_XlaMustCompile"].b) for node in inner.node_def]
    found = set()
    for node, always_xla in nodes:
        if not always_xla and not has_gpu_kernel(node):  # XLA makes its own kernels
            found.add(f"{node.op} has no GPU kernel")
        frozen_norm = "FusedBatchNormGrad" in node.op and not node.attr["is_training"].b
        refused_by_xla = (compiled.xla or always_xla) and node.op in NOT_DETERMINISTIC_IN_XLA
        if node.op in NOT_DETERMINISTIC or frozen_norm or refused_by_xla:
            found.add(f"{node.op} is not deterministic")
    # Whether XLA gets a function can depend on the call, so no graph may have one.
    if any(variable.dtype == tf.int32 for variable in compiled.concrete.variables):
        found.add("an int32 variable lives on the host")
    return found


@pytest.mark.parametrize(
    "config", slow_but_for(shipped_files(), "/drq.gin", "/ppo.gin", "/tuned/pendulum.gin")
)
def test_a_shipped_config_can_run_on_a_gpu(config):
    files = [config]
    if "variants/" in config:
        files.insert(0, "dqn.gin" if "atari" in config else "cartpole.gin")
    functions = build(files).agent._compiled
    assert functions
    assert [(each.name, problem) for each in functions for problem in problems(each)] == []


def test_each_kind_of_problem_is_seen():
    count = tf.Variable(0)

    def troubled(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            pooled = tf.nn.max_pool2d(tf.image.resize(x, (4, 4), "nearest"), 2, 2, "VALID")
        return tape.gradient(pooled, x), tf.gather(tf.cast(x, tf.uint8), count)

    compiled = Compiled(troubled, [tf.TensorSpec([1, 2, 2, 1])], np.random.default_rng(0), xla=True)
    compiled.trace()
    assert problems(compiled) == {
        "GatherV2 has no GPU kernel",
        "MaxPoolGrad is not deterministic",
        "ResizeNearestNeighborGrad is not deterministic",
        "an int32 variable lives on the host",
    }
