"""Put `quantize` nodes where a Target's runtime really rounds.

After adding a rule, run `pytest tests/quant --update-references`, and read the diff of the references.
"""

from __future__ import annotations

from dataclasses import replace

from pdseg_quant.config.targets import FULL_BITS, LEGACY
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.quant.kernels import integer_tensors
from pdseg_quant.quant.layers import float_reasons, layer_widths
from pdseg_quant.quant.learning import with_learned_ranges
from pdseg_quant.quant.narrowing import with_narrow_inputs
from pdseg_quant.quant.ranges import Range, choose_ranges
from pdseg_quant.quant.settings import QuantSettings


def place_quantizers(graph: Graph, settings: QuantSettings) -> Graph:
    """The quantized form of a float Graph. Its ranges are unset until it has seen a batch."""
    reasons = float_reasons(graph, settings)
    widths = {name: bits for name, bits in layer_widths(graph, settings).items() if name not in reasons}
    marks: dict[str, dict[str, object]] = {name: {"float_reason": why} for name, why in reasons.items()}
    marks |= {name: {"weight_bits": bits.weight} for name, bits in widths.items()}
    nodes = tuple(replace(node, attrs={**node.attrs, **marks.get(node.name, {})}) for node in graph.nodes)
    graph = replace(graph, nodes=nodes)
    if settings.target is LEGACY:
        ranges = {node.inputs[0]: Range(node.inputs[0]) for node in nodes if node.name in widths}
    else:
        ranges = choose_ranges(graph, integer_tensors(graph, settings), settings.target)
    graph = _with_quantizers(graph, settings, ranges)
    graph = with_narrow_inputs(graph, {name: bits.activation for name, bits in widths.items()})
    return with_learned_ranges(graph, settings)


def _with_quantizers(graph: Graph, settings: QuantSettings, ranges: dict[str, Range]) -> Graph:
    legacy = settings.target is LEGACY
    common = {"bits": FULL_BITS, "moving_rate": settings.moving_rate, "adapts_first": legacy}
    nodes: list[Node] = []
    renamed: dict[str, str] = {}
    weights = dict(graph.weights)

    def quantize(tensor: str) -> None:
        weights.update(ranges[tensor].weights())
        nodes.append(ranges[tensor].quantizer(tensor, common))
        renamed[tensor] = nodes[-1].name

    if INPUT in ranges:
        quantize(INPUT)
    for node in graph.nodes:
        reads_integers = not legacy or "weight_bits" in node.attrs
        nodes.append(node.reading(renamed) if reads_integers else node)
        # Dropout is the identity at inference, so its input's quantizer serves its readers too.
        if node.name in ranges and (legacy or node.op != "dropout"):
            quantize(node.name)
    outputs = graph.outputs if legacy else tuple(renamed.get(name, name) for name in graph.outputs)
    return replace(graph, nodes=tuple(nodes), outputs=outputs, weights=weights)
