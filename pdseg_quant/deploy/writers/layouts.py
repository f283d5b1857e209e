"""Passes on a frozen Graph that compute the same integers in shapes that suit a runtime's kernels.

Integer kernels keep an image's channels last. So a reshape between two transposes, to that layout and back,
only renames its memory, and runtimes drop the transposes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pdseg_quant.deploy.writers.pointwise import POINTWISE
from pdseg_quant.graph.core import Graph, Node, Weights
from pdseg_quant.graph.layout import CHANNELS_FIRST, CHANNELS_LAST
from pdseg_quant.graph.shapes import symbolic_shapes

_SWAPPED = (0, 2, 1)
_BLOCK = 16  # channels

# From a conv and its weight's shape: how many pixels of a row become one, in its input and in its result.
Folds = Callable[[Node, tuple[int, ...]], tuple[int, int] | None]


def with_tokens_as_pixels(graph: Graph) -> Graph:
    """Go between tokens [N, H * W, C] and images by way of [N, H, W, C], not [N, C, H * W]."""
    shapes, readers = symbolic_shapes(graph), graph.readers()

    def after(node: Node) -> Node | None:
        """The only reader, past a quantizer."""
        if len(readers[node.name]) != 1 or node.name in graph.outputs:
            return None
        (reader,) = readers[node.name]
        return after(reader) if reader.op == "quantize" else reader

    changed: dict[str, Node] = {}
    for first in graph.nodes:
        if first.name in changed or not first.inputs or not (second := after(first)):
            continue
        before, middle, end = (shapes[name] for name in (first.inputs[0], first.name, second.name))
        to_image = first.attrs.get("perm") == _SWAPPED and second.op == "reshape" and len(end) == 4
        to_tokens = first.op == "reshape" and second.attrs.get("perm") == _SWAPPED and len(before) == 4
        steps: list[tuple[str, dict[str, Any]]] = []
        if to_image and end[:2] == middle[:2]:
            steps = [("reshape", {"shape": (0, *end[2:], end[1])}), ("transpose", {"perm": CHANNELS_FIRST})]
        elif to_tokens and before[:2] == middle[:2]:
            steps = [("transpose", {"perm": CHANNELS_LAST}), ("reshape", {"shape": (0, -1, before[1])})]
        for node, (op, attrs) in zip((first, second), steps, strict=False):
            changed[node.name] = replace(node, op=op, attrs=attrs)
    return replace(graph, nodes=tuple(changed.get(node.name, node) for node in graph.nodes))


def without_idle_resizes(graph: Graph) -> Graph:
    """A resize to the size that its input has anyway, as in many decoders, becomes a transpose of no axis."""
    shapes = symbolic_shapes(graph)
    nodes = (
        replace(node, op="transpose", attrs={"perm": (0, 1, 2, 3)})
        if node.op == "resize" and "size" in node.attrs and shapes[node.name] == shapes[node.inputs[0]]
        else node
        for node in graph.nodes
    )
    return replace(graph, nodes=tuple(nodes))


def with_folded_rows(graph: Graph, folds: Folds) -> Graph:
    """Let narrow convolutions read and write several pixels of a row as the channels of one.

    A kernel pays for each pixel and tap, however few the channels. Folded, it multiplies some zeros, but on
    far fewer pixels.
    """
    rewrite = _Rewrite(graph)
    for node in graph.nodes:
        chain = rewrite.integer_chain(node) if node.op == "conv" and node.attrs["groups"] == 1 else None
        if chain and (fold := folds(node, graph.param(node, "weight").shape)):
            rewrite.fold(chain, *fold)
    return rewrite.result()


def with_upsampling_as_convs(graph: Graph) -> Graph:
    """A transposed conv whose windows do not overlap is a 1x1 conv, with filters for each pixel of one."""
    rewrite = _Rewrite(graph)
    for node in graph.nodes:
        if node.op == "conv_transpose" and (chain := rewrite.integer_chain(node)):
            attrs = node.attrs
            tiles = graph.param(node, "weight").shape[2:] == attrs["strides"] and attrs["dilations"] == (1, 1)
            if tiles and not any((*attrs["pads"], *attrs["output_padding"])):
                rewrite.spread(chain)
    return rewrite.result()


def with_strides_as_pools(graph: Graph) -> Graph:
    """A max-pool of one pixel takes the stride of some integer 1x1 convs.

    If their channels fill no whole block, oneDNN's threads overwrite each other's inputs in a batch. And
    OpenVINO 2026.5 runs one in float if nothing else reads its input.
    """
    rewrite, readers = _Rewrite(graph), graph.readers()
    for source in (node for node in graph.nodes if node.op == "quantize"):
        for conv in readers[source.name]:
            if conv.op != "conv" or "weight_scale" not in conv.params or any(conv.attrs["pads"]):
                continue
            _, channels, *kernel = graph.param(conv, "weight").shape
            at_risk = channels % _BLOCK or len(readers[source.name]) == 1
            if at_risk and kernel == [1, 1] and max(conv.attrs["strides"]) > 1:
                rewrite.subsample(conv)
    return rewrite.result()


def with_zero_taps(graph: Graph) -> Graph:
    """Widen the kernels that are smaller than their stride, where OpenVINO 2026.5 gets those wrong.

    It takes a 1x1 conv's stride before its padding, and gives wrong values in a transposed conv's gaps.
    """
    nodes, weights = [], dict(graph.weights)
    for node in graph.nodes:
        if node.op in ("conv", "conv_transpose", "grouped_conv_transpose"):
            weight, pads = graph.param(node, "weight"), node.attrs["pads"]
            missing = np.maximum(np.subtract(node.attrs["strides"], weight.shape[2:]), 0)
            if missing.any() and (node.op != "conv" or (weight.shape[2:] == (1, 1) and any(pads))):
                key, ends = f"{node.name}:weight", pads[2:] + missing * node.attrs["dilations"]
                weights[key] = np.pad(weight, [(0, 0), (0, 0), (0, missing[0]), (0, missing[1])])
                attrs = {**node.attrs, "pads": (*pads[:2], *ends.tolist())}
                node = replace(node, attrs=attrs, params={**node.params, "weight": key})
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes), weights=weights)


def with_linear_layers_as_convs(graph: Graph) -> Graph:
    """An integer layer on tokens is a 1x1 conv on one long row of pixels."""
    rewrite, shapes, nodes = _Rewrite(graph), symbolic_shapes(graph), graph.by_name()
    for node in graph.nodes:
        on_tokens = node.op == "linear" and "weight_scale" in node.params and len(shapes[node.name]) > 2
        if on_tokens and nodes[node.inputs[0]].op == "quantize":
            rewrite.convolve(rewrite.integer_chain(node) or [node])
    return rewrite.result()


class _Rewrite:
    """Replaces chains of a layer, perhaps a ReLU, and a quantizer. The result keeps the quantizer's name."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._weights = graph, dict(graph.weights)
        self._shapes, self._readers, self._nodes = symbolic_shapes(graph), graph.readers(), graph.by_name()
        self._replaced: dict[str, list[Node]] = {}
        self._new: list[Node] = []  # in place of the chain at hand
        self._prefix = ""

    def result(self) -> Graph:
        nodes = tuple(new for node in self._graph.nodes for new in self._replaced.get(node.name, [node]))
        return replace(self._graph, nodes=nodes, weights=self._weights)

    def integer_chain(self, layer: Node) -> list[Node] | None:
        chain = [layer]
        while len(self._readers[chain[-1].name]) == 1 and chain[-1].name not in self._graph.outputs:
            chain += self._readers[chain[-1].name]
            if chain[-1].op not in ("relu", "relu6"):
                break
        return chain if "weight_scale" in layer.params and chain[-1].op == "quantize" else None

    def fold(self, chain: list[Node], read: int, written: int) -> None:
        layer, source = chain[0], self._nodes[chain[0].inputs[0]]
        (_, channels, _, width), (_, filters, _, new_width) = (self._shapes[n.name] for n in (source, layer))
        (top, left, bottom, right), own = layer.attrs["pads"], self._graph.param(layer, "weight")
        weight, attrs = _folded(layer, own, read, written)
        # With its left padding in the tensor, a window starts with a column, and may cover one fewer.
        aligned = _folded(
            replace(layer, attrs={**layer.attrs, "pads": (top, 0, bottom, right)}), own, read, written
        )
        if shift := left * (aligned[0].size < weight.size):
            (weight, attrs), width = aligned, width + shift
        self._begin(chain)
        if read > 1:
            if (missing := -width % read) or shift:
                ends = {"before": (0, 0, 0, shift), "after": (0, 0, 0, missing)}
                source = self._move(source, "pad", mode="zeros", **ends)
            source = self._with_channels(source, read * channels)
        x = self._layer(chain, source, weight, attrs)
        if written > 1:
            x = self._with_channels(x, filters)
        (_, before, _, after), stride = attrs["pads"], attrs["strides"][1]
        columns = ((width + read - 1) // read + before + after - weight.shape[3]) // stride + 1
        if columns * written != new_width:
            self._move(x, "slice", axis=3, start=0, stop=new_width, step=1)
        self._end(chain)

    def spread(self, chain: list[Node]) -> None:
        layer = chain[0]
        channels, filters, tall, wide = self._graph.param(layer, "weight").shape
        weight = self._graph.param(layer, "weight").transpose(2, 3, 1, 0).reshape(-1, channels, 1, 1)
        self._begin(chain)
        x = self._layer(chain, self._nodes[layer.inputs[0]], weight, POINTWISE)
        x = self._move(x, "transpose", perm=CHANNELS_LAST)
        x = self._move(x, "reshape", shape=(0, 0, -1, tall, wide * filters))
        x = self._move(x, "transpose", perm=(0, 1, 3, 2, 4))
        x = self._move(x, "reshape", shape=(0, self._shapes[layer.name][2], -1, filters))
        self._move(x, "transpose", perm=CHANNELS_FIRST)
        self._end(chain)

    def convolve(self, chain: list[Node]) -> None:
        """This chain may also be a layer alone, which writes floats."""
        layer = chain[0]
        weight = self._graph.param(layer, "weight")
        self._begin(chain)
        x = self._move(self._nodes[layer.inputs[0]], "reshape", shape=(1, 1, -1, len(weight)))
        x = self._move(x, "transpose", perm=CHANNELS_FIRST)
        x = self._layer(chain, x, weight.T[:, :, None, None], POINTWISE)
        self._move(self._move(x, "transpose", perm=CHANNELS_LAST), "reshape", shape=self._shapes[layer.name])
        self._end(chain)

    def subsample(self, conv: Node) -> None:
        window = {"kernel": (1, 1), "strides": conv.attrs["strides"], "pads": (0,) * 4, "ceil_mode": False}
        self._begin([conv])
        x = self._move(self._nodes[conv.inputs[0]], "max_pool", **window)
        self._new.append(replace(conv, inputs=(x.name,), attrs={**conv.attrs, "strides": (1, 1)}))

    def _begin(self, chain: list[Node]) -> None:
        self._replaced |= {node.name: [] for node in chain}
        self._new, self._prefix = self._replaced[chain[0].name], chain[0].name

    def _end(self, chain: list[Node]) -> None:
        self._new[-1] = replace(self._new[-1], name=chain[-1].name)

    def _layer(self, chain: list[Node], source: Node, weight: np.ndarray, attrs: dict[str, Any]) -> Node:
        """The chain as a conv whose filters are the layer's, several times over."""
        layer, *others = chain
        times = len(weight) // len(self._graph.param(layer, "weight_scale"))
        arrays: Weights = {"weight": weight} | {
            role: np.tile(self._graph.param(layer, role), times) for role in layer.params.keys() - {"weight"}
        }
        self._weights |= {layer.params[role]: array for role, array in arrays.items()}
        attrs = attrs | {"weight_bits": layer.attrs["weight_bits"]}
        self._new += [replace(layer, op="conv", inputs=(source.name,), attrs=attrs), *others]
        self._new[-1] = replace(self._new[-1], name=f"{layer.name}:result")
        return self._new[-1]

    def _with_channels(self, x: Node, channels: int) -> Node:
        x = self._move(self._move(x, "transpose", perm=CHANNELS_LAST), "reshape", shape=(0, 0, -1, channels))
        return self._move(x, "transpose", perm=CHANNELS_FIRST)

    def _move(self, x: Node, op: str, **attrs: Any) -> Node:
        name = f"{self._prefix}:{op}{len(self._new)}"
        self._new.append(Node(name, op, (x.name,), attrs))
        if x.op == "quantize":
            self._new.append(
                replace(x, name=f"{name}.q", inputs=(name,), attrs={**x.attrs, "inherited": True})
            )
        return self._new[-1]


def _folded(conv: Node, weight: np.ndarray, read: int, written: int) -> tuple[np.ndarray, dict[str, Any]]:
    """The weight and attrs for columns of `read` pixels in and `written` pixels out."""
    (down, across), (top, left, bottom, right) = conv.attrs["strides"], conv.attrs["pads"]
    (tall, wide), (filters, channels, rows, taps) = conv.attrs["dilations"], weight.shape
    before, stride = -(-left // read), written * across // read
    # For each pixel of a result's column and each tap, the pixel that it reads, counted from the padding.
    places = before * read - left + across * np.arange(written)[:, None] + wide * np.arange(taps)
    columns = int(places.max()) // read + 1
    folded = np.zeros((written, filters, read, channels, rows, columns), weight.dtype)
    for (pixel, tap), place in np.ndenumerate(places):
        folded[pixel, :, place % read, :, :, place // read] = weight[..., tap]

    def padding_needed(width: int) -> int:
        results = (width + left + right - wide * (taps - 1) - 1) // across + 1
        return (-(-results // written) - 1) * stride + columns - before + -width // read

    after = max(0, *map(padding_needed, range(wide * taps, wide * taps + written * across)))
    attrs = {"strides": (down, stride), "pads": (top, before, bottom, after), "dilations": (tall, 1)}
    return folded.reshape(written * filters, read * channels, rows, columns), attrs | {"groups": 1}
