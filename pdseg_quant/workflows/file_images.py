"""The images of `quantize`: which there are, and which to fit on and to measure on."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.data.images import read_image
from pdseg_quant.data.preprocessing import Size, size_of
from pdseg_quant.data.starter import masks_among
from pdseg_quant.deploy.sources import find_inputs
from pdseg_quant.engine.inference_images import image_count
from pdseg_quant.errors import UserError

log = logging.getLogger(__name__)

_HELD_OUT_SHARE, _HELD_OUT_BATCHES = 0.25, 12  # the least share of the images, and the most of them
_FEW_IMAGES = 8
_SIZES_SAMPLED, _LARGEST_OWN_SIZE = 32, 2**20  # images, and pixels


def find_images(data: Path) -> list[Path]:
    """Those in a folder, but for any masks, or those of a list, whose labels may be classes or masks."""
    if not data.is_dir():
        try:
            return list(dict.fromkeys(find_inputs([data], "classification")))
        except UserError:
            return list(dict.fromkeys(find_inputs([data], "segmentation")))
    pictures = find_inputs([data], "classification")
    masks = masks_among(data, pictures)
    if len(masks) == len(pictures):
        raise UserError(f"{data} holds only masks, such as {pictures[0]}. Name the folder of the images.")
    if masks:
        log.info(f"Leaving out {len(masks)} masks, such as {min(masks)}.")
    return [path for path in pictures if path not in masks]


def common_size(images: Sequence[Path]) -> Size | None:
    """The one size of a sample of the images, unless it is too large to be meant for a network."""
    sample = images[:: math.ceil(len(images) / _SIZES_SAMPLED)]
    size = size_of(read_image(sample[0], "bands"))
    alike = (size_of(read_image(image, "bands")) == size for image in sample[1:])
    return size if math.prod(size) <= _LARGEST_OWN_SIZE and all(alike) else None


def split_images(images: Sequence[Path], cfg: Config) -> tuple[list[Path], list[Path]]:
    """Those to fit on and those to measure on, drawn by SEED. A single image leaves none to measure on."""
    shuffled = [images[index] for index in np.random.default_rng(cfg.SEED).permutation(len(images))]
    wanted = image_count(cfg.EVAL_CROP_SIZE, cfg.QUANT.CALIBRATION_BATCHES)
    most = cfg.FREEZE.VERIFY_IMAGES or image_count(cfg.EVAL_CROP_SIZE, _HELD_OUT_BATCHES)
    held = min(max(math.ceil(_HELD_OUT_SHARE * len(images)), len(images) - wanted), most, len(images) - 1)
    if len(images) < _FEW_IMAGES:
        log.warning(
            f"There are few images ({len(images)}), so both the fit and its measure are rough. This size can "
            f"use {wanted + most}; they need no labels."
        )
    return shuffled[held:][:wanted], sorted(shuffled[:held])
