"""Each loss, schedule and optimizer against PaddleSeg's, built by it from the same config."""

import numpy as np
import pytest
from support import losses
from support.paddle2 import as_in_paddle_2
from support.paddleseg2 import manager, oracle, paddleseg
from support.projects import tensors

import pdseg_quant
from pdseg_quant.config.components import LOSSES, REGISTERED, SCHEDULES
from pdseg_quant.engine.schedule import Schedule
from pdseg_quant.paddle_api import paddle
from pdseg_quant.tasks.losses.heads import DETAIL_WEIGHTS
from pdseg_quant.tasks.registry import task_for


@manager.LOSSES.add_component
class SquaredScores(paddle.nn.Layer):
    def __init__(self, factor, ignore_index=255):
        super().__init__()
        self.factor, self.ignored = factor, ignore_index

    def forward(self, scores, label):
        return (scores.square().mean(axis=1) * (label != self.ignored).astype("float32")).mean() * self.factor


CE, WEIGHTS = {"type": "CrossEntropyLoss"}, [0.5, 1.0, 2.0, 4.0]
LOSS_CASES = [
    *((4, CE | more) for more in ({}, {"weight": WEIGHTS}, {"avg_non_ignore": False})),
    (4, CE | {"weight": WEIGHTS, "top_k_percent_pixels": 0.3}),
    *((4, {"type": "OhemCrossEntropyLoss", "thresh": 0.2, "min_kept": k}) for k in (0, 20, 300, 10000)),
    *((4, {"type": "BootstrappedCrossEntropyLoss", "min_K": 40, "loss_th": th}) for th in (0.3, 5.0)),
    *((2, {"type": "BCELoss"} | more) for more in ({}, {"weight": "dynamic"}, {"pos_weight": 2.0})),
    (4, {"type": "BCELoss", "pos_weight": "dynamic"}),
    (4, {"type": "DiceLoss", "weight": WEIGHTS, "smooth": 2.0}),
    (2, {"type": "FocalLoss", "alpha": 0.3}),
    (4, {"type": "MultiClassFocalLoss", "num_class": 4, "gamma": 1.5}),
    *((5, {"type": "LovaszSoftmaxLoss", "classes": which}) for which in ("present", "all")),
    (2, {"type": "LovaszHingeLoss"}),
    (4, {"type": "DetailAggregateLoss"}),
    (4, {"type": "MixedLoss", "losses": [CE, {"type": "LovaszSoftmaxLoss"}], "coef": [0.8, 0.2]}),
    (4, {"type": "SquaredScores", "factor": 3}),
]


def their_loss(heads, label, built):
    with as_in_paddle_2():
        compute = paddleseg.core.train.__globals__["loss_computation"]
        return sum(compute(heads, paddle.to_tensor(label, "int64"), None, built))


def with_classes(seg, classes, **sections):
    settings = seg.settings()
    return seg.config(
        **{k: settings[k] | {"num_classes": classes} for k in ("train_dataset", "val_dataset")}, **sections
    )


def both_losses(seg, classes, spec, channels):
    """Ours and PaddleSeg's: the loss of two heads, and its gradient for each."""
    config, rng = (
        with_classes(seg, classes, loss={"types": [spec], "coef": [1, 0.4]}),
        np.random.default_rng(1),
    )
    label = rng.choice([*range(min(classes, 4)), 255], (2, 5, 6)).repeat(3, 1).repeat(3, 2)[:, :14, :17]
    heads = list(2 * rng.standard_normal((2, 2, channels, 14, 17), np.float32))
    task = task_for(pdseg_quant.load_config(config))
    ours = losses.run(lambda xs, y: sum(task.objective(xs, y[0], {}, None).terms.values()), heads, [label])
    built, scores = oracle(config).loss, [paddle.to_tensor(head, stop_gradient=False) for head in heads]
    for loss in built["types"]:
        if hasattr(loss, "fuse_kernel"):
            loss.fuse_kernel.set_value(np.float32(DETAIL_WEIGHTS).reshape(1, 3, 1, 1))
    total = sum(  # with a label each, as DiceLoss overwrites it
        their_loss([x], label, {"types": [loss], "coef": [coef]})
        for x, loss, coef in zip(scores, built["types"], built["coef"], strict=True)
    )
    total.backward()
    return ours, [total.numpy(), *(x.grad.numpy() for x in scores)]


@pytest.mark.parametrize(("classes", "spec"), LOSS_CASES)
def test_a_loss_and_its_gradient_are_paddlesegs(seg, classes, spec):
    ours, theirs = both_losses(seg, classes, spec, 1 if spec["type"] == "DetailAggregateLoss" else classes)
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())


