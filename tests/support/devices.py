"""Tiny float networks, quantized for any Target as `quantize` does it."""

from support.graphs import Builder
from support.op_graphs import NETWORKS, Net, classifier

from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings


def mobile(net):
    """Hard-swish behind a layer and behind an add, a gate, a residual add and a concat."""
    stem = net.op("hard_swish", net.batch_norm(net.conv(INPUT, 16, stride=2)))
    x = net.op("hard_swish", net.conv(stem, 16, groups=16))
    squeezed = net.conv(net.op("adaptive_avg_pool", x, bins=(1, 1)), 16, 1)
    x = net.op("mul", x, net.op("hard_sigmoid", squeezed, slope=0.2, offset=0.5))
    x = net.op("hard_swish", net.op("add", net.conv(x, 16, 1), stem))
    return net.head(net.op("concat", net.pool("max_pool", x, 3, 1, 1), stem, axis=1))


def tokens(net):
    """A transformer's block, on the pixels of a small map."""
    x = net.conv(INPUT, 8, stride=4)
    rows = net.op("transpose", net.op("reshape", x, shape=(0, 8, -1)), perm=(0, 2, 1))
    params = {role: net.rng.uniform(0.5, 1.5, 8).astype("f") for role in ("scale", "offset")}
    normal = net.op("layer_norm", rows, params=params, epsilon=1e-5, axis=2)
    hidden = net.op("leaky_relu", net.layer(normal, 16, None, Builder.linear), slope=0.25)
    rows = net.op("add", rows, net.layer(hidden, 8, None, Builder.linear))
    planes = net.op("reshape", net.op("transpose", rows, perm=(0, 2, 1)), shape=(0, 8), like=x)
    return net.head(net.op("slice", planes, axis=1, start=1, stop=8, step=2))


ALL_NETWORKS = (*NETWORKS, classifier, mobile, tokens)


def frozen_for(network, target, **settings):
    """The frozen Graph, in float if there is no `target`, and its images."""
    net = Net("float")
    graph = network(net)
    if target:
        placed = place_quantizers(graph, QuantSettings(target_name=target, **settings))
        graph = calibrate(placed, [net.sample], method="minmax")
    return freeze(graph), net.sample
