import re
from pathlib import Path

import numpy as np
import onnx
from support.datasets import data_config, stripes, write_pairs

import pdseg_quant
from pdseg_quant.models import registry

MANUAL = Path(__file__).parents[2] / "docs" / "models.md"


def test_the_manuals_network_goes_through_qat_and_export(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    exec(example.partition("\ncfg = ")[0], {})
    write_pairs(tmp_path / "data", [stripes([0, 1])] * 4, [stripes([1, 0])] * 2)
    settings = {
        "MODEL.MODEL_NAME": "tiny",
        "BATCH_SIZE": 2,
        "SOLVER.NUM_EPOCHS": 1,
        "TRAIN.MODEL_SAVE_DIR": str(tmp_path / "run"),
        "TEST.TEST_MODEL": str(tmp_path / "run" / "final"),
        "FREEZE.SAVE_DIR": str(tmp_path / "export"),
        "FREEZE.FORMATS": ["onnx"],
    }
    cfg = data_config(tmp_path / "data", settings)
    pdseg_quant.train(cfg, quantize=True)
    registry._registered.clear()  # the checkpoint describes the network
    pdseg_quant.export(cfg)

    tensors = map(onnx.numpy_helper.to_array, onnx.load(tmp_path / "export" / "model.onnx").graph.initializer)
    assert [tensor.dtype for tensor in tensors if tensor.ndim == 4] == [np.int8, np.int8]
