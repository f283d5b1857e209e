"""A model file does not say how its images were prepared. With labels, a wrong guess shows in its score."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from pdseg_quant.config import Config
from pdseg_quant.config.loading import with_overrides
from pdseg_quant.config.model_files import is_model_file
from pdseg_quant.deploy.folder_scores import write_and_score
from pdseg_quant.folders import scratch_folder
from pdseg_quant.graph.core import Graph
from pdseg_quant.metrics.tally import new_tally
from pdseg_quant.progress import track

_USUAL = (  # MEAN and STD
    ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ([0.5] * 3, [0.5] * 3),
    ([0.0] * 3, [1.0] * 3),
)
_SAMPLES = {"segmentation": 8, "classification": 128, "video": 32}
_GAIN, _CHANCE_SAMPLES = 0.05, 3  # a better score must be beyond both


def input_warning(network: Graph, cfg: Config, indices: Sequence[int]) -> str | None:
    """Say so if the file scores clearly better, on some of these samples, with another usual input."""
    source = cfg.TRAIN.PRETRAINED_MODEL_DIR
    if not (is_model_file(source) and cfg.DATASET.IMAGE_TYPE == "rgb" and cfg.TASK in _SAMPLES):
        return None
    count = min(_SAMPLES[cfg.TASK], len(indices))
    indices = [indices[place * len(indices) // count] for place in range(count)]
    own = (cfg.MEAN, cfg.STD, cfg.AUG.TO_RGB)
    others = [(*levels, to_rgb) for levels, to_rgb in product(_USUAL, (True, False))]
    inputs, scores = [own, *(each for each in others if each != own)], []
    for mean, std, to_rgb in track(inputs, "Checking MEAN, STD and the channel order"):
        fed = {"MEAN": mean, "STD": std, "AUG.TO_RGB": to_rgb, "FREEZE.FORMATS": ["onnx"]}
        with scratch_folder() as scratch:
            scores.append(write_and_score(network, with_overrides(cfg, fed), scratch, indices)["onnx"] or 0.0)
    best = max(scores)
    if best - scores[0] <= max(_GAIN, 0 if cfg.TASK == "segmentation" else _CHANCE_SAMPLES / count):
        return None
    mean, std, to_rgb = inputs[scores.index(best)]
    return (
        f"{source} seems to be fed wrongly. On {count} validation samples its {new_tally(cfg).headline} is "
        f"{100 * scores[0]:.1f} with this config, but {100 * best:.1f} with MEAN {mean}, STD {std} and "
        f"AUG.TO_RGB {to_rgb}. Set what it was trained with: the export ships the config's values."
    )
