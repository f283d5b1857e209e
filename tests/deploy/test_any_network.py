"""Random networks of any operators: each file, at several sizes and batch sizes, against the simulation."""

from contextlib import suppress

import numpy as np
import pytest
from support.op_graphs import written
from support.random_networks import SIZE, random_network

from pdseg_quant.graph.freeze import freeze
from pdseg_quant.graph.shapes import WrongSize, infer_shapes
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings

FILES = [("onnx", "x86"), ("onnx", "arm"), ("openvino", "x86"), ("paddle", "x86"), ("mnn", "arm")]
FILES += [("litert", "litert"), *((name, "") for name in ("onnx", "openvino", "paddle", "mnn"))]


def batches_for(graph, rng):
    """One runtime gets them in turn, since it may keep a choice that it made for the first."""
    yield rng.normal(size=(2, 3, *SIZE[::-1])).astype(np.float32)
    for count in (1, 3):
        size = graph.size or tuple(rng.integers(24, 70, 2).tolist())
        with suppress(WrongSize):
            infer_shapes(graph, size)
            yield rng.normal(size=(count, 3, *size[::-1])).astype(np.float32)


def distance(found, expected):
    return np.sqrt(np.mean((found - expected) ** 2))


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n > 5)) for n in range(150)])
@pytest.mark.parametrize(("name", "target"), FILES)
def test_a_file_computes_a_random_network(name, target, seed, tmp_path):
    if name == "litert":
        pytest.importorskip("ai_edge_litert")
    graph, task = random_network(seed, SIZE if name == "litert" or seed % 3 == 0 else None)
    rng = np.random.default_rng(seed)
    batches = [*batches_for(graph, rng)]
    if target:
        settings = QuantSettings(target_name=target, layer_bits=("=W7",))  # right without VNNI too
        graph = calibrate(place_quantizers(graph, settings), batches[:1], method="minmax")
    simulate, task = Simulator(graph), "retrieval" if name == "paddle" else task  # which adds no softmax
    for runtime in written(freeze(graph), name, tmp_path, TASK=task, QUANT__TARGET=target or "x86"):
        run = runtime.load(1 + seed % 2)
        for batch in batches[: 1 if runtime.manifest.fixed_size and not graph.size else None]:
            expected = np.array(simulate(batch))
            # Some networks enlarge what a tie moves. They also enlarge a nudge of the image.
            nudge = rng.normal(0, 0.01 if target else 1e-4, batch.shape).astype(np.float32)
            allowed = (
                distance(simulate(batch + nudge), expected) + (0.05 if target else 1e-3) * expected.std()
            )
            assert distance(run(batch), expected) <= allowed + 1e-4, (runtime.title, batch.shape, graph.nodes)
