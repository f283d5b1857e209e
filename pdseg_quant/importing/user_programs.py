"""`quant_aware` and `convert`, with PaddleSlim's signatures, for Programs that users build themselves."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pdseg_quant import paddle_api
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, WEIGHTED_OPS, Graph
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.importing.paddle.program_reading import ProgramReading
from pdseg_quant.paddle_api import Program, Scope, Value, paddle
from pdseg_quant.programs.quantization.rewrite import insert_quantizers, update_ranges
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings

# After the last layer, these begin a loss or a metric.
_NOT_THE_NETWORK = {"opaque", "argmax", "log_softmax", "log", "exp", "abs", "power"}
_NOT_THE_NETWORK |= {"reduce_mean", "reduce_sum", "reduce_max"}


def quant_aware(
    program: Program,
    place: Any = None,
    config: Mapping[str, Any] | None = None,
    scope: Scope | None = None,
    for_test: bool = False,
    return_program: bool = True,
) -> Program:
    """Insert quantizers into a forward Program, in place, and return it. Call this before `minimize`.

    The ranges live in `scope`. A train Program moves them with every run; a `for_test` one only reads them.
    `return_program` is there for PaddleSlim's callers: a Program is all that there is to return.
    """
    settings = QuantSettings.from_paddleslim(config or {})
    _check_is_forward(program)
    reader = ProgramReading(program)
    network = reader.network
    if not any(node.op in WEIGHTED_OPS for node in network.graph.nodes):
        raise UserError("The Program applies no convolution or Linear layer to its first float32 input.")
    network.graph = reader.realizable(place_quantizers(network.graph, settings))
    scope = scope or paddle.static.global_scope()
    for key in network.graph.range_keys:
        if paddle_api.read_variable(scope, key) is None:
            paddle_api.write_variable(scope, key, network.graph.weights[key], place or paddle.CPUPlace())
    insert_quantizers(network, observe=not for_test)
    if not for_test:
        update_ranges(network)
    program.quantized_by = reader
    return program


def convert(
    program: Program,
    place: Any = None,
    config: Mapping[str, Any] | None = None,
    scope: Scope | None = None,
    output: Value | None = None,
) -> Graph:
    """The frozen Graph of a Program that `quant_aware` returned. Neither the Program nor the scope changes.

    It computes `output`, by default the last tensor that depends on the image alone. The Program knows how
    it was quantized, so `place` and `config` are not needed.
    """
    reader: ProgramReading | None = getattr(program, "quantized_by", None)
    if reader is None:
        raise UserError(
            "convert takes the very Program that quant_aware returned, not a float one or a clone."
        )
    graph = reader.network.graph
    name = _last_network_tensor(graph) if output is None else reader.tensor(output)
    if name is None:
        raise UserError("convert's output must be a tensor that this Program computes from the image.")
    graph = graph.computing([f"{name}.q" if output is not None and f"{name}.q" in graph.by_name() else name])
    if graph.opaque_nodes:
        raise UserError(f"The Program cannot be converted. {graph.opaque_nodes[0].attrs['reason']}.")
    scope, weights = scope or paddle.static.global_scope(), dict(graph.weights)
    for key in sorted(graph.range_keys | (graph.weights.keys() & reader.network.variables)):
        if (array := paddle_api.read_variable(scope, key)) is None:
            raise UserError(f"The scope has no value for '{key}'. Run the startup Program, then train.")
        weights[key] = array.reshape(weights[key].shape)
    if not all(weights[node.params["seen"]] for node in graph.nodes if node.op == "quantize"):
        raise UserError("The activation ranges are not set. Run the train Program on a few batches first.")
    return reader.as_fed(freeze(replace(graph, weights=weights)))


def _check_is_forward(program: Program) -> None:
    if not paddle_api.is_current_ir(program):
        raise UserError("quant_aware takes a paddle.static.Program of Paddle 3's default IR.")
    if hasattr(program, "quantized_by"):
        raise UserError("This Program has already been through quant_aware.")
    if any(op.name().rstrip("_").endswith("_grad") for op in program.global_block().ops):
        raise UserError(
            "This Program has gradients already. Call quant_aware first, then optimizer.minimize."
        )


def _last_network_tensor(graph: Graph) -> str:
    """The end of the network: a loss follows it, but no layer may."""
    last, reached, constants = INPUT, {INPUT}, set[str]()
    for node in graph.nodes:
        others = set(node.inputs) - constants
        if node.op != "opaque" and not others:
            constants.add(node.name)
        elif node.op in WEIGHTED_OPS or (node.op not in _NOT_THE_NETWORK and others <= reached):
            reached.add(last := node.name)
    return last
