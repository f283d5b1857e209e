"""ONNX's own node tests, for every operator that the reader claims. None may differ.

A case's first input is fed, and its others become constants. It is not an image and has no batch axis, so
the reader runs without its check against ONNX Runtime, which would turn a difference into a refusal.
"""

import functools
import warnings
from collections import Counter, defaultdict

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from pdseg_quant.graph.draft import Draft
from pdseg_quant.graph.simplify import simplify
from pdseg_quant.importing.onnx.operators import OPERATORS
from pdseg_quant.importing.onnx.reader import Misfit, OnnxReader
from pdseg_quant.importing.onnx.step import Reading, Tensor
from pdseg_quant.programs.forward import ForwardBuilder
from pdseg_quant.programs.session import Session

# ONNX has no cases in which these read a float tensor, or only casts away from float, which stay opaque.
WITHOUT_CASES = {"AdaptivePool", "ConstantOfShape", "Cast", "CastLike"}


@functools.cache
def cases_by_operator():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        found = defaultdict(list)
        for case in collect_testcases():
            if len(nodes := case.model.graph.node) == 1 and "expanded" not in case.name:
                found[nodes[0].op_type].append(case)
    return found


def as_array(value):
    array = numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def outcome(case):
    model, (inputs, expected) = case.model, case.data_sets[0]
    node = model.graph.node[0]
    fed = node.input[node.op_type == "Where"]
    if any(isinstance(value, list | None) for value in inputs):
        return "not a float tensor"
    values = dict(zip((each.name for each in model.graph.input), map(as_array, inputs), strict=True))
    if (x := values[fed]).dtype != np.float32 or not x.size or not x.ndim:
        return "not a float tensor"
    if node.op_type != "Split":
        del model.graph.output[1:]  # such as a norm's statistics, which no network reads
    draft, opsets = Draft((1, 1, 1, 1)), {each.domain: each.version for each in model.opset_import}
    reading = Reading(
        draft, opsets, {"batch": 1, "height": 1, "width": 1}, False, False, False, values=values
    )
    values[fed] = Tensor(draft.add("fed", "input", [], shape=x.shape))
    reader = OnnxReader(reading)
    try:
        reader.read(model.graph)
    except Misfit:
        return "refused"
    if reader.problems:
        return "refused"
    graph = simplify(draft, [values[each.name].name for each in model.graph.output])
    if graph.opaque_nodes:
        return "opaque"
    session = Session()
    session.write(graph.weights)
    network = ForwardBuilder(graph, (1, 1), session).build()
    for found, wanted in zip(
        session.run(network.program, {"fed": x}, network.outputs), expected, strict=False
    ):
        wanted = np.atleast_1d(as_array(wanted))
        if found.shape != wanted.shape or not np.allclose(found, wanted, 1e-3, 1e-4, equal_nan=True):
            return "differs"
    return "passes"


@pytest.mark.slow
@pytest.mark.parametrize("operator", sorted(OPERATORS.keys() - WITHOUT_CASES))
def test_no_case_differs(operator):
    outcomes = {case.name: outcome(case) for case in cases_by_operator()[operator]}
    print(operator, dict(Counter(outcomes.values())))
    assert not [name for name, found in outcomes.items() if found == "differs"]
    assert "passes" in outcomes.values()
