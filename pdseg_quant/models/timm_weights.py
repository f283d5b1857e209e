"""ImageNet weights for DeepLab's standard backbones, from timm's safetensors files."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from pdseg_quant.config import Config
from pdseg_quant.errors import UserError
from pdseg_quant.models.backbones.mobilenet_v2 import STAGES, multiple_of_8
from pdseg_quant.models.backbones.residual import BLOCKS_BY_DEPTH, has_bottlenecks
from pdseg_quant.models.backbones.selection import STANDARD_MOBILENET, STANDARD_RESNETS, backbone_name

logger = logging.getLogger(__name__)

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

_KEY = "MODEL.PRETRAINED_BACKBONE"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.safetensors)", re.ASCII)
_NORM_TENSORS = {"weight": "weight", "bias": "bias", "running_mean": "_mean", "running_var": "_variance"}
_NOT_BACKBONE = re.compile(r"(fc|classifier|conv_head|bn2)\..*|.*\.num_batches_tracked")

_Unit = tuple[str, str, str]  # our ConvNorm, timm's conv, timm's norm


def backbone_weights(cfg: Config) -> dict[str, np.ndarray]:
    """The tensors of MODEL.PRETRAINED_BACKBONE, by their layer paths in the model."""
    source, paths = cfg.MODEL.PRETRAINED_BACKBONE, _layer_paths(cfg)
    tensors = {name: value for name, value in _read(source).items() if not _NOT_BACKBONE.fullmatch(name)}
    if mismatched := sorted(tensors.keys() ^ paths.keys()):
        fault = "has" if mismatched[0] in tensors else "lacks"
        raise UserError(
            f"{_KEY} {source} is not timm's {backbone_name(cfg)}: it {fault} {mismatched[0]}. "
            "Make it agree with MODEL.DEEPLAB.BACKBONE."
        )
    width = cfg.MODEL.DEEPLAB.DEPTH_MULTIPLIER
    last = tensors.get("blocks.6.0.conv_pwl.weight")  # MobileNets of all widths have the same names
    if last is not None and len(last) != multiple_of_8(STAGES[-1][1] * width):
        raise UserError(f"{_KEY} {source} is not of the width MODEL.DEEPLAB.DEPTH_MULTIPLIER {width}.")
    _warn_of_other_input(cfg)
    weights = {paths[name]: value.astype(np.float32) for name, value in tensors.items()}
    stem = "backbone.stem.conv.weight"  # an alpha channel starts with no influence
    weights[stem] = np.pad(weights[stem], [(0, 0), (0, cfg.DATASET.DATA_DIM - 3), (0, 0), (0, 0)])
    return weights


def _layer_paths(cfg: Config) -> dict[str, str]:
    """From timm's names to ours."""
    name = backbone_name(cfg) if cfg.MODEL.MODEL_NAME == "deeplabv3p" else ""
    if name not in (*STANDARD_RESNETS, STANDARD_MOBILENET):
        raise UserError(
            f"{_KEY} is for deeplabv3p with MODEL.DEEPLAB.BACKBONE {', '.join(STANDARD_RESNETS)} or "
            f"{STANDARD_MOBILENET}. Remove it; other networks start from TRAIN.PRETRAINED_MODEL_DIR."
        )
    paths = {}
    units = _resnet_units(STANDARD_RESNETS[name]) if name in STANDARD_RESNETS else _mobilenet_units()
    for ours, conv, norm in units:
        paths[f"{conv}.weight"] = f"backbone.{ours}.conv.weight"
        paths |= {f"{norm}.{timm}": f"backbone.{ours}.norm.{own}" for timm, own in _NORM_TENSORS.items()}
    return paths


def _resnet_units(depth: int) -> Iterator[_Unit]:
    yield "stem", "conv1", "bn1"
    for stage, count in enumerate(BLOCKS_BY_DEPTH[depth]):
        for block in range(count):
            ours, timm = f"stages.{stage}.{block}", f"layer{stage + 1}.{block}"
            for conv in range(3 if has_bottlenecks(depth) else 2):
                yield f"{ours}.convs.{conv}", f"{timm}.conv{conv + 1}", f"{timm}.bn{conv + 1}"
            if block == 0 and (stage > 0 or has_bottlenecks(depth)):
                yield f"{ours}.shortcut", f"{timm}.downsample.0", f"{timm}.downsample.1"


def _mobilenet_units() -> Iterator[_Unit]:
    yield "stem", "conv_stem", "bn1"
    for stage, (expansion, _, count, _) in enumerate(STAGES):
        convs = {"depthwise": "conv_dw", "project": "conv_pw"}
        if expansion > 1:
            convs = {"expand": "conv_pw", "depthwise": "conv_dw", "project": "conv_pwl"}
        for block in range(count):
            timm = f"blocks.{stage}.{block}"
            for number, (ours, conv) in enumerate(convs.items(), start=1):
                yield f"stages.{stage}.{block}.{ours}", f"{timm}.{conv}", f"{timm}.bn{number}"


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
    from huggingface_hub.errors import EntryNotFoundError, HFValidationError

    constants.HF_HUB_DISABLE_TELEMETRY = True  # its environment variable counts only before the import
    try:
        return Path(hf_hub_download(name, "model.safetensors"))
    except (OSError, EntryNotFoundError, HFValidationError) as error:
        raise UserError(
            f"{_KEY}: {name} is not a local file, and could not be downloaded from Hugging Face "
            f"({str(error).splitlines()[0]}). Check the name and the connection, or fetch its "
            "model.safetensors elsewhere and give that file's path."
        ) from error


def _warn_of_other_input(cfg: Config) -> None:
    fixes = [
        f"{key} {list(wanted)}"
        for key, wanted in (("MEAN", IMAGENET_MEAN), ("STD", IMAGENET_STD))
        if not np.allclose(cfg[key][:3], wanted, atol=1e-3)
    ]
    if not cfg.AUG.TO_RGB and cfg.DATASET.IMAGE_TYPE != "gray":
        fixes.append("AUG.TO_RGB True")
    if fixes:
        logger.warning("%s was trained on RGB with ImageNet's statistics. Set %s.", _KEY, ", ".join(fixes))
