"""Every config key: its default, what it may be, and what it does. docs/config.md is made from this.

Each part has its `KEYS`, and `problems`, which names the settings among them that contradict others.

To add a key, put it in its part, then run `python -m pdseg_quant.config.reference > docs/config.md`.
"""

from __future__ import annotations

from typing import Any

from pdseg_quant.config.keys import (
    components,
    data,
    general,
    model,
    quantization,
    shipping,
    teaching,
    training,
)
from pdseg_quant.config.keys.key import Key
from pdseg_quant.config.keys.shipping import FORMATS

__all__ = ["FORMATS", "KEYS", "PARTS", "UNUSED_LEGACY_KEYS"]

PARTS = (general, data, model, training, quantization, teaching, shipping, components)
KEYS: dict[str, Key] = {name: key for part in PARTS for name, key in part.KEYS.items()}

# Legacy keys of programs that this one does not replace. A config may only restate their defaults.
UNUSED_LEGACY_KEYS: dict[str, Any] = {
    "SLIM.PREPROCESS": False,
    "SLIM.KNOWLEDGE_DISTILL": False,
    "SLIM.KNOWLEDGE_DISTILL_IS_TEACHER": False,
    "SLIM.KNOWLEDGE_DISTILL_TEACHER_MODEL_DIR": "",
    "SLIM.NAS_ADDRESS": "",
    "SLIM.NAS_SPACE_NAME": "",
    "SLIM.NAS_PORT": 23333,
    "SLIM.NAS_SEARCH_STEPS": 100,
    "SLIM.NAS_START_EVAL_EPOCH": 0,
    "SLIM.NAS_IS_SERVER": True,
    "SLIM.PRUNE_PARAMS": "",
    "SLIM.PRUNE_RATIOS": [],
}
