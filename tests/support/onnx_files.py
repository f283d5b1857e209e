"""Small ONNX files from their text form, and ONNX Runtime as their oracle."""

import re

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, numpy_helper, parser

WEIGHTS = {
    "stem.weight": (4, 3, 3, 3),
    "stem.bias": (4,),
    "fc.weight": (5, 4),
    "fc.bias": (5,),
    "matrix": (4, 5),
}
WEIGHTS |= {
    "gain": (4, 1, 1),
    "shift": (4, 1, 1),
    "colours": (1, 3, 1, 1),
    "a": (4,),
    "b": (4,),
    "pair": (2,),
}
STEM = 'x = Conv <pads=[1,1,1,1], strides=[2,2]> (input, "stem.weight", "stem.bias")\n'
FREE, FIXED = "float[N,3,H,W]", "float[1,3,12,16]"


def ints(name, *values):
    return f"{name} = Constant <value_ints={[*values]}> ()\n"


def floats(name, *values):
    return f"{name} = Constant <value_floats={[*map(float, values)]}> ()\n"


def number(name, value):
    return f"{name} = Constant <value_float={float(value)}> ()\n"


def model_of(body, image=FREE, opset=17):
    """`body` goes from the stem's `x` to `y`."""
    stem = "" if not re.search(r"\bx\b", body) or re.search(r"\bx = ", body) else STEM
    model = parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}]> g ({image} input) => (y) {{{stem}{body}}}'
    )
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    rng = np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        values = rng.normal(size=shape) if len(shape) == 4 else rng.uniform(0.5, 1.5, shape)
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    return model


def saved(model, folder):
    onnx.save(model, folder / "模型 1.ONNX", format="protobuf")
    return folder / "模型 1.ONNX"


def ort(model, images):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return np.concatenate([session.run(None, {"input": image[None]})[0] for image in images])


def images_of(width, height):
    return np.random.default_rng(1).normal(size=(2, 3, height, width)).astype(np.float32)
