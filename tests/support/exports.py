"""A tiny float checkpoint and its quantized form, with data, for tests of export and prediction."""

import numpy as np
from support.graphs import Builder
from support.op_graphs import CLASSES, SIZE, config

from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.data.samples import EvalSamples
from pdseg_quant.data.synthetic import write_shapes
from pdseg_quant.engine.checkpoint import Checkpoint, origin_of, save_checkpoint
from pdseg_quant.graph.core import INPUT
from pdseg_quant.programs.calibration import calibrate
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings


def settings(root, folder, **overrides):
    usual = {
        "AUG__AUG_METHOD": "stepscaling",
        "AUG__TO_RGB": True,
        "MEAN": [0.45, 0.5, 0.55],
        "STD": [0.2, 0.25, 0.3],
        "DATASET__DATA_DIR": str(root / "data"),
        "TEST__TEST_MODEL": str(root / "quant"),
        "FREEZE__SAVE_DIR": str(folder),
        "FREEZE__FORMATS": ["onnx"],
    }
    return config(**usual | overrides)


def save_models(root):
    """Write data/, float/ and quant/ in `root`, and return it."""
    write_shapes(root / "data", train=1, val=4, size=SIZE)
    cfg = settings(root, root)
    samples, preprocessing = EvalSamples(cfg), Preprocessing.from_config(cfg)
    images = np.stack([preprocessing.normalize(samples.load(0, index)["image"]) for index in range(4)])
    net = Builder(size=SIZE)
    x = net.op("relu", net.batch_norm(net.conv(INPUT, 8, stride=2, name="stem")))
    x = net.op("relu", net.batch_norm(net.conv(x, 16, name="middle")), name="middle_relu")
    x = net.op("relu", net.conv(x, 16, name="kept"))
    net.resize(net.conv(x, CLASSES, kernel=1, name="classifier"), like=INPUT)
    save_checkpoint(Checkpoint(cfg, net.graph(), {}), root / "float")
    quantized = calibrate(place_quantizers(net.graph(), QuantSettings(not_quant_pattern=("kept",))), [images])
    save_checkpoint(Checkpoint(cfg, quantized, {}, origin=origin_of(root / "float")), root / "quant")
    return root
