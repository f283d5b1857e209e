"""Files that were once read as another model, or refused though ordinary. ONNX Runtime is the oracle."""

import logging

import numpy as np
import pytest
from support.onnx_files import FIXED, floats, images_of, ints, model_of, number, ort, saved

from pdseg_quant.errors import UserError
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.importing.files import open_model_file, read_model_file
from pdseg_quant.importing.onnx import operators as onnx_operators
from pdseg_quant.programs.simulator import Simulator

SIZE = (16, 12)
POOLED = "p = GlobalAveragePool (x) f = Flatten (p) "
ONE_CHANNEL = ints("first", 0) + ints("second", 1) + "one = Slice (x, first, second, second) "


def constant(name, shape):
    values = ", ".join(f"{value:.3f}" for value in np.linspace(0.5, 2, np.prod(shape)))
    return f"{name} = Constant <value = float[{','.join(map(str, shape))}] {{{values}}}> ()\n"


def indices(name, array):
    array = np.array(array)
    values = ", ".join(map(str, array.ravel()))
    return f"{name} = Constant <value = int64[{','.join(map(str, array.shape))}] {{{values}}}> ()\n"


TWO_CHANNELS = ints("one", 1) + ints("three", 3) + "two = Slice (x, one, three, one) new = Tanh (two) "


def assigned_in_front(channels):
    """`x[:, channels] = new`, as PyTorch's default exporter writes it."""
    body = TWO_CHANNELS + indices("at", np.reshape(channels, (-1, 1)))
    body += "t = Transpose <perm=[1,0,2,3]> (x) u = Transpose <perm=[1,0,2,3]> (new) "
    return body + "s = ScatterND (t, at, u) y = Transpose <perm=[1,0,2,3]> (s)"


ANY_SIZE = {
    "a sum that two nodes read is no bias": 'c = Conv (input, "stem.weight") s = Add (c, shift) r = Relu (s) '
    "y = Add (r, c)",
    "average with uneven padding": "y = AveragePool <kernel_shape=[2,2], pads=[0,0,1,1], "
    "count_include_pad=1> (x)",
    "axes on a resize": floats("scales", 2, 3) + 'y = Resize <axes=[3,2], mode="linear"> (x, , scales)',
    "axes on a pad": ints("pads", 1, 0, 0, 2) + ints("axes", 3, 2) + "p = Pad (input, pads, , axes) "
    'y = Conv (p, "stem.weight")',
    "resize to one pixel": ints("size", 1, 1)
    + 'y = Resize <axes=[2,3], mode="linear", '
    'coordinate_transformation_mode="pytorch_half_pixel"> (x, , , size)',
    "a scale of 0.7": floats("scales", 1, 1, 0.7, 0.7)
    + 'y = Resize <mode="linear", coordinate_transformation_mode="align_corners"> (x, , scales)',
    "a scale of 0.5": floats("scales", 1, 1, 0.5, 0.5) + 'y = Resize <mode="linear"> (x, , scales)',
    "the default resize": floats("scales", 1, 1, 2, 2) + "y = Resize (x, , scales)",
    "an instance norm that ends in another shape": ints("grouped", 0, 2, -1)
    + ints("other", 0, 4, 1, -1)
    + "g = Reshape (x, grouped) n = InstanceNormalization (g, pair, pair) r = Reshape (n, other) "
    "m = Mul (r, gain) y = Add (m, shift)",
    "SAME padding": 'y = Conv <auto_pad="SAME_UPPER", strides=[2,2]> (input, "stem.weight")',
    "SAME padding, many times over": "p0 = Relu (x) "
    + "".join(f'p{n + 1} = MaxPool <kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER"> (p{n}) '
              for n in range(7))
    + "y = Relu (p7)",
    "a pad before a pool": ints("pads", 0, 0, 1, 1, 0, 0, 1, 1) + "p = Pad (x, pads) "
    "y = MaxPool <kernel_shape=[3,3]> (p)",
    "a clip to FLT_MAX": number("zero", 0) + number("top", 3.4028234e38) + "y = Clip (x, zero, top)",
    "a floor before a division": number("least", 1e-12) + "r = Relu (x) c = Clip (r, least) y = Div (r, c)",
    "sum": "r = Relu (x) y = Sum (x, r, x)",
    "leaky and parametric ReLU": "l = LeakyRelu (x) y = PRelu (l, gain)",
    "a softplus with a threshold": number("limit", 20)
    + "s = Softplus (x) g = Greater (x, limit) y = Where (g, x, s)",
    "a roll by a remainder": ints("shift_by", 3) + ints("start", 0) + ints("last", 3)
    + "w = Shape <start=3> (x) m = Mod (shift_by, w) a1 = Slice (x, m, w, last) "
    "a2 = Slice (x, start, m, last) y = Concat <axis=3> (a1, a2)",
    **{f"assigning to channels {at}": assigned_in_front(at) for at in ([0, 1], [1, 2], [-2, -1], [3, 0])},
    "assigning to one channel": ONE_CHANNEL
    + "s = Shape (one) at = Expand (second, s) y = ScatterElements <axis=1> (x, at, one)",
}  # fmt: skip

