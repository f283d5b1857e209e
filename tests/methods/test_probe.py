"""A probe's gradients, which no parameter shares, against differences in the NumPy interpreter."""

import numpy as np
import pytest
from support.graphs import Builder, interpret

from pdseg_quant.graph.core import INPUT
from pdseg_quant.methods.probe import GRADIENT, Probe


def layer_norm(net, x):
    params = {"scale": net.rng.uniform(0.1, 0.3, 16).astype("f"), "offset": np.ones(16, "f")}
    return net.op("layer_norm", x, params=params, epsilon=1e-5, axis=3)


NODES = {
    "layer_norm": layer_norm,
    "group_norm": lambda net, x: net.group_norm(x, 2),
    "batch_norm": Builder.batch_norm,
    "conv": lambda net, x: net.conv(x, 4),
    "depthwise": lambda net, x: net.conv(x, 8, groups=8),
    "conv_transpose": lambda net, x: net.conv_transpose(x, 4),
    "linear": lambda net, x: net.linear(x, 4),
    "gain": lambda net, x: net.op("mul", x, net.op("constant", params={"value": np.arange(16, dtype="f")})),
}


@pytest.mark.parametrize("kind", NODES)
def test_the_gradient_through_a_node_with_parameters_gives_the_outputs_change(kind):
    net = Builder()
    end = NODES[kind](net, net.conv(INPUT, 8, name="source"))
    graph, step = net.graph(), net.rng.normal(0, 1e-2, net.sample.shape).astype("f")
    above, below = (interpret(graph, net.sample + sign * step) for sign in (1, -1))
    probe = Probe(graph, (16, 12), "cpu", gradients=["source"])

    gradients = [probe({INPUT: net.sample}, [GRADIENT + "source"])[GRADIENT + "source"] for _ in range(200)]

    predicted = np.square([np.vdot(each, above["source"] - below["source"]) for each in gradients]).mean()
    real = np.square(above[end] - below[end]).mean() / net.tensors[end].var()
    assert predicted == pytest.approx(real, rel=0.3)
