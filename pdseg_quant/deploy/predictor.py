"""Masks from an exported folder."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from pdseg_quant.config.loading import checked_value
from pdseg_quant.data.decoding import PICTURE_SUFFIXES
from pdseg_quant.data.images import read_image
from pdseg_quant.data.lists import read_list
from pdseg_quant.data.preprocessing import resize_mask, size_of
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes import runtimes_for
from pdseg_quant.deploy.scoring import best_classes, file_scorer, image_scores
from pdseg_quant.errors import UserError

PathLike = str | os.PathLike[str]


class Predictor:
    """Runs an exported model with the preprocessing that it was trained with.

    `runtime` is one of the exported formats: by default `onnx`, or else the first. Tiling defaults to what
    the model was exported with; `tile_size=()` turns it off. One Predictor serves one thread at a time.
    """

    def __init__(
        self,
        folder: PathLike,
        runtime: str | None = None,
        *,
        tile_size: tuple[int, ...] | None = None,
        tile_overlap: float | None = None,
        threads: int | None = None,
    ) -> None:
        folder = Path(folder).expanduser()
        manifest = Manifest.read(folder)
        tiling = {"tile_size": tile_size, "tile_overlap": tile_overlap}
        given = {name: value for name, value in tiling.items() if value is not None}
        checked = {name: checked_value(f"TEST.{name.upper()}", given[name], "Predictor") for name in given}
        self._manifest = replace(manifest, **checked)
        if threads is not None and threads < 1:
            raise UserError(f"threads must be at least 1, not {threads}.")
        name = (runtime or ("onnx" if "onnx" in manifest.formats else manifest.formats[0])).lower()
        if name not in manifest.formats:
            raise UserError(
                f"{folder} has no file for the runtime {name!r}. Choose {' or '.join(manifest.formats)}, "
                "or export again with that format in FREEZE.FORMATS."
            )
        candidates = runtimes_for(name, folder, self._manifest)
        chosen = next((c for c in candidates if all(path.is_file() for path in c.files)), None)
        if chosen is None:
            needed = " and ".join(path.name for path in candidates[-1].files)
            raise UserError(f"The runtime {name} needs {needed} in {folder}. Copy the whole exported folder.")
        self._scorer = file_scorer(chosen, threads)

    def predict(self, image: np.ndarray | PathLike) -> np.ndarray:
        """The class of each pixel, as uint8 at the image's size. An array is uint8, as OpenCV reads it."""
        preprocessing = self._manifest.preprocessing
        if isinstance(image, np.ndarray):
            pixels = self._conformed(image)
        else:
            pixels = read_image(Path(image).expanduser(), preprocessing.image_type)
        scores = image_scores(self._scorer, preprocessing.resize(pixels), self._manifest)
        return resize_mask(best_classes(scores), size_of(pixels))

    def predict_all(self, source: PathLike | Iterable[PathLike]) -> Iterator[tuple[Path, np.ndarray]]:
        """Each image's path and mask, for an image, a folder, a list file, or several of those."""
        sources = [source] if isinstance(source, str | os.PathLike) else source
        for path in find_images(sources):
            yield path, self.predict(path)

    def _conformed(self, image: np.ndarray) -> np.ndarray:
        channels = self._manifest.channels
        if (
            image.dtype != np.uint8
            or not image.size
            or not (image.shape[2:] == (channels,) or (image.ndim, channels) == (2, 3))
        ):
            raise UserError(
                f"An image must be a uint8 array of shape (height, width, {channels}), as cv2.imread gives, "
                f"not {image.dtype} of shape {image.shape}."
            )
        if image.ndim == 3 and self._manifest.preprocessing.image_type == "gray":
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image


def find_images(
    sources: Iterable[PathLike], data_dir: PathLike | None = None, separator: str = " "
) -> list[Path]:
    """Folders are searched to any depth. A list's paths start at `data_dir`, or else at the list's folder."""
    images = []
    for source in (Path(source).expanduser() for source in sources):
        if source.is_dir():
            found = sorted(
                path for path in source.rglob("*") if _is_image(path.relative_to(source)) and path.is_file()
            )
            if not found:
                raise UserError(f"{source} holds no image ({', '.join(PICTURE_SUFFIXES)}).")
            images += found
        elif not source.exists():
            raise UserError(f"{source} does not exist. Name an image, a folder or a list of images.")
        elif source.suffix.lower() in PICTURE_SUFFIXES:
            images.append(source)
        else:
            entries = read_list(source, Path(data_dir or source.parent), separator, need_labels=False)
            images += [entry.image for entry in entries]
    return images


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES and not any(part.startswith(".") for part in path.parts)
