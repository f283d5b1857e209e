"""Tiny ONNX files that begin and end in the ways that real ones do, and images for them."""

import cv2
import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

WIDTH, HEIGHT = 32, 24
FREE, STATIC = ("batch", "height", "width"), (1, 3, HEIGHT, WIDTH)
MEAN, STD = (0.45, 0.5, 0.55), (0.2, 0.25, 0.3)


class File:
    """Two convolutions on the input. `features` is their result, to which a test adds its ending."""

    def __init__(self, sides=("batch", 3, "height", "width"), name="pixels", channels_last=False, gain=1):
        """`gain` scales one channel between the convolutions, which leaves the float model as it is."""
        self.nodes, self.weights, self.rng = [], {}, np.random.default_rng(0)
        self.input = helper.make_tensor_value_info(name, TensorProto.FLOAT, sides)
        x = self.op("Transpose", name, perm=(0, 3, 1, 2)) if channels_last else name
        x = self.op("Relu", self.conv(x, sides[3 if channels_last else 1], 8, "stem", 3))
        x = self.op("Relu", self.conv(x, 8, 8, "middle"))
        self.features = self.op("Relu", self.conv(x, 8, 8, "late"))
        self.weights["middle.weight"][0] *= gain
        self.weights["late.weight"][:, 0] /= gain

    def op(self, kind, *inputs, out=None, **attrs):
        out = out or f"{kind}_{len(self.nodes)}"
        names = [x if isinstance(x, str) else self.constant(f"{out}.{n}", x) for n, x in enumerate(inputs)]
        self.nodes.append(helper.make_node(kind, names, [out], out, **attrs))
        return out

    def constant(self, name, value):
        self.weights[name] = np.asarray(value)
        return name

    def conv(self, x, before, after, name, kernel=1, stride=1):
        weight = self.rng.normal(0, (2 / before) ** 0.5 / kernel, (after, before, kernel, kernel))
        weight = self.constant(f"{name}.weight", weight.astype("f"))
        return self.op("Conv", x, weight, out=name, pads=[kernel // 2] * 4, strides=[stride] * 2)

    def scores(self, classes, name="head", stride=1, pooled=False):
        """Each class has a median score of 0 on `picture`s, so that all of them occur."""
        x = self.op("GlobalAveragePool", self.features) if pooled else self.features
        x = self.conv(x, 8, classes, name, stride=stride)
        session = onnxruntime.InferenceSession(self.model({x: None}).SerializeToString())
        found = np.concatenate([outputs_of(session, picture(seed))[0] for seed in range(16)])
        self.nodes[-1].input.append(self.constant(f"{name}.bias", -np.median(found, axis=(0, 2, 3))))
        return self.op("Flatten", x) if pooled else x

    def model(self, outputs):
        """`outputs` has each one's sides, by name."""
        labels = {node.output[0] for node in self.nodes if node.op_type == "ArgMax"}
        kinds = dict.fromkeys(labels, TensorProto.INT64)
        kinds |= {node.output[0]: node.attribute[0].i for node in self.nodes if node.op_type == "Cast"}
        ports = [
            helper.make_tensor_value_info(name, kinds.get(name, TensorProto.FLOAT), sides)
            for name, sides in outputs.items()
        ]
        weights = [numpy_helper.from_array(array, name) for name, array in self.weights.items()]
        graph = helper.make_graph(self.nodes, "tiny", [self.input], ports, weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def save(self, path, outputs):
        model = self.model(outputs)
        helper.set_model_props(model, {"names": "sky, road, car"})
        onnx.save(model, path)
        return path


def picture(seed, size=(WIDTH, HEIGHT)):
    """BGR, in smooth patches around a colour of its own."""
    rng = np.random.default_rng(seed)
    patches = rng.uniform(40, 215, 3) + rng.uniform(-70, 70, (3, 4, 3))
    return cv2.resize(patches, size).clip(0, 255).astype(np.uint8)


def write_pictures(folder, count, size=(WIDTH, HEIGHT)):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(count):
        cv2.imwrite(str(folder / f"{seed}.png"), picture(seed, size))
    return folder


def outputs_of(session, *images):
    """What a user's own program gets for BGR images. A single one is repeated to fill a fixed batch."""
    port = session.get_inputs()[0]
    channels_last = port.shape[3] in (1, 3)
    if 1 in (port.shape[1], port.shape[3]):
        feed = (np.stack([cv2.cvtColor(x, cv2.COLOR_BGR2GRAY) for x in images])[..., None] / 255 - 0.5) / 0.25
    else:
        feed = (np.stack(images)[..., ::-1] / 255 - MEAN) / STD
    if isinstance(port.shape[0], int):
        feed = np.resize(feed, (port.shape[0], *feed.shape[1:]))
    return session.run(None, {port.name: (feed if channels_last else feed.transpose(0, 3, 1, 2)).astype("f")})


# Files, by how they begin and end


def with_free_sides(classes):
    return ("batch", classes, "height", "width")


def logits(path, **options):
    net = File(**options)
    return net.save(path, {net.scores(3): with_free_sides(3)})


def sigmoid(path):
    net = File()
    return net.save(path, {net.op("Sigmoid", net.scores(1), out="image"): with_free_sides(1)})


def argmax(path):
    net = File(STATIC)
    labels = net.op("ArgMax", net.scores(3), axis=1, keepdims=0)
    return net.save(path, {net.op("Cast", labels, to=TensorProto.INT32): (1, HEIGHT, WIDTH)})


def nhwc_softmax(path):
    net = File((2, HEIGHT, WIDTH, 3), "image", channels_last=True)
    scores = net.op("Transpose", net.scores(3), perm=(0, 2, 3, 1))
    return net.save(path, {net.op("Softmax", scores, axis=-1): (2, HEIGHT, WIDTH, 3)})


def small_and_several(path):
    net = File()
    small, pooled = net.scores(3, stride=4), net.scores(5, "other", pooled=True)
    return net.save(path, {small: ("batch", 3, None, None), pooled: ("batch", 5), "late": with_free_sides(8)})


def gelu_outlier(path):
    """A transformer's MLP on each pixel. One of its hidden channels is 300 times as large as the others."""
    net = File()
    widen, narrow = (net.rng.normal(0, 0.4, shape).astype("f") for shape in ((8, 16), (16, 8)))
    widen[:, 0], narrow[0] = 300 * np.abs(widen[:, 0]), narrow[0] / 300
    x = net.op("MatMul", net.op("Transpose", net.features, perm=(0, 2, 3, 1)), widen)
    gate = net.op("Add", net.op("Erf", net.op("Div", x, np.float32(2**0.5))), np.float32(1))
    x = net.op("MatMul", net.op("Mul", net.op("Mul", x, gate), np.float32(0.5)), narrow)
    net.features = net.op("Transpose", x, perm=(0, 3, 1, 2))
    return net.save(path, {net.scores(3): with_free_sides(3)})


def one_channel(path):
    net = File(("batch", "height", "width", 1), channels_last=True)
    return net.save(path, {net.op("Squeeze", net.scores(1), np.array([1])): FREE})


def classifier(path):
    net = File(STATIC)
    return net.save(path, {net.op("Softmax", net.scores(4, pooled=True), axis=1): (1, 4)})


def class_number(path):
    net = File()
    return net.save(path, {net.op("ArgMax", net.scores(4, pooled=True), axis=1, keepdims=0): ("batch",)})


def boxes(path):
    net = File()
    rows = net.op("Reshape", net.scores(6), np.array([0, 6, -1]))
    return net.save(path, {net.op("Transpose", rows, perm=(0, 2, 1), out="file"): ("batch", "boxes", 6)})


def opaque(path):
    net = File()
    net.features = net.op("LRN", net.features, size=3, out="unknown")
    return net.save(path, {net.scores(3): with_free_sides(3)})
