"""Every operator on Paddle Inference, against the Layer or the definition that it came from."""

from dataclasses import replace

import numpy as np
import pytest
from support import layers
from support.graphs import predict
from support.layers import ELEMENTWISE, Branches, images_of, results_of
from support.op_graphs import SIZE, Net, written

from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import INPUT, Graph, Node
from pdseg_quant.graph.resampling import COORDINATES, ROUNDINGS, resize_matrix, sampling_attrs
from pdseg_quant.graph.sizes import BATCH
from pdseg_quant.importing.files import open_model_file
from pdseg_quant.importing.layers import read_layer
from pdseg_quant.paddle_api import paddle


def joined(graph):
    """With one output, which has all the values of the others."""
    rows = [Node(f"{name}:row", "reshape", (name,), {"shape": (0, -1)}) for name in graph.outputs]
    whole = Node("all", "concat", tuple(row.name for row in rows), {"axis": 1})
    return replace(graph, nodes=(*graph.nodes, *rows, whole), outputs=("all",)).at_inference()


def assert_runs(graph, folder, images, expected, **settings):
    (runtime,) = written(joined(graph), "paddle", folder, TASK="retrieval", **settings)
    found = runtime.load(1)(images)
    ends = np.cumsum([each[0].size for each in expected])
    assert found.shape == (len(images), ends[-1])
    for name, part, array in zip(graph.outputs, np.split(found, ends[:-1], 1), expected, strict=True):
        np.testing.assert_allclose(part.reshape(array.shape), array, rtol=1e-4, atol=1e-4, err_msg=name)


def test_every_elementwise_operator_runs_and_is_read_back(tmp_path):
    graph, images = read_layer(layer := Branches(**ELEMENTWISE), 3, [SIZE], "", proved=True), images_of(9, 7)
    assert_runs(graph, tmp_path, images, results_of(layer, images))
    assert {node.op for node in open_model_file(tmp_path / "__model__", SIZE).graph.nodes} >= {*ELEMENTWISE}


def labels():
    return Branches(labels=lambda x: paddle.argmax(x, 1).astype("float32"))


@pytest.mark.parametrize(
    "make", [layers.activations, layers.layers, layers.moves, labels, lambda: layers.Windows(shift=False)]
)
def test_paddles_layers_run_at_another_size(make, tmp_path):
    graph, images = read_layer(layer := make(), 3, [SIZE], "The layer"), images_of(27, 14, count=3)
    assert_runs(graph, tmp_path, images, results_of(layer, images))


@pytest.mark.parametrize("make", [lambda: layers.Transformer(5), lambda: layers.Windows(shift=True)])
def test_attention_runs_at_any_batch_size(make, tmp_path):
    graph, images = read_layer(layer := make(), 3, [(16, 16)], "The layer"), images_of(16, 16, count=3)
    sizes = dict.fromkeys(("TRAIN_CROP_SIZE", "EVAL_CROP_SIZE"), (16, 16))
    assert_runs(graph, tmp_path, images, results_of(layer, images), **sizes)


@pytest.mark.parametrize("scheme", ["float", "integer"])
def test_a_product_reads_a_convolutions_pixels_in_their_order(scheme, tmp_path):
    net = Net(scheme)
    values, weights = (net.op("reshape", net.layer(net.image, n), shape=(0, n, -1)) for n in (32, 4))
    net.op("matmul", net.op("softmax", weights, axis=2), net.op("transpose", values, perm=(0, 2, 1)))
    expected = predict(graph := joined(net.graph()), net.sample)
    for runtime in written(graph, "paddle", tmp_path, TASK="retrieval"):
        assert (runtime.load(1)(net.sample) - expected).std() < 0.01 * expected.std(), runtime.title


def test_a_product_that_is_scaled_stays_for_its_other_readers(tmp_path):
    net = Net("float")
    x = net.layer(net.image, 4)
    product = net.op("matmul", x, net.op("transpose", x, perm=(0, 1, 3, 2)))
    scaled = net.op("scale", product, scale=0.1, bias=0.0)
    net.op("add", scaled, net.op("transpose", product, perm=(0, 1, 3, 2)))
    assert_runs(net.graph(), tmp_path, net.sample, [predict(net.graph(), net.sample)])


def test_an_adaptive_pool_follows_the_size_from_run_to_run(tmp_path):
    net = Net("float")
    net.op("adaptive_avg_pool", net.layer(net.image, 4), bins=(2, 4))
    (runtime,) = written(graph := joined(net.graph()), "paddle", tmp_path, TASK="retrieval")
    run = runtime.load(1)
    for images in (images_of(*SIZE), images_of(22, 13)):  # the bins divide only the first
        np.testing.assert_allclose(run(images), predict(graph, images), atol=1e-4)


def test_every_sampling_of_a_resize(tmp_path):
    ways = [("nearest", rounding) for rounding in ROUNDINGS] + [("bilinear", ""), ("bicubic", "")]
    targets = ({"size": (1, 16)}, {"factor": (0.7, 2.5), "by_factor": True})
    nodes, expected, images = [], [], images_of(10, 9)
    for (mode, rounding), coordinates, target in (
        (way, each, target) for way in ways for each in COORDINATES for target in targets
    ):
        attrs = sampling_attrs(mode, coordinates, rounding) | target
        attrs |= {"cubic_coefficient": -0.5 if "factor" in target else -0.75} if mode == "bicubic" else {}
        op = "cubic_resize" if mode == "bicubic" else "resize"
        nodes.append(Node(f"{mode}.{rounding}.{coordinates}.{len(target)}", op, (INPUT,), attrs))
        height, width = nodes[-1].shape({INPUT: images.shape}, {})[2:]
        expected.append(resize_matrix(9, height, attrs, 0) @ images @ resize_matrix(10, width, attrs, 1).T)
    assert_runs(Graph(3, (*nodes,), tuple(node.name for node in nodes)), tmp_path, images, expected)


def test_an_opaque_node_is_refused_by_name(tmp_path):
    node = Node("odd", "opaque", (INPUT,), {"shape": (1, 3), "reason": "Sin: it is unknown"})
    with pytest.raises(UserError, match=r"'odd' cannot be written for Paddle Inference.*Sin"):
        written(Graph(3, (node,), ("odd",)), "paddle", tmp_path, TASK="retrieval")


def test_both_programs_read_their_sizes_from_one_weights_file(tmp_path):
    """The file is in the order of the names, and only oneDNN's program has a copy behind a float conv."""
    net = Net("integer")
    x = net.layer(net.layer(net.image, 4, quantized=False), 4)
    graph, images = net.graph(), images_of(*SIZE)
    expected, nodes = predict(graph, images), [*graph.nodes]
    for rows in range(2, 9):
        nodes.append(Node(f"row {rows}", "slice", (x,), {"axis": 2, "start": 0, "stop": 1, "step": 1}))
        nodes.append(Node(x := f"{rows} rows", "expand", (nodes[-1].name,), {"shape": (BATCH, 4, rows, 32)}))
    graph = replace(graph, nodes=(*nodes,), outputs=(x,), size=SIZE)
    for runtime in written(graph, "paddle", tmp_path, TASK="retrieval"):
        found = runtime.load(1)(images)
        np.testing.assert_allclose(found, expected[:, :, :1].repeat(8, 2), atol=0.02 * expected.max())
