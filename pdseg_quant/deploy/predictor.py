"""Masks, classes or embeddings from an exported folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pdseg_quant.config.loading import checked_value
from pdseg_quant.data.memory import enough_memory
from pdseg_quant.data.preprocessing import Size, resize_mask, size_of
from pdseg_quant.data.video.clips import read_clip, segment_frames
from pdseg_quant.deploy.endings import RAW
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.runtimes import runtimes_for
from pdseg_quant.deploy.runtimes.base import Runtime
from pdseg_quant.deploy.scoring import batched, file_outputs, file_scorer, prediction_of
from pdseg_quant.deploy.sources import PathLike, find_inputs
from pdseg_quant.errors import UserError
from pdseg_quant.tasks.predictions import network_input, probabilities

_TOP_K = 5


class TopClass(NamedTuple):
    label: int
    name: str  # the label as text, if the classes have no names
    probability: float


class Predictor:
    """Runs an exported model with the preprocessing that it was trained with.

    `runtime` is one of the exported formats: by default `onnx`, or else the first. Tiling defaults to what
    the model was exported with; `tile_size=()` turns it off. Tiles are cut from the image at its own size.
    One Predictor serves one thread at a time.
    """

    def __init__(
        self,
        folder: PathLike,
        runtime: str | None = None,
        *,
        top_k: int | None = None,
        tile_size: tuple[int, ...] | None = None,
        tile_overlap: float | None = None,
        threads: int | None = None,
    ) -> None:
        folder = Path(folder).expanduser()
        manifest = Manifest.read(folder)
        tiling = {"tile_size": tile_size, "tile_overlap": tile_overlap}
        given = {name: value for name, value in tiling.items() if value is not None}
        if given and not manifest.per_pixel:
            raise UserError(f"Tiles are for segmentation, and {folder} is for {manifest.task}.")
        if top_k is not None and manifest.task not in ("classification", "video"):
            raise UserError(f"top_k is for classifiers, and {folder} is for {manifest.task}.")
        for name, count in (("top_k", top_k), ("threads", threads)):
            if count is not None and count < 1:
                raise UserError(f"{name} must be at least 1, not {count}.")
        checked = {name: checked_value(f"TEST.{name.upper()}", given[name], "Predictor") for name in given}
        self._manifest, self._top_k = replace(manifest, **checked), top_k or _TOP_K
        self._prediction = prediction_of(self._manifest)
        chosen = _chosen_runtime(folder, runtime, self._manifest)
        if chosen.interface and chosen.interface.meaning == "labels":
            self._top_k = 1  # the file tells nothing of the other classes
        self._run: Callable[[np.ndarray], Any] = (file_outputs if manifest.task == RAW else file_scorer)(
            chosen, threads
        )

    def predict(self, source: np.ndarray | PathLike) -> Any:
        """For an image or a clip, as a path or as a uint8 array in OpenCV's channel order (for
        `bands`, an array of height, width and bands, in the files' units):

        - segmentation: the class of each pixel, as uint8 at the image's size;
        - classification and video: a list of `TopClass`, the likeliest first;
        - retrieval: the float32 embedding, of length 1 under RETRIEVAL.NORMALIZE;
        - any other model from `quantize`: each of the file's outputs by name, as it is for this one image.
        """
        return next(self.predict_each([source]))

    def predict_each(self, sources: Iterable[np.ndarray | PathLike]) -> Iterator[Any]:
        """What `predict` gives for each source. Small images are run in batches."""
        for batch in batched(map(self._input, sources), self._prediction):
            names, images, sizes = zip(*batch, strict=True)
            with enough_memory(names[0], self._prediction.memory_fix):
                results = self._results(images, sizes)
            yield from results

    def predict_all(self, source: PathLike | Iterable[PathLike]) -> Iterator[tuple[Path, Any]]:
        """Each path and its prediction, for an image or clip, a folder, a list file, or several of those."""
        paths = find_inputs(
            [source] if isinstance(source, str | os.PathLike) else source, self._manifest.task
        )
        return zip(paths, self.predict_each(paths), strict=True)

    def _results(self, images: Sequence[np.ndarray], sizes: Sequence[Size]) -> list[Any]:
        manifest = self._manifest
        if manifest.interface and manifest.task == RAW:
            outputs = self._run(network_input(images, manifest.preprocessing))
            ports = manifest.interface.outputs
            return [{port.name: np.array(output) for port, output in zip(ports, outputs, strict=True)}]
        return list(map(self._result, self._prediction.predict(self._run, images), sizes))

    def _result(self, predicted: np.ndarray, size: Size) -> np.ndarray | list[TopClass]:
        manifest = self._manifest
        if manifest.per_pixel:
            return resize_mask(predicted, size)
        if manifest.task == "retrieval":
            return predicted
        shares, best = probabilities(predicted), np.argsort(-predicted, kind="stable")[: self._top_k]
        if manifest.interface and manifest.interface.meaning == "multi_label":
            shares = (1 + np.tanh(predicted / 2)) / 2
        return [TopClass(label, manifest.class_name(label), float(shares[label])) for label in best.tolist()]

    def _input(self, source: np.ndarray | PathLike) -> tuple[object, np.ndarray, Size]:
        """What to call `source` in a message, and then what `_resized` gives."""
        name = f"an array of shape {source.shape}" if isinstance(source, np.ndarray) else source
        with enough_memory(name, "Free some memory, or use a smaller image."):
            return name, *self._resized(source)

    def _resized(self, source: np.ndarray | PathLike) -> tuple[np.ndarray, Size]:
        """The image or the clip's frames as the network takes them, and the size that they had."""
        manifest, preprocessing = self._manifest, self._manifest.preprocessing
        if manifest.task != "video":
            image = self._image(source)
            return self._prediction.resize(image), size_of(image)
        if not isinstance(source, np.ndarray):
            frames = list(
                read_clip(Path(source).expanduser(), manifest.num_segments, preprocessing.image_type)
            )
        elif source.ndim == 4 and len(source):
            frames = [self._image(source[i]) for i in segment_frames(len(source), manifest.num_segments)]
        else:
            raise UserError(f"A clip must have the shape (frames, height, width, 3), not {source.shape}.")
        return np.stack([preprocessing.resize(frame) for frame in frames]), size_of(frames[0])

    def _image(self, image: np.ndarray | PathLike) -> np.ndarray:
        preprocessing = self._manifest.preprocessing
        if isinstance(image, np.ndarray):
            return preprocessing.from_array(image)
        return preprocessing.read(Path(image).expanduser())


def _chosen_runtime(folder: Path, runtime: str | None, manifest: Manifest) -> Runtime:
    name = (runtime or ("onnx" if "onnx" in manifest.formats else manifest.formats[0])).lower()
    if name not in manifest.formats:
        raise UserError(
            f"{folder} has no file for the runtime {name!r}. Choose {' or '.join(manifest.formats)}, "
            "or export again with that format in FREEZE.FORMATS."
        )
    candidates = runtimes_for(name, folder, manifest)
    chosen = next((c for c in candidates if all(path.is_file() for path in c.files)), None)
    if chosen is None:
        needed = " and ".join(path.name for path in candidates[-1].files)
        raise UserError(f"The runtime {name} needs {needed} in {folder}. Copy the whole exported folder.")
    return chosen
