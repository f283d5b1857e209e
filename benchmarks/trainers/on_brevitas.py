"""Brevitas's Qronos and bias correction, on a job's float network. It rounds the weights alone.

    python on_brevitas.py FOLDER

The job's config gives the bits of each layer. The results, as real numbers, go to FOLDER/rounded.npz.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from brevitas import config
from brevitas import nn as quantized
from brevitas.graph.base import ModuleToModuleByInstance
from brevitas.graph.calibrate import bias_correction_mode
from brevitas.graph.gpfq import gpfq_mode
from brevitas.graph.qronos import Qronos
from brevitas.quant.scaled_int import Int8WeightPerChannelFloatMSE
from job import Job
from on_pytorch import Network

config.IGNORE_MISSING_KEYS = True  # a float layer has no scales to load
KINDS = {"conv": quantized.QuantConv2d, "linear": quantized.QuantLinear}


@torch.no_grad()
def main(folder):
    job = Job.load(folder)
    network, batches = Network(job), torch.from_numpy(job.batch["image"]).split(8)
    layers = {f"layer{index}": node for index, node in enumerate(network.nodes) if node["op"] in KINDS}
    for name, node in layers.items():
        options = {"weight_quant": Int8WeightPerChannelFloatMSE, "weight_bit_width": job.config[node["name"]]}
        ModuleToModuleByInstance(getattr(network, name), KINDS[node["op"]], **options).apply(network)
    network.eval()(batches[0][:1])  # this sets the scales
    with gpfq_mode(network, act_order=True, algorithm_impl=Qronos) as fit:
        for _ in range(fit.num_layers):
            for images in batches:
                fit.model(images)
            fit.update()
    with bias_correction_mode(network):
        for images in batches:
            network(images)
    rounded = {}
    for name, node in layers.items():
        layer = getattr(network, name)
        weight = layer.quant_weight().value.numpy()
        rounded[node["params"]["weight"]] = weight.T if node["op"] == "linear" else weight
        rounded[node["params"]["bias"]] = layer.bias.numpy()
    np.savez(folder / "rounded.npz", **rounded)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