ONE_SIZE = {
    "channels last, times a vector": POOLED + "t = Transpose <perm=[0,2,3,1]> (x) y = Mul (t, f)",
    "a factor along the tokens": ints("rows", 1, 12, 4, 4)
    + constant("factors", (12, 1, 1))
    + "r = Reshape (x, rows) "
    + "m = MatMul (r, matrix) y = Mul (m, factors)",
    "a class token": ints("rows", 1, 48, 4) + constant("token", (1, 1, 4))
    + "r = Reshape (x, rows) y = Concat <axis=1> (token, r)",
    "heads joined to the batch": ints("heads", 4, 6, 8) + ints("back", 1, 4, 6, 6)
    + "h = Reshape (x, heads) t = Transpose <perm=[0,2,1]> (h) m = MatMul (h, t) y = Reshape (m, back)",
    "tokens before the batch": ints("rows", 1, 48, 4) + ints("flat", 48, 4) + ints("apart", 48, 1, 5)
    + "r = Reshape (x, rows) t = Transpose <perm=[1,0,2]> (r) f = Reshape (t, flat) g = Gemm (f, matrix) "
    "u = Reshape (g, apart) y = Transpose <perm=[1,0,2]> (u)",
    "an opaque node with a constant grid": constant("grid", (1, 2, 3, 2)) + "y = GridSample (x, grid)",
    "a recurrent layer with a constant first state": ints("rows", 1, 48, 4)
    + constant("w", (1, 2, 4)) + constant("r", (1, 2, 2)) + constant("state", (1, 1, 2))
    + "line = Reshape (x, rows) t = Transpose <perm=[1,0,2]> (line) "
    'h = RNN <hidden_size=2, activations=["Relu"]> (t, w, r, , , state) y = Transpose <perm=[2,1,0,3]> (h)',
    "assigning to channels": TWO_CHANNELS + indices("at", [[[0, 2], [0, 3]]]) + "y = ScatterND (x, at, new)",
    "assigning a constant to every other row of a channel": constant("new", (3, 8))
    + indices("at", [[0, 1, row] for row in (0, 2, 4)]) + "y = ScatterND (x, at, new)",
    "assigning to a constant": TWO_CHANNELS + constant("old", (1, 3, 6, 8))
    + indices("at", [[[0, 0], [0, 2]]]) + "y = ScatterND (old, at, new)",
}  # fmt: skip


@pytest.mark.parametrize("name", ANY_SIZE)
def test_a_file_for_any_size_is_the_same_model_at_another(name, tmp_path):
    model, images = model_of(ANY_SIZE[name], opset=18), images_of(19, 20)  # 10 pixels after the stem
    graph = open_model_file(saved(model, tmp_path), SIZE).graph
    assert not graph.opaque_nodes
    np.testing.assert_allclose(Simulator(freeze(graph))(images), ort(model, images), atol=1e-4)


@pytest.mark.parametrize("name", ONE_SIZE)
def test_a_file_for_one_image_keeps_the_images_of_a_batch_apart(name, tmp_path):
    model = model_of(ONE_SIZE[name], FIXED, opset=18)
    images = np.concatenate([images_of(*SIZE), 2 * images_of(*SIZE)])  # as many as the channels
    graph = open_model_file(saved(model, tmp_path)).graph
    np.testing.assert_allclose(Simulator(freeze(graph))(images), ort(model, images), atol=1e-3)


