"""What a model file says of itself, for a program that is given the file without its deploy.yaml."""

from __future__ import annotations

import json

from pdseg_quant.deploy.manifest import Manifest


def file_metadata(manifest: Manifest) -> dict[str, str]:
    """The preprocessing and the classes, under deploy.yaml's names and each as JSON."""
    settings = {
        "TASK": manifest.task,
        **manifest.preprocessing.to_dict(),
        "CHANNEL_ORDER": manifest.preprocessing.channel_order,
        "END_TO_END": manifest.end_to_end,
        "NUM_SEGMENTS": manifest.num_segments,
        "CLASS_NAMES": manifest.class_names,
        **({"PROTOCOL": manifest.protocol} if manifest.protocol else {}),
    }
    return {name: json.dumps(value) for name, value in settings.items()}
