"""deploy.yaml: what a program must know to feed the exported files."""

from __future__ import annotations

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pdseg_quant.config import Config
from pdseg_quant.config.loading import checked_value, flatten
from pdseg_quant.config.yaml_file import read_settings
from pdseg_quant.data.preprocessing import Preprocessing, Size
from pdseg_quant.data.records import class_names
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.heads import without_final_softmax
from pdseg_quant.graph.shapes import infer_shapes

MANIFEST = "deploy.yaml"
REPORT, PAGE = "report.json", "report.html"
FORMAT_VERSION = 1

# Each field of deploy.yaml that a config key sets, with that key, whose rule it must follow.
_KEYS = {
    key.rpartition(".")[2]: key
    for key in (
        *("TASK", "MEAN", "STD", "EVAL_CROP_SIZE"),
        *("VIDEO.NUM_SEGMENTS", "TEST.TILE_SIZE", "TEST.TILE_OVERLAP"),
        *("DATASET.IMAGE_TYPE", "DATASET.NUM_CLASSES", "DATASET.CLASS_NAMES"),
        *("AUG.AUG_METHOD", "AUG.FIX_RESIZE_SIZE", "AUG.INF_RESIZE_VALUE", "AUG.CROP_RATIO", "AUG.TO_RGB"),
        *("FREEZE.FORMATS", "FREEZE.END_TO_END", "FREEZE.MODEL_FILENAME", "FREEZE.PARAMS_FILENAME"),
    )
}
_FLAGS = ("QUANTIZED", "FIXED_SIZE", "PROBABILITIES", "NORMALIZE_EMBEDDINGS")
_UNITS = {"segmentation": "pixels", "video": "clips"}


@dataclass(frozen=True)
class Manifest:
    preprocessing: Preprocessing
    task: str
    num_classes: int
    class_names: list[str]
    num_segments: int  # the frames whose scores make a clip's; 1 for an image
    formats: list[str]
    quantized: bool
    probabilities: bool  # the network ends in a softmax, so every file gives probabilities
    normalize_embeddings: bool  # the files do not, so whoever compares their embeddings should
    end_to_end: bool  # uint8 NHWC in and a label map out, not normalized NCHW in and scores out
    fixed_size: bool  # the files take only `size`
    tile_size: Size | tuple[()]
    tile_overlap: float
    model_filename: str
    params_filename: str
    by_paddleslim: bool = False  # matters only for writing, so it is not stored

    @classmethod
    def describing(cls, graph: Graph, cfg: Config) -> Manifest:
        preprocessing, values = Preprocessing.from_config(cfg), flatten(cfg)
        by_paddleslim = graph.quantized and cfg.QUANT.ENGINE == "paddleslim"
        settings: dict[str, Any] = {
            **{name: values[key] for name, key in _KEYS.items()},
            "CLASS_NAMES": class_names(cfg),
            "NUM_SEGMENTS": cfg.VIDEO.NUM_SEGMENTS if cfg.TASK == "video" else 1,
            "QUANTIZED": graph.quantized,
            "FIXED_SIZE": by_paddleslim or not _takes_other_sizes(graph, preprocessing.eval_crop_size),
            "PROBABILITIES": without_final_softmax(graph) is not graph,
            "NORMALIZE_EMBEDDINGS": cfg.TASK == "retrieval" and cfg.RETRIEVAL.NORMALIZE,
        }
        own = {name: settings[name.upper()] for name in _OWN_FIELDS}
        return cls(preprocessing, **own, by_paddleslim=by_paddleslim)

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        settings = _checked(folder / MANIFEST)
        return cls(
            Preprocessing.from_dict(settings), **{name: settings[name.upper()] for name in _OWN_FIELDS}
        )

    def write(self, folder: Path, final_folder: Path) -> None:
        preprocessing = self.preprocessing
        bgr = "BGRA"[: self.channels]
        own = {name.upper(): getattr(self, name) for name in _OWN_FIELDS}
        settings = {
            "FORMAT_VERSION": FORMAT_VERSION,
            **{name: list(value) if isinstance(value, tuple) else value for name, value in own.items()},
            **preprocessing.to_dict(),
            "CHANNEL_ORDER": bgr[::-1] if preprocessing.to_rgb else bgr,
            # The rest is for the legacy predictors, which also expect the size as a Python literal.
            "EVAL_CROP_SIZE": str(self.size),
            "CHANNELS": self.channels,
            "MODEL_PATH": str(final_folder),
            "USE_GPU": 1,
            "USE_PR": 0,
            "PRE_PROCESSOR": "SegPreProcessor",
            "PREDICTOR_MODE": "ANALYSIS",
            "BATCH_SIZE": 1,
        }
        text = yaml.safe_dump(
            {"DEPLOY": settings}, sort_keys=False, default_flow_style=None, allow_unicode=True
        )
        (folder / MANIFEST).write_text(text, encoding="utf-8")

    def file_input(self, images: np.ndarray) -> np.ndarray:
        """From a uint8 NHWC batch in OpenCV's channel order."""
        if not self.end_to_end:
            return self.preprocessing.normalize_batch(images)
        return np.ascontiguousarray(images[..., ::-1] if self.preprocessing.to_rgb else images)

    def class_name(self, label: int) -> str:
        return self.class_names[label] if label < len(self.class_names) else str(label)

    @property
    def per_pixel(self) -> bool:
        return self.task == "segmentation"

    @property
    def unit(self) -> str:
        """The things that the model decides on."""
        return _UNITS.get(self.task, "images")

    @property
    def size(self) -> Size:
        return self.preprocessing.eval_crop_size

    @property
    def channels(self) -> int:
        return 4 if self.preprocessing.image_type == "rgba" else 3

    @property
    def input_shape(self) -> tuple[int, ...]:
        """For one image or clip of `size`."""
        sides = self.size[::-1]
        return (1, *sides, self.channels) if self.end_to_end else (self.num_segments, self.channels, *sides)


_OWN_FIELDS = [field.name for field in fields(Manifest) if field.name.upper() in (*_KEYS, *_FLAGS)]


def _takes_other_sizes(graph: Graph, size: Size) -> bool:
    try:
        infer_shapes(graph, (2 * size[0], 2 * size[1]))
    except UserError:
        return False
    return True


def _checked(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path.parent} has no {MANIFEST}. Name a folder that `export_model` wrote.")
    stored = read_settings(path).get("DEPLOY")
    if not isinstance(stored, dict) or "FORMAT_VERSION" not in stored:
        raise UserError(f"{path} was not written by pdseg-quant. Export the checkpoint with `export_model`.")
    version = stored["FORMAT_VERSION"]
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this pdseg-quant reads up to {FORMAT_VERSION}. "
            "Upgrade pdseg-quant."
        )
    settings = {name: stored.get(name) is True for name in _FLAGS}
    for name, key in _KEYS.items():
        if name not in stored:
            raise UserError(f"{path} has no {name}. Restore it, or export again.")
        settings[name] = checked_value(key, stored[name], str(path))
    return settings
