"""Networks whose prediction in evaluation is not their first head in training."""

import json

import numpy as np
import pytest
from support.paddleseg2 import TinySeg, manager, oracle
from support.projects import tensors

from pdseg_quant.cli import main
from pdseg_quant.models.pdparams import read_pdparams
from pdseg_quant.paddle_api import paddle


@manager.MODELS.add_component
class LastHead(TinySeg):
    def forward(self, x):
        return super().forward(x)[::-1]


@manager.MODELS.add_component
class FlippedToo(TinySeg):
    def forward(self, x):
        heads = super().forward(x)
        return heads if self.training else [heads[0] + super().forward(x.flip(1))[0]]


def train_quant(seg, kind, folder, *more, **sections):
    config = seg.config(model={"type": kind, "backbone": {"type": "TinyBackbone"}}, **sections)
    words = ["train_quant", "--config", config, "--model_path", seg.weights, "--save_dir", folder, *more]
    return main([*map(str, words), "QUANT.POST_TRAINING", "[]", "QUANT.CALIBRATION_BATCHES", "1"]), config


def test_each_head_keeps_its_loss_when_the_last_one_predicts(seg, tmp_path, capsys):
    sections = {
        "loss": {"types": [{"type": "CrossEntropyLoss"}], "coef": [0, 1]},
        "optimizer": {"type": "SGD"},
    }
    assert train_quant(seg, "LastHead", tmp_path / "a", "--iters", 1, **sections)[0] == 2
    assert "MODEL.PREDICTING_HEAD" in capsys.readouterr().err
    key = "MODEL.PREDICTING_HEAD"
    assert train_quant(seg, "LastHead", tmp_path / "b", "--iters", 1, key, 1, **sections)[0] == 0
    before, after = read_pdparams(seg.weights), tensors(tmp_path / "b/final")
    assert (after["aux.weight"] == before["aux.weight"]).all()
    assert (after["head.weight"] != before["head.weight"]).any()


def test_another_network_in_evaluation_is_quantized_only_without_training(seg, tmp_path, capsys):
    assert train_quant(seg, "FlippedToo", tmp_path / "a", "--iters", 1)[0] == 2
    assert "--iters 0" in capsys.readouterr().err
    unknown = {"types": [{"type": "RMILoss"}], "coef": [1]}
    status, config = train_quant(seg, "FlippedToo", tmp_path / "b", "--iters", 0, "--do_eval", loss=unknown)
    assert status == 0
    words = ["export_model", "--config", config, "--model_path", tmp_path / "b/final", "--save_dir"]
    assert main([*map(str, words), str(tmp_path / "shipped"), "FREEZE.FORMATS", "onnx"]) == 0

    builder, confusion = oracle(config), np.zeros((4, 4))
    builder.model.set_state_dict(paddle.load(str(seg.weights)))
    builder.model.eval()
    for sample in builder.val_dataset:
        scores = builder.model(paddle.to_tensor(sample["img"][None]))[0]
        counted = sample["label"] != 255
        np.add.at(confusion, (sample["label"][counted], scores.argmax(1).numpy()[counted]), 1)
    expected = np.mean(np.diag(confusion) / (confusion.sum(0) + confusion.sum(1) - np.diag(confusion)))
    report = json.loads((tmp_path / "shipped/report.json").read_text())
    assert report["quantized"] and report["float_model"]["score"] == pytest.approx(expected, abs=1e-3)
