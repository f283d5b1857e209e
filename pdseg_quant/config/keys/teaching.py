"""The keys of learning from another network."""

from __future__ import annotations

from collections.abc import Iterator

from pdseg_quant.config.keys.key import Key, Values, under
from pdseg_quant.config.rules import FLAG, FRACTION, POSITIVE, TEXT, WEIGHT, one_of, optional

KEYS: dict[str, Key] = {
    **under(
        "DISTILL",
        WEIGHT=Key(0.0, FRACTION, "The teacher's share of the loss."),
        TEMPERATURE=Key(2.0, POSITIVE, "Divides both networks' scores."),
        TEACHER=Key("", TEXT, "A checkpoint or a model file. Default: TRAIN.PRETRAINED_MODEL_DIR."),
    ),
    **under(
        "MUTUAL",
        ENABLE=Key(False, FLAG, "Train a second student beside the first."),
        LOSS=Key("kl", one_of("kl", "js"), "The divergence between the two."),
        WEIGHT=Key(1.0, WEIGHT, "Its weight."),
        PEER=Key(
            "",
            TEXT,
            "The second student's checkpoint or model file.",
        ),
        OPTIMIZER=Key(
            None, optional(one_of("sgd", "adam")), "An optimizer of its own. Default: the first's."
        ),
        LR_FACTOR=Key(1.0, POSITIVE, "Its learning rate, over the first's."),
    ),
}


def problems(values: Values) -> Iterator[str]:
    for name in ("DISTILL.TEACHER", *(name for name in KEYS if name.startswith("MUTUAL."))):
        switch = "DISTILL.WEIGHT" if name == "DISTILL.TEACHER" else "MUTUAL.ENABLE"
        if values[name] != KEYS[name].default and not values[switch]:
            yield f"{name} has no effect while {switch} is {values[switch]}. Set that too, or remove it."
