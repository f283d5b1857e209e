"""The `infer` command's work: choose the inputs, predict this rank's share, write the results."""

from __future__ import annotations

import csv
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.config.keys import KEYS
from pdseg_quant.data.lists import SEARCH_SPLITS, as_path, has_list, list_path
from pdseg_quant.data.masks import encode_mask
from pdseg_quant.data.parallel import map_ahead
from pdseg_quant.deploy.endings import RAW
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.predictor import Predictor, TopClass
from pdseg_quant.deploy.sources import find_inputs
from pdseg_quant.errors import UserError
from pdseg_quant.launcher import own_rank, rank_count
from pdseg_quant.outputs import Outputs
from pdseg_quant.progress import track
from pdseg_quant.signals import unwinding_on_signals

log = logging.getLogger(__name__)

_LOGGED = 10  # so many predictions are also shown
_WRITERS = 4  # threads
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def infer(
    cfg: Config,
    sources: Sequence[str],
    output_dir: Path | None = None,
    model_dir: str | None = None,
    runtime: str | None = None,
    top_k: int | None = None,
    threads: int | None = None,
) -> tuple[int, Path]:
    """Write this rank's share of the predictions. Return how many, and their file or folder."""
    folder = Path(model_dir or cfg.FREEZE.SAVE_DIR).expanduser()
    manifest, rank, ranks = Manifest.read(folder), own_rank(), rank_count()
    output_dir = (output_dir or Path("masks" if manifest.per_pixel else "predictions")).expanduser()
    inputs = _inputs(cfg, sources, manifest.task)
    share = inputs[rank::ranks]
    # Each rank checks the files of all, so that none starts if another must refuse.
    suffix = {"segmentation": ".png", RAW: ".npz"}.get(manifest.task)  # where each image has its own file
    masks = mask_paths(inputs, output_dir.resolve(), suffix) if suffix else {}
    embeds = manifest.task == "retrieval"
    parts = [f"-{number + 1}-of-{ranks}" for number in range(ranks)] if ranks > 1 else [""]
    tables = [output_dir / (f"embeddings{part}.npz" if embeds else f"classes{part}.csv") for part in parts]
    outputs = Outputs("choose another --output_dir")
    outputs.check(masks.values() or tables)

    tile_size, overlap = cfg.TEST.TILE_SIZE or None, cfg.TEST.TILE_OVERLAP
    if not tile_size and overlap == KEYS["TEST.TILE_OVERLAP"].default:
        overlap = None  # as exported
    predictor = Predictor(
        folder, runtime, top_k=top_k, tile_size=tile_size, tile_overlap=overlap, threads=threads
    )
    unit = "clips" if manifest.task == "video" else "images"
    results = track(zip(share, predictor.predict_each(share), strict=True), "Predicting", len(share), unit)
    if suffix:
        encode: Callable[[Any], bytes] = encode_mask if manifest.per_pixel else _encode_arrays
        _write_masks(outputs, ((masks[image], encode(result)) for image, result in results))
        return len(share), output_dir
    with outputs.writing(tables[rank]) as draft:
        (_write_embeddings if embeds else _write_classes)(draft, results)
    return len(share), tables[rank]


def _inputs(cfg: Config, sources: Sequence[str], task: str) -> list[Path]:
    dataset = cfg.DATASET
    own_dir = KEYS["DATASET.DATA_DIR"].default != dataset.DATA_DIR
    data_dir = dataset.DATA_DIR if own_dir or not sources else None
    found = find_inputs(sources or _default_sources(dataset, task), task, data_dir, dataset.SEPARATOR)
    # Not resolved: a link keeps its own name.
    return list(dict.fromkeys(Path(os.path.abspath(path)) for path in found))  # noqa: PTH100


def _default_sources(dataset: Config, task: str) -> list[Path]:
    """The test split, or else the validation data."""
    for splits in (["test"], SEARCH_SPLITS if task == "retrieval" else ["val"]):
        if all(has_list(dataset, split) for split in splits):
            return [list_path(dataset, split) for split in splits]
        folders = [as_path(dataset.DATA_DIR) / split for split in splits]
        if task != "segmentation" and all(folder.is_dir() for folder in folders):
            return folders
    raise UserError("Name what to predict with --input: an image or clip, a folder or a list.")


def _write_masks(outputs: Outputs, files: Iterable[tuple[Path, bytes]]) -> None:
    """On threads, because syncing a file can take longer than predicting the next."""
    with unwinding_on_signals(), ThreadPoolExecutor(_WRITERS) as threads:
        for _ in map_ahead(threads, lambda file: outputs.write(*file), files, _WRITERS):
            pass


def _encode_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    """An .npz file. `np.savez` would take an output called `file` for its own argument."""
    with ZipFile(content := BytesIO(), "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)
    return content.getvalue()


def _write_classes(path: Path, results: Iterable[tuple[Path, list[TopClass]]]) -> None:
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        table = csv.writer(file)
        table.writerow(["path", "rank", "label", "name", "probability"])
        for index, (source, classes) in enumerate(results):
            for rank, (label, name, probability) in enumerate(classes, 1):
                text = f"'{name}" if name.startswith(_FORMULA_STARTS) else name  # or a spreadsheet runs it
                table.writerow([source, rank, label, text, f"{probability:.6f}"])
            if index < _LOGGED:
                log.info(f"{source.name}: {', '.join(f'{c.name} {c.probability:.1%}' for c in classes)}")


def _write_embeddings(path: Path, results: Iterable[tuple[Path, np.ndarray]]) -> None:
    embeddings = {str(source): embedding for source, embedding in results}
    with path.open("wb") as file:
        np.savez(
            file,
            paths=np.array(list(embeddings), str),
            embeddings=np.array(list(embeddings.values()), np.float32),
        )


def mask_paths(images: list[Path], output_dir: Path, suffix: str = ".png") -> dict[Path, Path]:
    """STEM.png. Images that share a stem keep their folders and suffix, so no mask replaces another."""
    if any(image.resolve().is_relative_to(output_dir) for image in images):
        raise UserError(
            f"Some of the images are in {output_dir}, where masks could replace them or be taken for images. "
            "Choose an output folder outside the input."
        )
    root = Path(os.path.commonpath([image.parent for image in images]))
    short = {image: f"{image.stem}{suffix}" for image in images}
    full = {image: f"{image.relative_to(root)}{suffix}" for image in short}
    uses = Counter(name.casefold() for names in (short, full) for name in names.values())
    return {
        image: output_dir / (name if uses[name.casefold()] == 1 else full[image])
        for image, name in short.items()
    }
