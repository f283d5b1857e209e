"""Evaluation gives the figures of PaddleSeg's own."""

import re

import pytest
from support.paddle2 import as_in_paddle_2
from support.paddleseg2 import oracle, paddleseg

import pdseg_quant
from pdseg_quant.paddle_api import paddle

SLIDE = {"is_slide": True, "crop_size": [20, 14], "stride": [9, 14]}
AUGMENTED = {"aug_eval": True, "scales": [0.75, 1.0, 1.3], "flip_horizontal": True, "flip_vertical": True}


@pytest.mark.parametrize(
    ("val", "test_config"),
    [
        ([], {"auc_roc": True}),
        ([{"type": "Resize", "target_size": [45, 22]}], {"scales": [2.0]}),  # which needs aug_eval
        ([{"type": "ResizeByShort", "short_size": 41}, {"type": "Padding", "target_size": [48, 50]}], {}),
        ([], SLIDE),
        ([{"type": "LimitLong", "max_long": 28}], AUGMENTED | SLIDE),
    ],
)
def test_the_figures_are_paddlesegs_to_four_digits(seg, val, test_config, capsys):
    config = seg.config(val=val, test_config=test_config)
    ours = pdseg_quant.evaluate(pdseg_quant.load_config(config, {"TEST.TEST_MODEL": seg.weights.parent}))
    builder = oracle(config)
    builder.model.set_state_dict(paddle.load(str(seg.weights)))
    with as_in_paddle_2():
        miou, accuracy, iou, precision, kappa = paddleseg.core.evaluate(
            builder.model, builder.val_dataset, **test_config
        )
    assert miou > 0.3
    found = [ours.mean_iou, ours.accuracy, ours.kappa, *ours.class_iou, *ours.class_precision]
    assert found == pytest.approx([miou, accuracy, kappa, *iou, *precision], abs=5e-5)
    printed = dict(re.findall(r"(Dice|Auc_roc): ([\d.]+)", capsys.readouterr().out))
    assert len(printed) == 1 + ("auc_roc" in test_config)
    for name, value in printed.items():
        assert ours.figures[name.lower()] == pytest.approx(float(value), abs=1e-4)
