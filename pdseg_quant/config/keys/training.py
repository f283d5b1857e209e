"""The keys of the loop, the optimizer and the losses."""

from __future__ import annotations

from collections.abc import Iterator

from pdseg_quant.config.keys.key import SEGMENTATION, WHOLE_IMAGE, Key, Values, only_for, under
from pdseg_quant.config.rules import (
    COUNT,
    FLAG,
    FRACTION,
    POSITIVE,
    TEXT,
    WEIGHT,
    either,
    list_of,
    number,
    one_of,
    optional,
    whole,
)

MARGIN_HEADS = ("softmax_loss", "arc_margin_loss", "cos_margin_loss")
_LOSSES_BY_TASK = {
    "segmentation": ("softmax_loss", "dice_loss", "bce_loss", "lovasz_hinge_loss", "lovasz_softmax_loss"),
    "classification": ("softmax_loss",),
    "retrieval": (*MARGIN_HEADS, "triplet_loss"),
    "video": ("softmax_loss",),
}
LOSSES = tuple(dict.fromkeys(loss for losses in _LOSSES_BY_TASK.values() for loss in losses))
ONE_CHANNEL_LOSSES = frozenset({"dice_loss", "bce_loss", "lovasz_hinge_loss"})

KEYS: dict[str, Key] = {
    **under(
        "TRAIN",
        MODEL_SAVE_DIR=Key("", TEXT, "Default: output/RECIPE/float or output/RECIPE/quant."),
        PRETRAINED_MODEL_DIR=Key("", TEXT, "A checkpoint, legacy weights or a model file to start from."),
        RESUME_MODEL_DIR=Key("", TEXT, "A checkpoint to continue, or `auto` for the newest whole one."),
        SYNC_BATCH_NORM=Key(False, FLAG, "Take norm statistics over all ranks."),
        SNAPSHOT_EPOCH=Key(10, COUNT, "Save every so many epochs."),
        SNAPSHOT_STEPS=Key(0, whole(0), "If above 0, save and evaluate every so many steps instead."),
        EVAL_EPOCH=Key(
            None, optional(COUNT), "With --do_eval, evaluate this often. Default: SNAPSHOT_EPOCH."
        ),
        BEST_METRIC=Key("", TEXT, "The [figure](tasks.md) that decides `best_model`."),
        EXPORT_EPOCH=Key(0, whole(0), "Write and score FREEZE.FORMATS every so many epochs; 0 for never."),
        PRECISE_BN_EPOCH=Key(
            0, whole(0), "Measure norm statistics afresh this often and at the end; 0 for never."
        ),
        PRECISE_BN_BATCHES=Key(32, COUNT, "Batches to measure them on, also after pruning."),
        SNAPSHOT_MINUTES=Key(0.0, number(0), "Also save this often, mid-epoch; 0 for never."),
        KEEP_SNAPSHOTS=Key(0, whole(0), "Delete all but the newest so many snapshots; 0 keeps all."),
        RANK_TIMEOUT=Key(600.0, number(1), "Seconds without progress after which all ranks end."),
    ),
    **under(
        "SOLVER",
        LR=Key(0.1, number(0), "The base learning rate."),
        LR_POLICY=Key("poly", one_of("poly", "piecewise", "cosine"), "How the rate falls."),
        LR_STEP=Key(
            None,
            optional(one_of("iteration", "epoch")),
            "When the rate moves, after warm-up. Default: by epoch for cosine only.",
        ),
        OPTIMIZER=Key("sgd", one_of("sgd", "adam", "adamw"), "`sgd` has momentum."),
        NESTEROV=Key(False, FLAG, "That momentum is Nesterov's."),
        EPSILON=Key(1e-8, POSITIVE, "Adam's epsilon."),
        MOMENTUM=Key(0.9, FRACTION, "SGD's momentum, or Adam's first beta."),
        MOMENTUM2=Key(0.999, FRACTION, "Adam's second beta."),
        POWER=Key(0.9, number(0), "poly: the exponent."),
        GAMMA=Key(0.1, POSITIVE, "piecewise: the factor at each DECAY_EPOCH."),
        DECAY_EPOCH=Key([10, 20], list_of(whole(0)), "piecewise: epochs after which the rate drops."),
        WEIGHT_DECAY=Key(4e-5, number(0), "L2 penalty, added to the gradient; `adamw` decouples it."),
        BEGIN_EPOCH=Key(1, COUNT, "The epoch that a fresh run starts at."),
        NUM_EPOCHS=Key(30, whole(0), "The last epoch. With 0, `train_quant` does not train."),
        NUM_STEPS=Key(None, optional(COUNT), "The last step, in place of a NUM_EPOCHS above 0."),
        LR_WARMUP=Key(False, FLAG, "Raise the rate linearly at first."),
        LR_WARMUP_STEPS=Key(2000, whole(0), "The length of the warm-up."),
        ACCUMULATION_STEPS=Key(1, COUNT, "Run each batch in so many parts, to fit a small device."),
        LOSS=Key(
            ["softmax_loss"],
            list_of(one_of(*LOSSES)),
            "The loss terms.",
            task_defaults={"retrieval": ["arc_margin_loss"]},
        ),
        CROSS_ENTROPY_WEIGHT=Key(
            None,
            optional(either(one_of("dynamic"), list_of(WEIGHT))),
            "Class weights of softmax_loss: a list, or `dynamic`.",
            SEGMENTATION,
        ),
        LABEL_SMOOTHING=Key(
            0.0, FRACTION, "The share of each label that is spread over all classes.", WHOLE_IMAGE
        ),
    ),
    **only_for(
        ("retrieval",),
        under(
            "SOLVER",
            MARGIN=Key(0.3, number(0, 1.5), "arc_margin_loss: in radians. cos_margin_loss: off the cosine."),
            MARGIN_SCALE=Key(30.0, POSITIVE, "The factor that turns cosines into class scores."),
            TRIPLET_MARGIN=Key(0.3, number(0, 2), "triplet_loss: between distances of unit vectors."),
        ),
    ),
    **{
        f"SOLVER.LOSS_WEIGHT.{loss.upper()}": Key(
            1.0,
            WEIGHT,
            "The term's weight.",
            tuple(task for task, losses in _LOSSES_BY_TASK.items() if loss in losses),
        )
        for loss in LOSSES
    },
}


