"""Random networks of any operators: each file, at several sizes and batch sizes, against the simulation."""

from contextlib import suppress

import numpy as np
import pytest
from support.op_graphs import CPUS, written
from support.random_networks import SIZE, around_a_conv, random_conv, random_network, seeds

from pdseg_quant.graph.freeze import freeze
from pdseg_quant.graph.shapes import WrongSize, infer_shapes
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings

FILES = [("onnx", "x86"), ("onnx", "arm"), ("openvino", "x86"), ("paddle", "x86"), ("mnn", "arm")]
FILES += [("litert", "litert"), *((name, "") for name in ("onnx", "openvino", "paddle", "mnn"))]
HARD_CONVS = {
    "one channel, padded at its sides": (1, 32, (3, 3), (2, 2), (0, 0, 1, 1)),
    "several filters a channel": (16, 32, (3, 3), (1, 1), (0, 1, 0, 1), 16),
    "1x1, padded and strided": (16, 16, (1, 1), (2, 2), (1, 1, 1, 1)),
    "transposed, with gaps": (8, 8, (1, 2), (2, 3), (0, 0, 0, 0), 1, 1, True, (1, 0)),
    "transposed, with no stride": (8, 8, (3, 3), (1, 1), (1, 1, 1, 1), 1, 1, True, (0, 0)),
    "float and grouped": (64, 32, (3, 3), (2, 2), (1, 1, 1, 1), 8),
}


def batches_for(graph, seed):
    """One runtime gets them in turn, since it may keep a choice that it made for the first."""
    rng = np.random.default_rng(seed)
    batches = [rng.normal(size=(2, 3, *SIZE[::-1])).astype(np.float32)]
    for count in (1, 3):
        size = graph.size or tuple(rng.integers(24, 70, 2).tolist())
        with suppress(WrongSize):
            infer_shapes(graph, size)
            batches.append(rng.normal(size=(count, 3, *size[::-1])).astype(np.float32))
    return batches


def distance(found, expected):
    return np.sqrt(np.mean((found - expected) ** 2))


def assert_computes(graph, task, name, target, folder, seed, batches, in_float=()):
    if name == "litert":
        pytest.importorskip("ai_edge_litert")
    if target:  # 7 bits are right without VNNI too
        rules = ("=W7", *(f"{layer}=float" for layer in in_float))
        placed = place_quantizers(graph, QuantSettings(target_name=target, layer_bits=rules))
        graph = calibrate(placed, batches[:1], method="minmax")
    simulate, task = Simulator(graph), "retrieval" if name == "paddle" else task  # which adds no softmax
    cpu, rng = [*CPUS][seed // 2 % 2], np.random.default_rng(seed)
    for runtime in written(freeze(graph), name, folder, cpu, TASK=task, QUANT__TARGET=target or "x86"):
        run = runtime.load(1 + seed % 2)
        for batch in batches[: 1 if runtime.manifest.fixed_size and not graph.size else None]:
            expected = np.array(simulate(batch))
            # Some networks enlarge what a tie moves. They also enlarge a nudge of the image.
            nudge = rng.normal(0, 0.01 if target else 1e-4, batch.shape).astype(np.float32)
            allowed = (
                distance(simulate(batch + nudge), expected) + (0.05 if target else 1e-3) * expected.std()
            )
            assert distance(run(batch), expected) <= allowed + 1e-4, (runtime.title, batch.shape, graph.nodes)


@pytest.mark.parametrize("seed", seeds(6, 150))
@pytest.mark.parametrize(("name", "target"), FILES)
def test_a_file_computes_a_random_network(name, target, seed, tmp_path):
    graph, task = random_network(seed, SIZE if name == "litert" or seed % 3 == 0 else None)
    assert_computes(graph, task, name, target, tmp_path, seed, batches_for(graph, seed))


@pytest.mark.parametrize("seed", seeds(4, 100))
@pytest.mark.parametrize(("name", "target"), FILES)
def test_a_file_computes_a_random_conv(name, target, seed, tmp_path):
    graph = around_a_conv(*random_conv(seed))
    assert_computes(graph, "retrieval", name, target, tmp_path, seed, batches_for(graph, seed))


@pytest.mark.parametrize("name", ["onnx", "openvino", "paddle"])
@pytest.mark.parametrize("case", HARD_CONVS)
def test_a_file_computes_the_convs_that_a_runtime_gets_wrong(name, case, tmp_path):
    graph, rng = around_a_conv(*HARD_CONVS[case]), np.random.default_rng(0)
    batches = [rng.normal(size=(2, 3, height, 32)).astype(np.float32) for height in (24, 21)]
    in_float = [graph.nodes[-2].name] * case.startswith("float")
    assert_computes(graph, "retrieval", name, "x86", tmp_path, 2, batches, in_float)
