"""The same network in PyTorch with its channels last, and FX graph mode QAT with the settings for x86."""

import operator
from functools import partial

import torch
import torch.nn.functional as F
from job import serve
from torch import nn
from torch.ao.quantization import get_default_qat_qconfig_mapping
from torch.ao.quantization.quantize_fx import prepare_qat_fx

PLAIN = {"relu": nn.ReLU, "relu6": nn.ReLU6, "hard_swish": nn.Hardswish}
ROLES = {"scale": "weight", "offset": "bias", "mean": "running_mean", "variance": "running_var"}


def layer_of(node, params, shape):
    attrs = node["attrs"]
    pads = attrs.get("pads", [0] * 4)
    if pads[:2] != pads[2:]:
        raise NotImplementedError(f"the uneven padding of {node['name']}")
    match node["op"]:
        case op if op in PLAIN:
            return PLAIN[op]()
        case "add" | "mul" as op:
            return getattr(operator, op)
        case "conv":
            filters, channels, *kernel = params["weight"].shape
            geometry = attrs["strides"], pads[:2], attrs["dilations"], attrs["groups"]
            return nn.Conv2d(channels * attrs["groups"], filters, kernel, *geometry, bias="bias" in params)
        case "linear":
            params["weight"] = params["weight"].T
            return nn.Linear(*params["weight"].shape[::-1], bias="bias" in params)
        case "batch_norm":
            return nn.BatchNorm2d(shape[1], attrs["epsilon"], 1 - attrs["momentum"])
        case "hard_sigmoid":
            return nn.Hardsigmoid()  # its slope is fixed, which changes no cost
        case "scale":
            return lambda x: x * attrs["scale"] + attrs["bias"] if attrs["bias"] else x * attrs["scale"]
        case "concat":
            return lambda *parts: torch.cat(parts, attrs["axis"])
        case "max_pool":
            return nn.MaxPool2d(attrs["kernel"], attrs["strides"], pads[:2], ceil_mode=attrs["ceil_mode"])
        case "adaptive_avg_pool":
            return nn.AdaptiveAvgPool2d(attrs["bins"])
        case "resize":
            return partial(
                F.interpolate, size=shape[2:], mode=attrs["mode"], align_corners=attrs["align_corners"]
            )
        case "reshape":
            return lambda x: x.reshape(-1, *shape[1:])
        case "dropout":
            return nn.Dropout(attrs["rate"])
    raise NotImplementedError(node["op"])


class Network(nn.Module):
    def __init__(self, job):
        super().__init__()
        self.nodes, (self.output,) = job.graph["nodes"], job.graph["outputs"]
        for index, node in enumerate(self.nodes):
            params = {
                ROLES.get(role, role): torch.from_numpy(job.weights[key])
                for role, key in node["params"].items()
            }
            layer = layer_of(node, params, job.shapes[node["name"]])
            if params:
                layer.load_state_dict(params, strict=False)
            setattr(self, f"layer{index}", layer)

    def forward(self, image):
        values = {"image": image}
        for index, node in enumerate(self.nodes):
            values[node["name"]] = getattr(self, f"layer{index}")(*(values[name] for name in node["inputs"]))
        return values[self.output]


def prepare(job, quantize):
    image, label = (torch.from_numpy(job.batch[name]) for name in ("image", "label"))
    network = torch.fx.symbolic_trace(Network(job))  # the traced code frees a tensor after its last use
    if quantize:
        network = prepare_qat_fx(network, get_default_qat_qconfig_mapping("x86"), (image,))
    network.to(memory_format=torch.channels_last)
    rate, decay = job.config["SOLVER.LR"], job.config["SOLVER.WEIGHT_DECAY"]
    optimizer = torch.optim.Adam(network.parameters(), rate, weight_decay=decay, fused=True)

    def step():
        optimizer.zero_grad()
        loss = F.cross_entropy(network(image.contiguous(memory_format=torch.channels_last)), label)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


if __name__ == "__main__":
    serve(prepare)
