"""Random ONNX graphs, run beside ONNX Runtime at a size and a batch that the reader never saw."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from pdseg_quant.importing import model_file
from pdseg_quant.importing.onnx import file as onnx_file
from pdseg_quant.programs.simulator import Simulator

SIZE, CHANNELS = (18, 14), 4


class RandomFile:
    """Each block takes an image of CHANNELS channels and gives another."""

    def __init__(self, seed):
        self.rng, self.nodes, self.constants = np.random.default_rng(seed), [], []

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def op(self, kind, *inputs, outputs=1, **attrs):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        results = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attrs))
        return results[0] if outputs == 1 else results

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def normal(self, *shape):
        return self.rng.normal(0, 0.4, shape)

    def window(self, kernel):
        pads = {"pads": self.rng.integers(kernel // 2, kernel, 4).tolist()}
        padding = self.pick(pads, pads, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"})
        return {"kernel_shape": [kernel] * 2, "strides": [self.pick(1, 2), self.pick(1, 2)], **padding}

    def conv(self, x):
        kernel, groups = self.pick(1, 2, 3), self.pick(1, 2, 4)
        weight = self.normal(CHANNELS, CHANNELS // groups, kernel, kernel)
        return self.op("Conv", x, weight, group=groups, **self.window(kernel))

    def deconv(self, x):
        groups = self.pick(1, 2)
        weight = self.normal(CHANNELS, CHANNELS // groups, 3, 3)
        return self.op(
            "ConvTranspose", x, weight, self.normal(CHANNELS), group=groups, strides=[2, 1], pads=[1, 0, 0, 1]
        )

    def pool(self, x):
        window = self.window(self.pick(2, 3))
        if self.pick(0, 1):
            return self.op("MaxPool", x, **window)
        return self.op(
            "AveragePool", x, count_include_pad=1 if "auto_pad" in window else self.pick(0, 1), **window
        )

    def activation(self, x):
        kinds = "Relu Tanh Erf Sigmoid HardSwish HardSigmoid LeakyRelu Elu Selu Celu "
        kinds += "Softplus Softsign Mish Abs Neg"
        return self.op(self.pick(*kinds.split()), x)

    def clip(self, x):
        return self.op("Clip", x, *self.pick((0.0, 6.0), (0.0, 1.0), (-0.5, 0.7), (1e-12, 3e38)))

    def arithmetic(self, x):
        other = self.rng.uniform(0.5, 1.5, self.pick((), (CHANNELS, 1, 1), (1, CHANNELS, 1, 1)))
        kind = self.pick("Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu")
        return (
            self.op(kind, x, other)
            if kind in ("Div", "PRelu") or self.pick(0, 1)
            else self.op(kind, other, x)
        )

    def branches(self, x):
        y = self.op("Conv", x, self.normal(CHANNELS, CHANNELS, 1, 1))
        return self.op(self.pick("Add", "Sub", "Mul", "Max", "Sum"), self.activation(self.arithmetic(y)), y)

    def pad(self, x):
        mode = self.pick("constant", "edge")
        return self.op("Pad", x, self.rng.integers(0, 3, 4), "", [-1, 2], mode=mode)

    def resize(self, x):
        attrs = {
            "mode": self.pick("nearest", "linear", "cubic"),
            "coordinate_transformation_mode": self.pick("half_pixel", "asymmetric", "align_corners"),
        }
        if attrs["mode"] != "nearest" and self.pick(0, 1):
            return self.op("Resize", x, "", "", self.op("Shape", "input", start=2), axes=[2, 3], **attrs)
        return self.op("Resize", x, "", [1.0, 1.0, self.pick(2.0, 1.5), self.pick(2.0, 1.25)], **attrs)

    def shuffle(self, x):
        sides = self.op("Shape", x, start=2)
        apart = self.op("Reshape", x, self.op("Concat", [0, 2, 2], sides, axis=0))
        return self.op("Reshape", self.op("Transpose", apart, perm=[0, 2, 1, 3, 4]), self.op("Shape", x))

    def split(self, x):
        first, second = self.op("Split", x, [1, 3], axis=1, outputs=2)
        joined = self.op("Concat", self.op("Gather", second, [2, 0, 1], axis=1), first, axis=-3)
        return self.op("Slice", joined, [0], [2**62], [self.pick(2, 3)], [self.pick(1, 2)])

    def pixel_shuffle(self, x):
        deep = self.op("Conv", x, self.normal(4 * CHANNELS, CHANNELS, 1, 1))
        return self.op("DepthToSpace", deep, blocksize=2, mode=self.pick("DCR", "CRD"))

    def gate(self, x):
        kind, axes = (
            self.pick("ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"),
            self.pick([1], [2, 3], [-1]),
        )
        return self.op("Mul", x, self.op("Sigmoid", self.op(kind, x, axes)))

    def attention(self, x):
        tokens = self.op("Transpose", self.op("Reshape", x, [0, CHANNELS, -1]), perm=[0, 2, 1])
        tokens = self.op(
            "Add", self.op("MatMul", tokens, self.normal(CHANNELS, CHANNELS)), self.normal(CHANNELS)
        )
        tokens = self.op(
            "LayerNormalization", tokens, self.normal(CHANNELS), self.normal(CHANNELS), epsilon=0.1
        )
        keys = self.op("Transpose", tokens, perm=[0, 2, 1])
        mixed = self.op("MatMul", keys, self.op("Softmax", self.op("MatMul", tokens, keys), axis=1))
        return self.op("Reshape", mixed, self.op("Shape", x))

    def unknown(self, x):
        return self.pick(lambda: self.op("LRN", x, size=3), lambda: self.op("Sin", x))()

    def model(self, sides):
        blocks = (
            "conv deconv pool activation clip arithmetic branches pad resize shuffle split pixel_shuffle gate"
        )
        x = self.op("Conv", "input", self.normal(CHANNELS, 3, 1, 1))
        for block in self.rng.choice([*blocks.split(), "attention", "unknown"], 5, replace=False):
            x = getattr(self, block)(x)
        image = helper.make_tensor_value_info("input", TensorProto.FLOAT, sides)
        result = helper.make_tensor_value_info(x, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "random", [image], [result], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_file_is_read_as_onnx_runtime_runs_it(seed, tmp_path, monkeypatch):
    # Every other file takes one image of one size.
    width, height = SIZE if seed % 2 else (23, 17)
    model = RandomFile(seed).model([1, 3, height, width] if seed % 2 else ["N", 3, "H", "W"])
    onnx.save(model, tmp_path / "model.onnx")
    monkeypatch.setattr(model_file, "check_read", lambda *_: 0.0)  # it would turn a wrong read into a refusal
    graph = onnx_file.read_onnx(tmp_path / "model.onnx", [SIZE]).graph

    images = np.random.default_rng(seed).standard_normal((3, 3, height, width), np.float32)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    expected = np.concatenate([session.run(None, {"input": image[None]})[0] for image in images])
    np.testing.assert_allclose(Simulator(graph)(images), expected, atol=1e-4 * max(1, np.abs(expected).max()))
