"""The `infer` command's work: choose the images, name their masks, write them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from pdseg_quant.config import Config
from pdseg_quant.config.keys import KEYS
from pdseg_quant.data.lists import has_list, list_path
from pdseg_quant.data.masks import write_mask
from pdseg_quant.deploy.predictor import Predictor, find_images
from pdseg_quant.errors import UserError


def infer(
    cfg: Config,
    sources: Sequence[str],
    output_dir: Path,
    model_dir: str | None = None,
    runtime: str | None = None,
    threads: int | None = None,
) -> int:
    """Write a palette PNG for each image, or for this rank's share of them, and return how many."""
    masks = mask_paths(_images(cfg, sources), output_dir.expanduser().resolve())
    rank, ranks = (
        int(os.environ.get("PADDLE_TRAINER_ID", "0")),
        int(os.environ.get("PADDLE_TRAINERS_NUM", "1")),
    )
    share = list(masks.items())[rank::ranks]  # named first, so that no two ranks choose one name
    tile_size, overlap = cfg.TEST.TILE_SIZE or None, cfg.TEST.TILE_OVERLAP
    if not tile_size and overlap == KEYS["TEST.TILE_OVERLAP"].default:
        overlap = None  # as exported
    folder = model_dir or cfg.FREEZE.SAVE_DIR
    predictor = Predictor(folder, runtime, tile_size=tile_size, tile_overlap=overlap, threads=threads)
    for image, mask in tqdm(share, "Predicting", leave=False, disable=rank > 0 or None):
        write_mask(mask, predictor.predict(image))
    return len(share)


def _images(cfg: Config, sources: Sequence[str]) -> list[Path]:
    dataset = cfg.DATASET
    lists = [list_path(dataset, split) for split in ("test", "val") if has_list(dataset, split)]
    if not sources and not lists:
        raise UserError("Name the images with --input: an image, a folder or a list.")
    own_dir = KEYS["DATASET.DATA_DIR"].default != dataset.DATA_DIR
    data_dir = dataset.DATA_DIR if own_dir or not sources else None
    images = find_images(sources or lists[:1], data_dir, dataset.SEPARATOR)
    return [Path(os.path.abspath(image)) for image in images]  # noqa: PTH100 (a link keeps its own name)


def mask_paths(images: list[Path], output_dir: Path) -> dict[Path, Path]:
    """STEM.png. Images that share a stem keep their folders and suffix, so no mask replaces another."""
    if any(image.resolve().is_relative_to(output_dir) for image in images):
        raise UserError(
            f"Some of the images are in {output_dir}, where masks could replace them or be taken for images. "
            "Choose an output folder outside the input."
        )
    root = Path(os.path.commonpath([image.parent for image in images]))
    short = {image: f"{image.stem}.png" for image in images}
    full = {image: f"{image.relative_to(root)}.png" for image in short}
    uses = Counter(name.casefold() for names in (short, full) for name in names.values())
    return {
        image: output_dir / (name if uses[name.casefold()] == 1 else full[image])
        for image, name in short.items()
    }
