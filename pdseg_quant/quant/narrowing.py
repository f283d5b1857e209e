"""Give the layers that ask for it an input of fewer than 8 bits, and leave all else at 8."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from pdseg_quant.config.targets import FULL_BITS
from pdseg_quant.graph.core import Graph, Node
from pdseg_quant.quant.ranges import range_keys


def with_narrow_inputs(graph: Graph, input_bits: Mapping[str, int]) -> Graph:
    """`graph` has 8-bit quantizers, and `input_bits` says what each quantized layer is to read.

    A quantizer that serves nothing but such layers narrows. Any other, as at the start of a residual block,
    stays for its other readers, and the layers get a second one behind it.
    """
    readers, wanted = graph.readers(), _wanted_bits(graph, input_bits)
    sharers = Counter(node.params["range"] for node in graph.nodes if node.op == "quantize")
    nodes, weights = [], dict(graph.weights)
    narrow: dict[int, dict[str, str]] = {bits: {} for bits in wanted.values()}
    for node in graph.nodes:
        node = node.reading(narrow[wanted[node.name]])
        nodes.append(node)
        if node.op != "quantize":
            continue
        widths = {wanted[reader.name] for reader in readers[node.name]}
        if len(widths) == 1 and sharers[node.params["range"]] == 1 and node.name not in graph.outputs:
            nodes[-1] = replace(node, attrs={**node.attrs, "bits": widths.pop()})
            continue
        for bits in sorted(widths - {FULL_BITS}):
            name = narrow[bits][node.name] = f"{node.name}{bits}"
            params = range_keys(name, asymmetric="zero_point" in node.params)
            weights |= {key: graph.param(node, role).copy() for role, key in params.items()}
            attrs = {**node.attrs, "bits": bits, "inherited": False}
            nodes.append(Node(name, "quantize", (node.name,), attrs, params))
    return replace(graph, nodes=tuple(nodes), weights=weights)


def _wanted_bits(graph: Graph, input_bits: Mapping[str, int]) -> dict[str, int]:
    """For each node, the bits of what it reads. Dropout, gone at inference, asks on behalf of its readers."""
    readers = graph.readers()
    wanted: dict[str, int] = {}
    for node in reversed(graph.nodes):
        wanted[node.name] = input_bits.get(node.name, FULL_BITS)
        if node.op == "dropout" and node.name not in graph.outputs:
            wanted[node.name] = max((wanted[each.name] for each in readers[node.name]), default=FULL_BITS)
    return wanted