def test_an_assignment_is_a_concat_with_no_transpose(tmp_path):
    graph = open_model_file(saved(model_of(assigned_in_front([0, 1])), tmp_path), SIZE).graph
    assert [node.op for node in graph.nodes] == ["conv", "slice", "tanh", "slice", "concat"]


def test_windows_that_are_regrouped_by_their_count_are_read_at_the_files_size(tmp_path):
    """As in Swin's masks, from a file with a free batch."""
    body = ints("rest", -1) + ints("pairs", -1, 2) + ints("grouped", -1, 96, 2)
    body += "w = Reshape (x, pairs) n = Shape <end=1> (w) g = Reshape (w, grouped) r = Relu (g) "
    body += "apart = Concat <axis=0> (n, rest) u = Reshape (r, apart) s = Shape (x) y = Reshape (u, s)"
    model, images = model_of(body, "float[N,3,12,16]", opset=18), images_of(*SIZE)
    graph = open_model_file(saved(model, tmp_path)).graph
    np.testing.assert_allclose(Simulator(freeze(graph))(images), ort(model, images), atol=1e-4)


def test_a_file_that_works_along_the_batch_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"first layer at fault is 'stem.softmax'.*mix the images"):
        open_model_file(saved(model_of("y = Softmax <axis=0> (x)", FIXED), tmp_path))


@pytest.mark.parametrize(
    "body",
    [
        ints("rows", 1, 48, 4) + "y = Reshape (x, rows)",
        ints("size", 1, 4, 12, 16) + 'y = Resize <mode="linear"> (x, , , size)',
    ],
)
def test_the_constants_of_a_file_for_one_size_stay_constants(body, tmp_path):
    graph = open_model_file(saved(model_of(body, FIXED), tmp_path), SIZE).graph
    with pytest.raises(UserError, match="cannot take 32x24 images: it was made for 16x12 alone"):
        infer_shapes(graph, (32, 24))


def test_other_sizes_than_the_files_own_are_a_stated_assumption_or_refused(tmp_path, caplog):
    resized = ints("size", 1, 4, 12, 16) + 'y = Resize <mode="linear"> (x, , , size)'
    with caplog.at_level(logging.WARNING):
        open_model_file(saved(model_of(resized, FIXED), tmp_path), (32, 24))
    assert "made for 16x12 images, and is checked at that size alone" in caplog.text
    with pytest.raises(UserError, match="cannot take 32x24 images"):
        open_model_file(
            saved(model_of(ints("rows", 1, 48, 4) + "y = Reshape (x, rows)", FIXED), tmp_path), (32, 24)
        )


def test_a_wrong_read_is_an_error_that_names_the_first_layer(tmp_path, monkeypatch):
    monkeypatch.setitem(onnx_operators.OPERATORS, "Tanh", onnx_operators.OPERATORS["Erf"])
    with pytest.raises(UserError, match=r"another model.*first layer at fault is 'stem.tanh' \(erf\)"):
        open_model_file(saved(model_of("r = Relu (x) t = Tanh (r) y = Add (t, r)"), tmp_path), SIZE)


def test_a_saturated_sigmoid_does_not_hide_a_wrong_read(tmp_path, monkeypatch):
    monkeypatch.setitem(onnx_operators.OPERATORS, "Tanh", onnx_operators.OPERATORS["Erf"])
    body = number("far", 50) + "t = Tanh (x) s = Sub (t, far) y = Sigmoid (s)"
    with pytest.raises(UserError, match="another model"):
        open_model_file(saved(model_of(body), tmp_path), SIZE)