def test_the_connectivity_loss_that_is_left_out_has_no_gradient_in_paddleseg(seg, caplog):
    spec = {"type": "MixedLoss", "losses": [CE, {"type": "SemanticConnectivityLoss"}], "coef": [1, 100]}
    ours, theirs = both_losses(seg, 2, spec, 2)
    assert theirs[0] > ours[0] and "trains nothing" in caplog.text
    np.testing.assert_allclose(ours[1:], theirs[1:], atol=1e-7)


WARM = {"warmup_iters": 7, "warmup_start_lr": 1e-5}
SCHEDULE_CASES = [
    *({"type": "PolynomialDecay"} | more for more in ({}, {"power": 0.9, "end_lr": 0} | WARM)),
    *({"type": "PolynomialDecay", "decay_steps": 9, "cycle": cycle} for cycle in (False, True)),
    {"type": "PiecewiseDecay", "boundaries": [5, 20], "values": [0.3, 0.1, 0.02]},
    {"type": "StepDecay", "step_size": 6, "gamma": 0.5} | WARM,
    {"type": "MultiStepDecay", "milestones": [4, 30]},
    *({"type": name, "gamma": 0.9} for name in ("ExponentialDecay", "NaturalExpDecay", "InverseTimeDecay")),
    *({"type": "CosineAnnealingDecay", "T_max": 25, "eta_min": 0.001} | more for more in ({}, WARM)),
]


@pytest.mark.parametrize("spec", SCHEDULE_CASES)
def test_a_schedule_is_paddlesegs(seg, spec):
    config = seg.config(iters=41, lr_scheduler=spec if "values" in spec else spec | {"learning_rate": 0.02})
    ours, theirs = Schedule(pdseg_quant.load_config(config).SOLVER, 8, 2), oracle(config).lr_scheduler
    assert ours.total_steps == 41
    for step in range(1, 42):
        assert ours.learning_rate(step) == pytest.approx(theirs(), rel=1e-9, abs=1e-12), step
        theirs.step()


def test_every_loss_and_schedule_is_compared():
    assert LOSSES.keys() - {spec["type"] for _, spec in LOSS_CASES} == {REGISTERED}
    assert SCHEDULES.keys() == {spec["type"] for spec in SCHEDULE_CASES}


GROUPS = [
    {"name": "head", "lr_mult": 3.0},
    {"name": "bn", "weight_decay_mult": 0.0},
    {"name": "backbone", "lr_mult": 0.2},
]
SGD, ADAM = {"type": "SGD", "weight_decay": 0.1}, {"beta1": 0.8, "epsilon": 1e-3, "weight_decay": 0.3}


@pytest.mark.parametrize(
    "spec",
    [
        SGD | {"grad_clip_cfg": {"name": "ClipGradByValue", "max": 0.01}},
        SGD | {"momentum": 0.9, "use_nesterov": True},
        SGD | {"momentum": 0.9, "custom_cfg": GROUPS},
        ADAM | {"type": "Adam", "grad_clip_cfg": {"name": "ClipGradByNorm", "clip_norm": 0.02}},
        ADAM | {"type": "AdamW", "grad_clip_cfg": {"name": "ClipGradByGlobalNorm", "clip_norm": 0.02}},
        ADAM | {"type": "AdamW", "custom_cfg": GROUPS},
    ],
)
def test_three_steps_of_training_end_at_paddlesegs_weights(seg, spec, tmp_path):
    """The batch is the whole list, unaugmented, so both see the same samples."""
    schedule = {"type": "PolynomialDecay", "learning_rate": 0.02}
    config = seg.config(train=[], batch_size=8, iters=3, optimizer=spec, lr_scheduler=schedule)
    paths = {
        "TRAIN.PRETRAINED_MODEL_DIR": seg.weights,
        "TRAIN.MODEL_SAVE_DIR": tmp_path,
        "FREEZE.FORMATS": "onnx",
    }
    found = tensors(pdseg_quant.train(pdseg_quant.load_config(config, paths)).final)

    builder, start = oracle(config), paddle.load(str(seg.weights), return_numpy=True)
    builder.model.set_state_dict(start)
    images, labels = (np.stack([builder.train_dataset[i][key] for i in range(8)]) for key in ("img", "label"))
    for _ in range(3):
        scores = builder.model(paddle.to_tensor(images))
        their_loss(scores, labels, builder.loss).backward()
        builder.optimizer.step()
        builder.lr_scheduler.step()
        builder.model.clear_gradients()
    for key, expected in builder.model.state_dict().items():
        moved = expected.numpy() - start[key]
        np.testing.assert_allclose(
            found[key] - start[key], moved, atol=0.01 * abs(moved).max() + 1e-6, err_msg=key
        )
