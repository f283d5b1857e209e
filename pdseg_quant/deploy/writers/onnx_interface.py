"""An ONNX model with the input and outputs of the file that it replaces."""

from __future__ import annotations

import numpy as np
from onnx import GraphProto, ModelProto, ValueInfoProto, helper

from pdseg_quant.deploy.interface import Interface
from pdseg_quant.deploy.metadata import file_metadata
from pdseg_quant.deploy.writers.onnx import OnnxWriter
from pdseg_quant.graph.core import INPUT
from pdseg_quant.graph.layout import CHANNELS_FIRST
from pdseg_quant.importing.model import Port


def onnx_model(writer: OnnxWriter, interface: Interface | None) -> ModelProto:
    """Without an interface, the model has the usual names, and the Graph's first output alone."""
    model = writer.model() if interface is None else _replacement(writer, interface)
    helper.set_model_props(
        model, file_metadata(writer.manifest) | dict(interface.metadata if interface else ())
    )
    return model


def _replacement(writer: OnnxWriter, interface: Interface) -> ModelProto:
    ports = (interface.image, *interface.outputs)
    # An inner tensor may have a port's name, so the ports get theirs last.
    image, *results = (_value(port._replace(name=f"port:{index}")) for index, port in enumerate(ports))
    if interface.channels_last:
        writer.op("Transpose", image.name, perm=CHANNELS_FIRST, out=INPUT)
    else:
        image.name = INPUT
    writer.values[INPUT] = INPUT
    for node in writer.graph.nodes:
        writer.builder.layer = node.name
        writer.write_node(node)
    for name, port, result in zip(writer.graph.outputs, interface.outputs, results, strict=True):
        if port.dtype == "float32":
            writer.op("Identity", writer.values[name], out=result.name)
        else:
            writer.op("Cast", writer.values[name], to=result.type.tensor_type.elem_type, out=result.name)
    model = writer.builder.model(image, *results)
    names = {port.name: interface.inner_name(port.name) for port in ports}
    names |= {value.name: port.name for value, port in zip((image, *results), ports, strict=True)}
    _rename(model.graph, names)
    return model


def _value(port: Port) -> ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype))
    return helper.make_tensor_value_info(port.name, kind, [side or None for side in port.sides])


def _rename(graph: GraphProto, names: dict[str, str]) -> None:
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        for tensors in (node.input, node.output):
            tensors[:] = [names.get(name, name) for name in tensors]
