"""Every built-in family, quantized, on every runtime: no layer of the file departs from the simulation."""

import numpy as np
import pytest
from support.op_graphs import config, written

from pdseg_quant.config.keys import FORMATS
from pdseg_quant.deploy.divergence import divergences
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.importing.tracing import trace_model
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings
from pdseg_quant.tasks.registry import task_for

SIZE = (96, 64)
QUICK = ("unet", "icnet", "ocrnet", "mobilenet_v3_small")  # these have the unusual operators
THIN_HRNET = {f"HRNET.STAGE{stage}.NUM_MODULES": 1 for stage in (2, 3, 4)}
THIN_HRNET |= {f"HRNET.STAGE{stage}.NUM_CHANNELS": [6] * stage for stage in (2, 3, 4)}
FAMILIES = {
    "deeplabv3p": {"DEEPLAB.BACKBONE": "mobilenetv3_small", "DEEPLAB.ENCODER.ASPP_CONVS_FILTERS": 16},
    "unet": {"UNET.BASE_CHANNELS": 4, "UNET.UPSAMPLE_MODE": "deconv", "DEFAULT_NORM_TYPE": "gn"},
    "fast_scnn": {"MULTI_LOSS_WEIGHT": [1, 0.4, 0.4]},
    "pspnet": {"PSPNET.LAYERS": 18, "PSPNET.DEPTH_MULTIPLIER": 0.125},
    "icnet": {"ICNET.LAYERS": 18, "ICNET.DEPTH_MULTIPLIER": 0.125},
    "hrnet": THIN_HRNET,
    "ocrnet": {
        **THIN_HRNET,
        "OCR.OCR_MID_CHANNELS": 16,
        "OCR.OCR_KEY_CHANNELS": 8,
        "MULTI_LOSS_WEIGHT": [1, 1],
    },
}
CLASSIFIERS = {"mobilenet_v3_small": {"WIDTH": 0.35}, "mobilenet_v2": {"WIDTH": 0.35}, "resnet18_vd": {}}


@pytest.mark.parametrize(
    "family", [f if f in QUICK else pytest.param(f, marks=pytest.mark.slow) for f in FAMILIES | CLASSIFIERS]
)
def test_no_layer_diverges(family, tmp_path):
    task = "classification" if family in CLASSIFIERS else "segmentation"
    common = {"TASK": task, "TRAIN_CROP_SIZE": SIZE, "EVAL_CROP_SIZE": SIZE}
    model = {f"MODEL.{key}": value for key, value in (FAMILIES | CLASSIFIERS)[family].items()}
    cfg = config(MODEL__MODEL_NAME=family, **common, **model)
    graph = place_quantizers(trace_model(cfg, cfg.DATASET.NUM_CLASSES).graph, QuantSettings())
    graph = task_for(cfg).prediction_graph(graph)
    rng = np.random.default_rng(0)
    images = (rng.random((4, SIZE[1], SIZE[0], 3)) * rng.uniform(50, 255, (4, 1, 1, 3))).astype(np.uint8)
    batch = (images.transpose(0, 3, 1, 2) / 127.5 - 1).astype(np.float32)
    frozen = freeze(calibrate(graph, [batch], batch_statistics=True))
    simulator = Simulator(frozen)
    for name in FORMATS:
        for runtime in written(frozen, name, tmp_path, **common):
            assert runtime.load(1)(batch[:2]).shape == simulator(batch[:2]).shape
            errors = divergences(runtime, frozen, simulator.tensors, images[:1])
            assert not [(layer, error) for layer, error in errors if error > 0.01], runtime.title
