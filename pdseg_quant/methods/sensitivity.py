"""How much the rounding in each layer changes the network's output."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.freeze import dequantized, freeze, with_real_weights
from pdseg_quant.graph.fusion import fused_chains
from pdseg_quant.graph.heads import without_final_softmax
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.methods.probe import WITHOUT_GRADIENT, Probe, size_of_batch
from pdseg_quant.paddle_api import Value, backward, paddle
from pdseg_quant.programs.forward import ForwardBuilder, weighted_product
from pdseg_quant.programs.network import Network
from pdseg_quant.programs.quantization.quantizers import round_onto
from pdseg_quant.programs.session import Session
from pdseg_quant.progress import track
from pdseg_quant.quant.layers import FULL_BITS

_PROBE, _ROUNDED = "probe", "rounded/"
_PIXELS_TRIED = 2**19


class _Rounding(NamedTuple):
    """What one layer rounds."""

    weight: np.ndarray  # already rounded
    before: Node  # the quantizer of its input
    after: Node | None  # that of its result; below 8 bits it belongs to the layer that asked for it


def layer_sensitivity(trained: Graph, batches: Iterable[np.ndarray], device: str = "cpu") -> dict[str, float]:
    """Worst first: the output's relative squared error if that layer alone were quantized.

    A layer rounds its input, its weights and its result, so a tensor that rounds badly counts against both
    the layer that writes it and those that read it.
    """
    trained = without_final_softmax(trained)
    frozen, exact = freeze(trained), freeze(dequantized(trained))
    nodes, readers, chains = frozen.by_name(), frozen.readers(), fused_chains(frozen)
    real, roundings = with_real_weights(frozen), {}
    for name, layer in nodes.items():
        if "weight_bits" in layer.attrs:
            following = readers[chains[name][-1].name]
            after = (node for node in following if node.op == "quantize" and node.attrs["bits"] == FULL_BITS)
            roundings[name] = _Rounding(
                real.param(layer, "weight"), nodes[layer.inputs[0]], next(after, None)
            )
    exact = replace(exact, weights=exact.weights | {key: frozen.weights[key] for key in frozen.range_keys})
    measure = _by_trials if any(node.op in WITHOUT_GRADIENT for node in exact.nodes) else _by_gradient
    *energies, total = measure(exact, roundings, batches, device)
    errors = {name: float(energy / (total or 1)) for name, energy in zip(roundings, energies, strict=True)}
    return dict(sorted(errors.items(), key=lambda item: -item[1]))


def _by_gradient(
    exact: Graph, roundings: dict[str, _Rounding], batches: Iterable[np.ndarray], device: str
) -> np.ndarray:
    """The sum of squares that each layer's error adds to the output, and last that of the output itself.

    To first order one backward pass serves all layers: the gradient of a random projection of the output
    says what becomes of an error made anywhere.
    """
    session, network, rng = Session(device), None, np.random.default_rng(0)
    session.write(exact.weights | {_ROUNDED + name: each.weight for name, each in roundings.items()})
    totals = np.zeros(len(roundings) + 1)
    for images in batches:
        size = size_of_batch(images)
        if network is None:
            weights = [node.params["weight"] for node in exact.nodes if node.name in roundings]
            network = ForwardBuilder(exact, size, session, trainable=weights).build()
            effects = _effects(network, roundings)
        shape = infer_shapes(exact, size, len(images))[exact.outputs[0]]
        feed = {INPUT: images, _PROBE: rng.choice(np.array([-1, 1], np.float32), shape)}
        # In float64: the squares of an untrained network's values can overflow.
        totals += [np.square(each, dtype=float).sum() for each in session.run(network.program, feed, effects)]
    session.close()
    return totals


def _effects(network: Network, roundings: dict[str, _Rounding]) -> list[Value]:
    """What each layer's error adds to the projection, by image and channel; and last the output."""
    output, graph, values = network.outputs[0], network.graph, network.values
    nodes = graph.by_name()

    def rounded(x: Value, quantizer: Node) -> Value:
        return x if quantizer.is_wide_quantizer else round_onto(x, graph.grid(quantizer))

    with paddle_api.building(network.program):
        probe = paddle.static.data(_PROBE, output.shape)
        ends = [each.after.inputs[0] for each in roundings.values() if each.after]
        names = list(dict.fromkeys([*roundings, *ends]))
        found = backward.gradients((output * probe).sum(), [values[name] for name in names])
        gradients, effects = dict(zip(names, found, strict=True)), []
        for name, (weight, before, after) in roundings.items():
            layer, weight = nodes[name], paddle_api.variable(_ROUNDED + name, weight.shape)
            product = weighted_product(layer, rounded(values[layer.inputs[0]], before), weight)
            effect = gradients[name] * (product - network.layer_ops[name].result(0))
            if after:
                end = after.inputs[0]
                effect += gradients[end] * (rounded(values[end], after) - values[end])
            # Errors of weights add up over a channel's pixels. Squaring by channel keeps the estimate steady.
            positions = list(range(1, effect.ndim - 1)) if layer.op == "linear" else [2, 3]
            effects.append(effect.sum(positions) if positions else effect)
    return [*effects, output]