def problems(values: Values) -> Iterator[str]:
    if not values["SOLVER.LOSS"]:
        yield f"SOLVER.LOSS is empty. Its default is {KEYS['SOLVER.LOSS'].default}."
    first, last = values["SOLVER.BEGIN_EPOCH"], values["SOLVER.NUM_EPOCHS"]
    if first > max(last, 1):
        yield f"SOLVER.BEGIN_EPOCH ({first}) must not be above SOLVER.NUM_EPOCHS ({last})."
    losses, classes = set(values["SOLVER.LOSS"]), values["DATASET.NUM_CLASSES"]
    task = values["TASK"]
    if foreign := ", ".join(sorted(losses.difference(_LOSSES_BY_TASK[task]))):
        yield f"SOLVER.LOSS has {foreign}, but TASK {task} takes {', '.join(_LOSSES_BY_TASK[task])}."
    elif "triplet_loss" in losses and values["RETRIEVAL.IMAGES_PER_IDENTITY"] < 2:
        yield "triplet_loss needs pairs in each batch. Set RETRIEVAL.IMAGES_PER_IDENTITY to 2 or more."
    elif one_channel := ", ".join(sorted(losses & ONE_CHANNEL_LOSSES)):
        if classes != 2:
            yield f"SOLVER.LOSS has {one_channel}, which needs DATASET.NUM_CLASSES 2. Use softmax_loss."
        if softmax := ", ".join(sorted(losses - ONE_CHANNEL_LOSSES)):
            yield f"SOLVER.LOSS cannot mix {one_channel} (one output) with {softmax} (one for each class)."
    weights = values["SOLVER.CROSS_ENTROPY_WEIGHT"]
    if isinstance(weights, list) and len(weights) not in (0, classes):
        yield f"SOLVER.CROSS_ENTROPY_WEIGHT has {len(weights)} items, but DATASET.NUM_CLASSES is {classes}."
    if weights and "softmax_loss" not in losses:
        yield "SOLVER.CROSS_ENTROPY_WEIGHT weighs softmax_loss, which SOLVER.LOSS does not have. Remove it."
