"""The same network on Paddle 2.6's static graph, rewritten by PaddleSlim as legacy PaddleSeg does it."""

import operator

import paddle
import paddle.nn.functional as F
from job import serve
from paddleslim.quant import quant_aware

CONFIG = {
    "weight_quantize_type": "channel_wise_abs_max",
    "activation_quantize_type": "moving_average_abs_max",
    "quantize_op_types": ["conv2d", "depthwise_conv2d", "matmul_v2"],
}
PLAIN = {
    "relu": F.relu,
    "relu6": F.relu6,
    "hard_swish": F.hardswish,
    "add": operator.add,
    "mul": operator.mul,
}


def emit(node, inputs, params, shape):
    x, attrs = inputs[0], node["attrs"]
    top, left, bottom, right = attrs.get("pads", [0] * 4)
    pads = [top, bottom, left, right]
    match node["op"]:
        case op if op in PLAIN:
            return PLAIN[op](*inputs)
        case "conv":
            geometry = attrs["strides"], pads, attrs["dilations"], attrs["groups"]
            return F.conv2d(x, params["weight"], params.get("bias"), *geometry)
        case "linear":
            return F.linear(x, params["weight"], params.get("bias"))
        case "batch_norm":
            tensors = (params[role] for role in ("mean", "variance", "scale", "offset"))
            return F.batch_norm(
                x, *tensors, training=True, momentum=attrs["momentum"], epsilon=attrs["epsilon"]
            )
        case "hard_sigmoid":
            return F.hardsigmoid(x, attrs["slope"], attrs["offset"])
        case "scale":
            return paddle.scale(x, attrs["scale"], attrs["bias"])
        case "concat":
            return paddle.concat(inputs, attrs["axis"])
        case "max_pool":
            return F.max_pool2d(x, attrs["kernel"], attrs["strides"], pads, ceil_mode=attrs["ceil_mode"])
        case "adaptive_avg_pool":
            return F.adaptive_avg_pool2d(x, attrs["bins"])
        case "resize":
            return F.interpolate(x, shape[2:], mode=attrs["mode"], align_corners=attrs["align_corners"])
        case "reshape":
            return x.reshape([0, *shape[1:]])
        case "dropout":
            return F.dropout(x, attrs["rate"])
    raise NotImplementedError(node["op"])


def prepare(job, quantize):
    paddle.enable_static()
    program, place = paddle.static.default_main_program(), paddle.CPUPlace()
    values = {name: paddle.static.data(name, array.shape, array.dtype) for name, array in job.batch.items()}
    label, variables = values.pop("label"), {}
    for key, array in job.weights.items():
        attr = paddle.ParamAttr(key, trainable=key in job.trainable)
        variables[key] = paddle.static.create_parameter(array.shape, "float32", attr=attr)
    for node in job.graph["nodes"]:
        params = {role: variables[key] for role, key in node["params"].items()}
        inputs = [values[name] for name in node["inputs"]]
        values[node["name"]] = emit(node, inputs, params, job.shapes[node["name"]])
    (output,) = job.graph["outputs"]
    loss = F.cross_entropy(values[output], label.unsqueeze(1), reduction="none", axis=1).mean()
    paddle.optimizer.Adam(job.config["SOLVER.LR"], weight_decay=job.config["SOLVER.WEIGHT_DECAY"]).minimize(
        loss
    )
    executor = paddle.static.Executor(place)
    executor.run(paddle.static.default_startup_program())
    for key, array in job.weights.items():
        paddle.static.global_scope().find_var(key).get_tensor().set(array, place)
    if quantize:
        program = quant_aware(program, place, CONFIG, for_test=False)
    return lambda: executor.run(program, job.batch, [loss.name])[0].item()


if __name__ == "__main__":
    serve(prepare)
