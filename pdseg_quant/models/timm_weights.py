"""ImageNet weights for the classifiers and DeepLab's standard backbones, from timm's safetensors files."""

from __future__ import annotations

import logging
import re
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from pdseg_quant.config import Config
from pdseg_quant.errors import UserError
from pdseg_quant.models.backbones.mobilenet_v2 import multiple_of_8
from pdseg_quant.models.backbones.selection import STANDARD_MOBILENET, STANDARD_RESNETS, backbone_name
from pdseg_quant.models.classifier import CLASSIFIERS
from pdseg_quant.models.timm_names import layer_paths

logger = logging.getLogger(__name__)

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

_KEY = "MODEL.PRETRAINED_BACKBONE"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.safetensors)", re.ASCII)
_LAST_BLOCKS = {
    "mobilenet_v2": ("blocks.6.0.conv_pwl.weight", 320),
    "mobilenet_v3_large": ("blocks.6.0.conv.weight", 960),
    "mobilenet_v3_small": ("blocks.5.0.conv.weight", 576),
}


def backbone_weights(cfg: Config) -> dict[str, np.ndarray]:
    """The tensors of MODEL.PRETRAINED_BACKBONE that the model has a place for, by their layer paths."""
    source, (network, width) = cfg.MODEL.PRETRAINED_BACKBONE, _network(cfg)
    paths, tensors = layer_paths(network), _read(source)
    _check(source, tensors, paths, network, width)
    _warn_of_other_input(cfg)
    parts = {"segmentation": ("backbone.",), "retrieval": ("backbone.", "summary.")}.get(cfg.TASK, "")
    weights = {
        path: tensors[name].astype(np.float32)
        for name, path in paths.items()
        if name in tensors and path.startswith(parts)
    }
    if "fc.weight" in weights:
        weights["fc.weight"] = weights["fc.weight"].T.copy()
    stem = next(iter(weights))
    weights[stem] = _adapted_stem(weights[stem], cfg.DATASET.DATA_DIM, cfg.DATASET.IMAGE_TYPE)
    return weights


def _adapted_stem(rgb: np.ndarray, channels: int, image_type: str) -> np.ndarray:
    """Filters for other channels. Where all channels are equal, they answer as the RGB filters do."""
    if image_type == "rgba":  # alpha starts with no influence
        return np.pad(rgb, [(0, 0), (0, 1), (0, 0), (0, 0)])
    if channels < 3:
        return rgb.sum(axis=1, keepdims=True).repeat(channels, axis=1) / np.float32(channels)
    colours = np.arange(channels) % 3  # each colour's filter is shared among the bands that get it
    return rgb[:, colours] / np.bincount(colours).astype(np.float32)[colours, None, None]


def _network(cfg: Config) -> tuple[str, float]:
    """The classifier that has this model's backbone, and its width."""
    if cfg.MODEL.MODEL_NAME in CLASSIFIERS:
        return cfg.MODEL.MODEL_NAME, cfg.MODEL.WIDTH
    name = backbone_name(cfg) if cfg.MODEL.MODEL_NAME == "deeplabv3p" else ""
    if name not in (*STANDARD_RESNETS, STANDARD_MOBILENET):
        raise UserError(
            f"{_KEY} is for deeplabv3p with MODEL.DEEPLAB.BACKBONE {', '.join(STANDARD_RESNETS)} or "
            f"{STANDARD_MOBILENET}, and for the built-in classifiers. Remove it; other networks start from "
            "TRAIN.PRETRAINED_MODEL_DIR."
        )
    return "mobilenet_v2" if name == STANDARD_MOBILENET else name, cfg.MODEL.DEEPLAB.DEPTH_MULTIPLIER


def _check(
    source: str, tensors: dict[str, np.ndarray], paths: dict[str, str], network: str, width: float
) -> None:
    surplus = [name for name in tensors if name not in paths and not name.endswith(".num_batches_tracked")]
    missing = [name for name, path in paths.items() if name not in tensors and path.startswith("backbone.")]
    if surplus or missing:
        fault = f"lacks {missing[0]}" if missing else f"has {min(surplus)}"
        raise UserError(f"{_KEY} {source} is not timm's {network}: it {fault}. Make it agree with the model.")
    if network in _LAST_BLOCKS:  # MobileNets of all widths have the same names
        name, channels = _LAST_BLOCKS[network]
        if len(tensors[name]) != multiple_of_8(channels * width):
            raise UserError(f"{_KEY} {source} is not of the model's width, {width}.")


def _read(source: str) -> dict[str, np.ndarray]:
    path = Path(source).expanduser()
    if path.is_dir():
        path /= "model.safetensors"
    elif not path.exists() and _HUB_NAME.fullmatch(source):
        path = _download(source)
    if not path.is_file():
        raise UserError(
            f"{_KEY}: there is no file {path}. Give a safetensors file, or a Hugging Face name such as "
            "timm/resnet18.a1_in1k."
        )
    try:
        return load_file(path)
    except (OSError, SafetensorError, TypeError) as error:  # TypeError: a dtype that NumPy lacks
        raise UserError(f"{_KEY}: cannot read {path} as a float safetensors file ({error}).") from error


def _download(name: str) -> Path:
    from huggingface_hub import constants, hf_hub_download

    constants.HF_HUB_DISABLE_TELEMETRY = True  # its environment variable counts only before the import
    try:
        return Path(hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # the hub passes on those of its HTTP library, which changes with its version
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise UserError(
            f"{_KEY}: {name} is not a local file, and could not be downloaded from Hugging Face "
            f"({reason}). Check the name and the connection, or fetch its "
            "model.safetensors elsewhere and give that file's path."
        ) from error


def _warn_of_other_input(cfg: Config) -> None:
    if cfg.DATASET.IMAGE_TYPE in ("mono", "bands"):  # these have statistics of their own
        return
    fixes = [
        f"{key} {list(wanted)}"
        for key, wanted in (("MEAN", IMAGENET_MEAN), ("STD", IMAGENET_STD))
        if not np.allclose(cfg[key][:3], wanted, atol=1e-3)
    ]
    if not cfg.AUG.TO_RGB and cfg.DATASET.IMAGE_TYPE != "gray":
        fixes.append("AUG.TO_RGB True")
    if fixes:
        logger.warning("%s was trained on RGB with ImageNet's statistics. Set %s.", _KEY, ", ".join(fixes))
