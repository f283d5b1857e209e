"""Fit each quantized layer in turn, from the quantized network's input to the float network's result."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from pdseg_quant.graph.core import INPUT, Graph, Node, Weights, weight_limit
from pdseg_quant.graph.freeze import with_float_layers
from pdseg_quant.graph.fusion import folded_affine, fused_chains
from pdseg_quant.graph.operators import RELU_CAPS
from pdseg_quant.graph.shapes import Shape, infer_shapes, part
from pdseg_quant.methods.patches import Patches, as_matrices, from_matrices
from pdseg_quant.methods.probe import Probe, size_of_batch
from pdseg_quant.methods.rounding import fit_layer
from pdseg_quant.methods.spool import Spool
from pdseg_quant.methods.statistics import require_finite
from pdseg_quant.progress import track

# The positions at which a layer is sampled: so many for each input, within these bounds and this memory.
_SAMPLES_PER_INPUT, _FEWEST_SAMPLES, _MOST_SAMPLES, _MOST_VALUES = 64, 2**13, 2**15, 2**25
_CORRECTION = ".bias_correction"  # after a layer's name, the key of a bias that it did not have
_IF_FLAT = 0.05  # the importance of a result that its ReLU cuts off
_LARGEST_FACTOR = 1.25  # a layer that needs more to match its deviation is mostly noise
_CONSTANT = 1e-4  # of a channel's mean: a smaller deviation is only float32's


def fit_layers(graph: Graph, images: Spool, device: str = "cpu", *, trained_rounding: bool = False) -> Graph:
    """A calibrated Graph with weights that round well, and give each layer its float mean and deviation.

    Norms stay unfolded, so training can go on from the result. A layer that shares a param with another
    node, or does not depend on the image, is left to round to nearest.

    With `trained_rounding`, the network to match rounds its activations too. One that has been trained with
    few bits can score far lower without them.
    """
    uses = Counter(key for node in graph.nodes for key in node.params.values())
    varying = _depending_on_image(graph)
    names = {
        node.name
        for node in graph.nodes
        if "weight_bits" in node.attrs
        and node.name in varying
        and all(uses[key] == 1 for key in node.params.values())
    }
    graph, biases = _with_biases(graph, names, uses)
    shapes, rng = infer_shapes(graph, size_of_batch(images[0])), np.random.default_rng(0)
    weights, chains = dict(graph.weights), fused_chains(graph)
    with closing(_Frontier(graph, varying, images, device, trained_rounding)) as frontier:
        for layer in track([node for node in graph.nodes if node.name in names], "Fitting", unit="layers"):
            frontier.advance(layer, weights)
            weight, pairs = graph.param(layer, "weight"), frontier.pairs(layer.inputs[0])
            inputs, drift = _samples(layer, weight, pairs, len(images), shapes, rng)
            fitted, shift = _fitted(graph, chains[layer.name], inputs, drift)
            del inputs, drift  # before the next layer's are made
            key, sign = biases[layer.name]
            weights |= fitted | {key: (weights[key] + sign * shift).astype(np.float32)}
    return replace(graph, weights=weights)


def with_biases_added_by(earlier: Graph, graph: Graph) -> Graph:
    """`graph` with the biases that a fit gave to layers of `earlier`. A network built anew lacks them."""
    layers = (node for node in graph.nodes if "weight_bits" in node.attrs and "bias" not in node.params)
    keys = {node.name: key for node in layers if (key := node.name + _CORRECTION) in earlier.weights}
    return _with_zero_biases(graph, keys).taking({key: earlier.weights[key] for key in keys.values()})


class _Frontier:
    """For all images, in float and quantized: the tensors computed so far that later nodes will read.

    So the whole fit costs one pass of each network.
    """

    def __init__(self, exact: Graph, varying: set[str], images: Spool, device: str, rounds: bool) -> None:
        """Only `varying` tensors are held. The others are constant, and each part computes those it needs."""
        self._exact, self._varying, self._images, self._device = exact, varying, images, device
        self._size, self._exact_rounds = size_of_batch(images[0]), rounds
        self._held = {INPUT: (images, images)}
        # Cut once for all tensors: a cut works out every shape of the Graph.
        self._as_inputs = part(exact, varying, varying - {INPUT}).by_name()

    def advance(self, layer: Node, fitted: Weights) -> None:
        """Compute what comes before `layer`. The quantized network has the weights `fitted`."""
        nodes = self._exact.nodes
        done = [node.name for node in nodes].index(layer.name)
        needed = {name for node in nodes[done:] for name in node.inputs} & self._varying
        needed -= {node.name for node in nodes[done:]}
        if new := sorted(needed - self._held.keys()):
            cut = tuple(self._as_inputs[node.name] if node.name in self._held else node for node in nodes)
            piece = replace(self._exact, nodes=cut).computing(new)
            self._held |= {name: (Spool(), Spool()) for name in new}
            self._run(with_float_layers(piece), 0)
            self._run(replace(piece, weights={key: fitted[key] for key in piece.weights}), 1)
        self._release(self._held.keys() - needed)

    def pairs(self, name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each batch of a tensor, in float and quantized."""
        return zip(*self._held[name], strict=True)

    def close(self) -> None:
        self._release(set(self._held))

    def _run(self, piece: Graph, side: int) -> None:
        probe = Probe(piece, self._size, self._device, quantized=bool(side) or self._exact_rounds)
        fed = {name for node in piece.nodes for name in node.inputs} & (
            self._held.keys() - set(piece.outputs)
        )
        for index in range(len(self._images)):
            feed = {name: self._held[name][side][index] for name in fed - {INPUT}}
            tensors = probe(feed | ({INPUT: self._images[index]} if probe.takes_image else {}), piece.outputs)
            for name in piece.outputs:
                self._held[name][side].append(tensors[name])
        probe.session.close()

    def _release(self, names: set[str]) -> None:
        for name in names:
            for spool in self._held.pop(name):
                if spool is not self._images:
                    spool.close()