@pytest.mark.parametrize(
    ("body", "found"),
    [
        (number("three", 3) + number("zero", 0) + number("six", 6)
         + "s = Add (x, three) c = Clip (s, zero, six) m = Mul (x, c) y = Div (m, six)", "hard_swish"),
        (number("root", 1.4142135) + number("one", 1) + number("half", 0.5)
         + "d = Div (x, root) e = Erf (d) s = Add (e, one) h = Mul (half, x) y = Mul (s, h)", "gelu"),
        (number("two", 2) + number("tiny", 1e-5) + "t = Transpose <perm=[0,2,3,1]> (x) "
         + "m = ReduceMean <axes=[-1]> (t) c = Sub (t, m) p = Pow (c, two) v = ReduceMean <axes=[-1]> (p) "
         "e = Add (v, tiny) s = Sqrt (e) n = Div (c, s) y = Mul (n, a)", "layer_norm"),
        (number("tiny", 1e-5) + "m = ReduceMean <axes=[1]> (x) c = Sub (x, m) p = Mul (c, c) "
         "v = ReduceMean <axes=[1]> (p) e = Add (v, tiny) s = Sqrt (e) y = Div (c, s)", "layer_norm"),
    ],
)  # fmt: skip
def test_an_operator_that_is_spelt_out_is_found(body, found, tmp_path):
    graph = open_model_file(saved(model_of(body, FIXED), tmp_path)).graph
    assert [node.op for node in graph.nodes if node.op != "transpose"] == ["conv", found]


ENDS = {
    "argmax": "y = ArgMax <axis=1, keepdims=0> (x)",
    "softmax and argmax, with the classes last": "t = Transpose <perm=[0,2,3,1]> (x) s = Softmax (t) "
    "y = ArgMax <axis=-1> (s)",
    "the classes last": "y = Transpose <perm=[0,2,3,1]> (x)",
    "log-softmax": "y = LogSoftmax <axis=1> (x)",
    "sigmoids": "y = Sigmoid (x)",
}


@pytest.mark.parametrize("name", ENDS)
def test_the_scores_are_found_behind_any_end(name, tmp_path):
    model, images = model_of(ENDS[name]), images_of(*SIZE)
    model.graph.output[0].type.tensor_type.elem_type = 7 if "ArgMax" in ENDS[name] else 1
    scores = Simulator(read_model_file(saved(model, tmp_path), SIZE))(images)
    np.testing.assert_array_equal(scores.argmax(1), ort(model_of("y = Identity (x)"), images).argmax(1))


@pytest.mark.parametrize(
    "end",
    [
        "y = Sigmoid (one)",
        "s = Sigmoid (one) y = Squeeze (s, second)",
        floats("scales", 1, 1, 2, 2) + 's = Sigmoid (one) y = Resize <mode="linear"> (s, , scales)',
    ],
)
def test_one_probability_becomes_a_logit(end, tmp_path):
    model, images = model_of(ONE_CHANNEL + end), images_of(*SIZE) / 4
    logits = Simulator(read_model_file(saved(model, tmp_path), SIZE))(images)
    assert logits.shape[:2] == (2, 1)
    np.testing.assert_allclose(1 / (1 + np.exp(-logits.ravel())), ort(model, images).ravel(), atol=1e-4)


def test_the_transposes_of_a_tensorflow_network_cancel(tmp_path):
    body = ints("pads", 0, 1, 1, 0, 0, 0, 0, 0) + floats("scales", 1, 1, 2, 2)
    body += (
        "t = Transpose <perm=[0,2,3,1]> (x) m = ReduceMean <axes=[1,2]> (t) s = Sigmoid (m) g = Mul (t, s) "
    )
    body += "c = Mul (g, a) p = Pad (c, pads) b2 = Transpose <perm=[0,3,1,2]> (p) "
    body += 'y = Resize <coordinate_transformation_mode="tf_half_pixel_for_nn", '
    body += 'nearest_mode="floor"> (b2, , scales)'
    model, images = model_of(body, opset=13), images_of(23, 18)
    graph = open_model_file(saved(model, tmp_path), SIZE).graph
    assert not {"transpose", "opaque"} & {node.op for node in graph.nodes}
    np.testing.assert_allclose(Simulator(graph)(images), ort(model, images), atol=1e-4)


def test_channels_last_and_several_outputs_are_kept(tmp_path):
    body = 't = Transpose <perm=[0,3,1,2]> (input) x = Conv (t, "stem.weight") y = Relu (x)'
    model, images = model_of(body, "float[N,H,W,3]"), images_of(*SIZE)
    model.graph.output.add(name="x")
    source = open_model_file(saved(model, tmp_path), SIZE)
    assert source.channels_last and [port.name for port in source.outputs] == ["y", "x"]
    assert [node.op for node in source.graph.nodes] == ["conv", "relu"]
    expected = ort(model, images.transpose(0, 2, 3, 1).copy())
    np.testing.assert_allclose(Simulator(source.graph)(images), expected, atol=1e-4)
