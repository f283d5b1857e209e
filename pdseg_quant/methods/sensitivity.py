"""How much the rounding in each layer changes the network's output."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.freeze import dequantized, freeze, with_real_weights
from pdseg_quant.graph.heads import without_final_softmax
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.paddle_api import Value, paddle
from pdseg_quant.programs.forward import ForwardBuilder, weighted_product
from pdseg_quant.programs.session import Session
from pdseg_quant.quant.network import Network
from pdseg_quant.quant.quantizers import quantize_activation

_PROBE, _ROUNDED = "probe", "rounded/"


def layer_sensitivity(trained: Graph, batches: Iterable[np.ndarray], device: str = "cpu") -> dict[str, float]:
    """Worst first: the output's relative squared error if that layer alone rounded its input and weights.

    Trying each layer would take a pass for each. To first order one backward pass serves them all: the
    gradient of a random projection of the output says what becomes of an error made at any layer.
    """
    trained = without_final_softmax(trained)
    frozen, exact = freeze(trained), freeze(dequantized(trained))
    layers = [node for node in frozen.nodes if "weight_bits" in node.attrs]
    session, network, rng = Session(device), None, np.random.default_rng(0)
    rounded = with_real_weights(frozen).weights
    session.write(exact.weights | {_ROUNDED + key: array for key, array in rounded.items()})
    totals = np.zeros(len(layers) + 1)
    for images in batches:
        if network is None:
            size = images.shape[3], images.shape[2]
            shape = infer_shapes(exact, size)[exact.outputs[0]][1:]
            weights = [exact.by_name()[layer.name].params["weight"] for layer in layers]
            network = ForwardBuilder(exact, size, session, trainable=weights).build()
            energies = _energies(network, frozen, layers)
        probe = rng.choice(np.array([-1, 1], np.float32), (len(images), *shape))
        totals += session.run(network.program, {INPUT: images, _PROBE: probe}, [energies])[0]
    errors = totals[:-1] / (totals[-1] or 1)
    return {layers[index].name: float(errors[index]) for index in np.argsort(-errors, kind="stable")}


def _energies(network: Network, frozen: Graph, layers: list[Node]) -> Value:
    """The sum of squares that each layer's error adds to the output, and last that of the output itself."""
    output = network.outputs[0]
    with paddle_api.building(network.program):
        probe = paddle.static.data(_PROBE, [-1, *output.shape[1:]])
        gradients = paddle_api.gradients(
            (output * probe).sum(), [network.values[each.name] for each in layers]
        )
        energies = []
        for layer, gradient in zip(layers, gradients, strict=True):
            effect = gradient * _rounding_error(network, frozen, layer)
            # Errors of weights add up over a channel's pixels. Squaring by channel keeps the estimate steady.
            by_channel = effect if layer.op == "linear" else effect.sum([2, 3])
            energies.append((by_channel * by_channel).sum())
        return paddle.stack([*energies, (output * output).sum()])


def _rounding_error(network: Network, frozen: Graph, layer: Node) -> Value:
    weight = paddle_api.variable(_ROUNDED + layer.params["weight"], frozen.param(layer, "weight").shape)
    x = network.values[network.graph.by_name()[layer.name].inputs[0]]
    quantizer = frozen.by_name()[layer.inputs[0]]
    peak = paddle.full([1], frozen.peak(quantizer).item())
    rounded = weighted_product(layer, quantize_activation(x, peak, quantizer), weight)
    return rounded - network.layer_ops[layer.name].result(0)
