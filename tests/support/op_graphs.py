"""Small frozen Graphs that between them hold every op, each in float and under both quantization schemes."""

from contextlib import ExitStack
from unittest import mock

from support.graphs import Builder

from pdseg_quant.config import load_config
from pdseg_quant.deploy.folder import write_files
from pdseg_quant.deploy.machine import Cpu
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.writers import onnx_runtime, openvino
from pdseg_quant.graph.core import INPUT

SIZE = (32, 24)
CLASSES = 5
CPUS = {"avx2": Cpu("any", x86=True, vnni=False), "vnni": Cpu("any", x86=True, vnni=True, lanes=16)}


class Net(Builder):
    """Places quantizers as it goes. `scheme` is float, integer or legacy."""

    def __init__(self, scheme, bits=8, seed=0):
        super().__init__(size=SIZE, seed=seed)
        self.scheme, self.bits = scheme, bits
        self.image = self.settled(INPUT)

    def settled(self, x):
        return self.quantize(x, self.bits) if self.scheme == "integer" else x

    def moved(self, x, source):
        return self.inherit(x, source) if self.scheme == "integer" else x

    def layer(self, x, size, activation="relu", make=Builder.conv, quantized=True, **settings):
        quantized = quantized and self.scheme != "float"
        if quantized and self.scheme == "legacy":
            x = self.quantize(x, self.bits)
        x = make(self, x, size, bits=min(self.bits, 7) if quantized else None, **settings)
        return self.settled(self.op(activation, x) if activation else x)

    def head(self, x):
        self.resize(self.layer(x, CLASSES, None, kernel=1, name="classifier"), like=INPUT)
        return self.graph()


def residual(net):
    x = net.layer(net.image, 8, kernel=7, stride=2, name="stem")
    x = net.moved(net.pool("max_pool", x, 3, 2, 1), x)
    y = net.layer(
        net.layer(x, 16, "relu6", kernel=1, name="expand"), 16, groups=16, dilation=2, name="depthwise"
    )
    y = net.layer(y, 8, None, kernel=1, bias=False, name="project")
    x = net.settled(net.op("relu", net.op("add", x, y)))
    y = net.layer(net.layer(x, 8, None, groups=8), 8, None, groups=2)
    return net.head(net.settled(net.op("relu", net.op("add", x, y))))


def pyramid(net):
    x = net.layer(net.image, 8, stride=2, pad=0)
    parts = [x]
    for bins in (1, 2, 6):
        pooled = net.layer(net.settled(net.op("adaptive_avg_pool", x, bins=(bins, bins))), 4, kernel=1)
        parts.append(net.moved(net.resize(pooled, like=x), pooled))
    return net.head(net.settled(net.op("concat", *parts, axis=1)))


def resampling(net):
    x = net.layer(net.image, 8)
    x = net.settled(net.pool("avg_pool", x, 3, 2, 1, exclusive=True))
    x = net.moved(net.resize(x, "nearest", False, factor=(2.0, 2.0)), x)
    x = net.moved(net.pool("max_pool", x, 3, 2, 0, ceil_mode=True), x)
    x = net.moved(net.resize(x, align_corners=False, factor=(0.7, 1.3)), x)
    x = net.settled(net.pool("avg_pool", x, 3, 1, 1, exclusive=False))
    x = net.moved(net.resize(x, "nearest", True, size=(12, 14)), x)
    return net.head(net.moved(net.op("concat", x, x, axis=1), x))


def gates(net):
    x = net.settled(net.op("hard_swish", net.layer(net.image, 8, None, stride=2)))
    squeezed = net.settled(net.op("adaptive_avg_pool", x, bins=(1, 1)))
    gate = net.settled(net.op("hard_sigmoid", net.layer(squeezed, 8, None, kernel=1), slope=0.2, offset=0.5))
    x = net.settled(net.op("mul", x, gate))
    x = net.settled(net.op("mul", net.settled(net.op("sigmoid", x)), x))
    x = net.settled(net.op("relu", net.group_norm(net.layer(x, 8, None), 2)))
    return net.head(net.settled(net.op("scale", net.batch_norm(x), scale=0.5, bias=0.1)))


def attention(net):
    x = net.layer(net.image, 8, stride=2)
    regions = net.layer(x, 4, None, kernel=1)
    rows = net.moved(net.op("reshape", x, shape=(0, 8, -1)), x)
    pixels = net.moved(net.op("transpose", rows, perm=(0, 2, 1)), x)
    shares = net.settled(
        net.op("softmax", net.moved(net.op("reshape", regions, shape=(0, 4, -1)), regions), axis=2)
    )
    centres = net.layer(net.settled(net.op("matmul", shares, pixels)), 8, make=Builder.linear)
    keys = net.moved(net.op("transpose", centres, perm=(0, 2, 1)), centres)
    likeness = net.settled(net.op("softmax", net.settled(net.op("matmul", pixels, keys)), axis=2))
    context = net.settled(net.op("matmul", likeness, centres))
    turned = net.moved(net.op("transpose", context, perm=(0, 2, 1)), context)
    planes = net.moved(net.op("reshape", turned, shape=(0, 8), like=x), context)
    return net.head(net.settled(net.op("concat", planes, x, axis=1)))


def deconvolution(net):
    x = net.layer(net.layer(net.image, 8, stride=2), 8, stride=2, quantized=False, name="left_in_float")
    x = net.layer(x, 8, None, Builder.conv_transpose)
    return net.head(net.layer(x, 4, make=Builder.conv_transpose, kernel=3, pad=1, extra=1))


def classifier(net):
    """As MobileNetV3 ends: squeeze-excite, hard-swish, a pooled vector, linear layers."""
    x = net.settled(net.op("hard_swish", net.layer(net.image, 16, None, stride=2)))
    squeezed = net.settled(net.op("adaptive_avg_pool", x, bins=(1, 1)))
    gate = net.settled(net.op("hard_sigmoid", net.layer(squeezed, 16, None, kernel=1), slope=0.2, offset=0.5))
    pooled = net.settled(net.op("adaptive_avg_pool", net.settled(net.op("mul", x, gate)), bins=(1, 1)))
    x = net.layer(net.moved(net.op("reshape", pooled, shape=(0, -1)), pooled), 24, make=Builder.linear)
    net.layer(x, CLASSES, None, make=Builder.linear, name="fc")
    return net.graph()


NETWORKS = (residual, pyramid, resampling, gates, attention, deconvolution)


def config(**overrides):
    settings = {"TRAIN_CROP_SIZE": SIZE, "EVAL_CROP_SIZE": SIZE, "DATASET.NUM_CLASSES": CLASSES}
    return load_config(None, settings | {key.replace("__", "."): value for key, value in overrides.items()})


def manifest_of(graph, **overrides):
    return Manifest.describing(graph, config(**overrides))


def written(graph, name, folder, cpu=None, **overrides):
    """Export `graph` in one format, with its deploy.yaml, and return that format's runtimes.

    With the name of a `cpu`, the file has the form that an export on that one would give it.
    """
    manifest = manifest_of(graph, FREEZE__FORMATS=[name], **overrides)
    manifest.write(folder, folder)
    with ExitStack() as stack:
        for writer in (onnx_runtime, openvino) if cpu else ():
            stack.enter_context(mock.patch.object(writer, "this_cpu", return_value=CPUS[cpu]))
        return write_files(graph, folder, manifest)[name]
