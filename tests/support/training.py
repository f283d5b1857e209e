"""One step of a quantized Graph's training Program."""

from pdseg_quant import paddle_api
from pdseg_quant.graph.core import INPUT
from pdseg_quant.paddle_api import backward
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.quantization.rewrite import insert_quantizers, update_ranges
from pdseg_quant.programs.session import Session


def training_step(graph, images, learned=()):
    """The outputs, the gradients of `learned`, and the ranges afterwards."""
    session = Session()
    session.write(graph.weights)
    network = ForwardBuilder(graph, images.shape[:1:-1], session, trainable=learned).build()
    insert_quantizers(network, observe=True)
    with paddle_api.building(network.program):
        loss = (network.outputs[0] ** 2).sum()
        gradients = backward.gradients(loss, [network.variables[key] for key in learned]) if learned else []
    update_ranges(network)
    results = session.run(network.program, {INPUT: images}, [*network.outputs, *gradients])
    return results[: len(graph.outputs)], results[len(graph.outputs) :], session.read(graph.range_keys)
