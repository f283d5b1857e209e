"""Each operator is defined once, and every reader and back end has to take a stand on it."""

import numpy as np
import onnx
import pytest
from support.op_graphs import SIZE, manifest_of

from pdseg_quant.deploy.writers.mnn import MnnWriter
from pdseg_quant.deploy.writers.onnx import OnnxWriter
from pdseg_quant.deploy.writers.paddle import PaddleWriter
from pdseg_quant.graph import shape_rules
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.operators import OPERATORS, sign_of
from pdseg_quant.graph.pieces import plain_session
from pdseg_quant.graph.shapes import part
from pdseg_quant.importing.files import open_model_file
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.session import Session
from pdseg_quant.programs.simulator import Simulator

ELEMENTWISE = [op for op, operator in OPERATORS.items() if operator.formula]
ATTRS = {"slope": 0.3, "offset": 0.4, "alpha": 0.7, "exponent": 3.0, "low": -0.5, "high": 0.8}
ATTRS |= {"scale": 1.5, "bias": 0.25, "approximate": True}
IMAGES = np.random.default_rng(0).normal(0, 3, (2, 3, *SIZE[::-1])).astype(np.float32)


def alone(op):
    """A Graph of that operator, and what its formula gives."""
    operator = OPERATORS[op]
    attrs = {name: ATTRS[name] for name in operator.attrs}
    other = Node("other", "softmax", (INPUT,), {"axis": 1})
    powers = np.exp(IMAGES.astype(float))
    inputs = {INPUT: IMAGES.astype(float), "other": powers / powers.sum(1, keepdims=True)}
    names = [INPUT, "other"] if operator.shape is shape_rules.broadcast else [INPUT]
    names = ["other"] if op in ("log", "sqrt") else names
    graph = Graph(3, (other, Node("result", op, (*names,), attrs)), ("result",))
    return graph.computing(["result"]), operator.formula(*(inputs[name] for name in names), **attrs)


@pytest.mark.parametrize("op", OPERATORS)
def test_every_back_end_handles_or_refuses_it(op):
    assert ForwardBuilder.supports(op)
    for writer in (OnnxWriter, PaddleWriter, MnnWriter):
        gone = not OPERATORS[op].at_inference
        assert writer.supports(op) or op in writer.refused or gone, f"{writer.__name__} has no line for it"


@pytest.mark.parametrize("op", ELEMENTWISE)
def test_an_elementwise_operator_is_the_same_in_paddle_in_onnx_and_when_read_back(op, tmp_path):
    graph, expected = alone(op)
    np.testing.assert_allclose(Simulator(graph)(IMAGES), expected, rtol=1e-4, atol=1e-5)
    model = OnnxWriter(graph, manifest_of(graph, DATASET__NUM_CLASSES=3)).model()
    (found,) = plain_session(model.SerializeToString()).run(None, {INPUT: IMAGES})
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    assert expected.min() >= 0 or sign_of(op, graph.nodes[-1].attrs) != "non_negative"
    onnx.save(model, tmp_path / "model.onnx")
    assert open_model_file(tmp_path / "model.onnx", SIZE).graph.nodes[-1].op == op


def test_a_part_between_any_tensors_is_a_graph():
    graph, expected = alone("log")
    tail, session = part(graph, ["other"], ["result"]), Session()
    network = ForwardBuilder(tail, SIZE, session).build()
    (found,) = session.run(network.program, {"other": np.exp(expected).astype(np.float32)}, network.outputs)
    assert [node.op for node in tail.nodes] == ["input", "log"]
    np.testing.assert_allclose(found, expected, atol=1e-4)