def _samples(
    layer: Node,
    weight: np.ndarray,
    pairs: Iterator[tuple[np.ndarray, np.ndarray]],
    batches: int,
    shapes: dict[str, Shape],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Patches of the quantized input, and what the float weights' result on them lacks of the float one."""
    matrices = as_matrices(layer, weight)
    require_finite(layer.name, matrices)
    groups, outputs, width = matrices.shape
    wanted = min(max(_SAMPLES_PER_INPUT * width, _FEWEST_SAMPLES), _MOST_SAMPLES)
    each = math.ceil(min(wanted, _MOST_VALUES / groups / (width + outputs)) / batches)
    inputs, drift = (np.empty((groups, rows, each * batches), np.float32) for rows in (width, outputs))
    count = 0
    for exact, rounded in pairs:
        require_finite(layer.inputs[0], exact)
        patches = Patches(layer, weight.shape[2:], exact.shape, shapes[layer.name], each, rng)
        read = patches.of(rounded)
        place = slice(count, count := count + read.shape[2])
        inputs[..., place], drift[..., place] = read, matrices @ patches.of(exact - rounded)
    return inputs[..., :count], drift[..., :count]


def _fitted(
    graph: Graph, chain: list[Node], inputs: np.ndarray, drift: np.ndarray
) -> tuple[Weights, np.ndarray]:
    """The new params of the chain's layer, and what each channel then lacks of its float mean."""
    layer, weight = chain[0], graph.param(chain[0], "weight")
    matrices, limit = as_matrices(layer, weight), float(weight_limit(layer))
    wanted = matrices @ inputs + drift
    importance = _importance(graph, chain, wanted, drift)
    # The outputs of a group share one Hessian, and so one weight for each sample.
    shared = importance.mean(axis=1, keepdims=True)
    mean, roots = _mean(inputs, shared), np.sqrt(shared)
    for values, centre in ((inputs, mean), (drift, _mean(drift, shared))):
        values -= centre
        values *= roots
    fit = fit_layer(matrices, inputs, drift, limit)
    rounded = fit.integers * fit.scales
    found = rounded @ inputs
    found /= roots
    found += rounded @ mean
    factor, shift = _matching(found, wanted, importance)
    weights = {layer.params["weight"]: from_matrices(layer, factor * fit.weight, weight)}
    if "stretch" in layer.params:
        peaks = (limit * factor * fit.scales).ravel().astype(np.float32)
        weights |= {layer.params["range"]: peaks, layer.params["stretch"]: np.ones_like(peaks)}
    return weights, shift.ravel()


def _importance(graph: Graph, chain: list[Node], wanted: np.ndarray, drift: np.ndarray) -> np.ndarray:
    """How much each sample counts for each output: little, where the ReLU behind the layer is flat."""
    if (cap := RELU_CAPS.get(chain[-1].op)) is None:
        return np.ones((1, 1, wanted.shape[2]), np.float32)
    gain, bias = (each.reshape(len(wanted), -1, 1).astype(np.float32) for each in folded_affine(graph, chain))
    # Midway between the two networks: to select by either one would bias the fit.
    result = (wanted - drift / 2) * gain + bias
    return np.where((result > 0) & (result < cap), np.float32(1), np.float32(_IF_FLAT))


def _matching(found: np.ndarray, wanted: np.ndarray, importance: np.ndarray) -> tuple[float, np.ndarray]:
    """The factor that gives `found` the wanted deviation, and each channel's shift. It overwrites both.

    Least squares shrinks a noisy result towards its mean. That adds up from layer to layer, and unlike the
    noise it does not average out in a pool. The factor is the channels' median, since each one's is noisy.
    """
    own_mean, mean = _mean(found, importance), _mean(wanted, importance)
    own_variance, variance = (
        _mean(np.square(np.subtract(values, centre, out=values), out=values), importance)
        for values, centre in ((found, own_mean), (wanted, mean))
    )
    varies = (own_variance > (_CONSTANT * own_mean) ** 2) & np.isfinite(own_variance + variance)
    ratios = np.divide(variance, own_variance, out=np.ones_like(variance), where=varies)
    factor = float(np.median(np.sqrt(ratios)).clip(1 / _LARGEST_FACTOR, _LARGEST_FACTOR))
    return factor, mean - factor * own_mean


def _mean(values: np.ndarray, importance: np.ndarray) -> np.ndarray:
    mean: np.ndarray = np.vecdot(values, importance)[..., None] / importance.sum(axis=2, keepdims=True)
    return mean


def _depending_on_image(graph: Graph) -> set[str]:
    names = {INPUT}
    for node in graph.nodes:
        if names.intersection(node.inputs):
            names.add(node.name)
    return names


def _with_biases(
    graph: Graph, layers: set[str], uses: Counter[str]
) -> tuple[Graph, dict[str, tuple[str, int]]]:
    """For bias correction (Nagel et al., 2019): the weight that shifts each layer's result, and its sign.

    That is its bias, or the mean of the norm after it. A layer with neither gets a bias.
    """
    chains, biases, missing = fused_chains(graph), {}, {}
    for node in (node for node in graph.nodes if node.name in layers):
        after = chains[node.name][:2][-1]
        if "bias" in node.params:
            biases[node.name] = node.params["bias"], 1
        elif after.op == "batch_norm" and uses[after.params["mean"]] == 1:
            biases[node.name] = after.params["mean"], -1
        else:
            missing[node.name] = node.name + _CORRECTION
            biases[node.name] = missing[node.name], 1
    return _with_zero_biases(graph, missing), biases


def _with_zero_biases(graph: Graph, keys: dict[str, str]) -> Graph:
    """`keys` has, by the name of each layer that is to get a bias, that bias's key."""
    nodes, weights = graph.by_name(), dict(graph.weights)
    for name, key in keys.items():
        weights[key] = np.zeros_like(graph.peak(nodes[name]))
        nodes[name] = replace(nodes[name], params={"bias": key, **nodes[name].params})
    return replace(graph, nodes=tuple(nodes.values()), weights=weights)