def _by_trials(
    exact: Graph, roundings: dict[str, _Rounding], batches: Iterable[np.ndarray], device: str
) -> np.ndarray:
    """The same sums where there is no gradient. That takes a pass for each layer, so few images serve."""
    images = next(iter(batches))
    feed = {INPUT: images[: max(1, _PIXELS_TRIED // images[0, 0].size)]}
    graph = _with_switches(exact, roundings)
    probe, nodes, output = (
        Probe(graph, size_of_batch(images), device, quantized=True),
        graph.by_name(),
        graph.outputs[0],
    )
    wanted, energies = probe(feed, [output])[output].astype(float), []
    for name, rounding in track(
        roundings.items(), "Trying each layer's rounding", unit="layers", announce=False
    ):
        changed = {_ROUNDED + name: np.ones(1, np.float32), nodes[name].params["weight"]: rounding.weight}
        probe.session.write(changed)
        energies.append(np.square(probe(feed, [output])[output] - wanted).sum())
        probe.session.write({key: graph.weights[key] for key in changed})
    probe.session.close()
    return np.array([*energies, np.square(wanted).sum()])


def _with_switches(exact: Graph, roundings: dict[str, _Rounding]) -> Graph:
    """Each layer gets quantizers of its own, which act only while its switch, a weight, is 1 and not 0."""
    ends = {each.after.inputs[0]: (name, each.after) for name, each in roundings.items() if each.after}
    nodes = [Node(_ROUNDED + name, "constant", (), params={"value": _ROUNDED + name}) for name in roundings]
    switches = {node.name: np.zeros(1, np.float32) for node in nodes}
    renamed: dict[str, str] = {}

    def switched(x: str, layer: str, quantizer: Node) -> str:
        rounded, off, new, old, result = (f"{_ROUNDED}{len(nodes) + index}/" for index in range(5))
        nodes.append(replace(quantizer, name=rounded, inputs=(x,)))
        nodes.append(Node(off, "scale", (_ROUNDED + layer,), {"scale": -1.0, "bias": 1.0}))
        nodes.extend([Node(new, "mul", (rounded, _ROUNDED + layer)), Node(old, "mul", (x, off))])
        nodes.append(Node(result, "add", (old, new)))
        return result

    for node in exact.nodes:
        node = node.reading(renamed)
        if node.name in roundings:
            node = replace(node, inputs=(switched(node.inputs[0], node.name, roundings[node.name].before),))
        nodes.append(node)
        if node.name in ends:
            renamed[node.name] = switched(node.name, *ends[node.name])
    outputs = tuple(renamed.get(name, name) for name in exact.outputs)
    return replace(exact, nodes=tuple(nodes), outputs=outputs, weights=exact.weights | switches)
