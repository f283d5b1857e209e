"""deploy.yaml: what a program must know to feed the exported files."""

from __future__ import annotations

import functools
import hashlib
import json
import textwrap
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pdseg_quant.config import Config
from pdseg_quant.config.loading import checked_value, flatten
from pdseg_quant.config.rules import SIZE
from pdseg_quant.config.yaml_file import parse_settings, read_at_most
from pdseg_quant.data.preprocessing import Preprocessing, Size
from pdseg_quant.data.records import class_names
from pdseg_quant.deploy.contents import MANIFEST, SCRIPT, Contents, file_names
from pdseg_quant.deploy.endings import RAW, scores_graph
from pdseg_quant.deploy.interface import Interface
from pdseg_quant.deploy.paddleseg import deploy_section
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.heads import without_final_softmax
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.outputs import sha256_of
from pdseg_quant.tasks.sides import size_multiple

FORMAT_VERSION = 2
_MAX_BYTES = 16 * 2**20  # room for about 500,000 class names

# Each field of deploy.yaml that a config key sets, with that key, whose rule it must follow.
_KEYS = {
    key.rpartition(".")[2]: key
    for key in (
        *("TASK", "MEAN", "STD", "EVAL_CROP_SIZE"),
        *("VIDEO.NUM_SEGMENTS", "TEST.TILE_SIZE", "TEST.TILE_OVERLAP"),
        *("DATASET.IMAGE_TYPE", "DATASET.NUM_CLASSES", "DATASET.CLASS_NAMES"),
        *("AUG.AUG_METHOD", "AUG.FIX_RESIZE_SIZE", "AUG.INF_RESIZE_VALUE", "AUG.CROP_RATIO", "AUG.TO_RGB"),
        *("FREEZE.FORMATS", "FREEZE.END_TO_END", "FREEZE.MODEL_FILENAME", "FREEZE.PARAMS_FILENAME"),
        *("TEST.PROTOCOL", "FREEZE.OUTPUT_OP", "QUANT.TARGET"),
    )
}
_OPTIONAL = ("PROTOCOL", "OUTPUT_OP")  # written only where they are set
_FLAGS = ("QUANTIZED", "FIXED_SIZE", "PROBABILITIES", "NORMALIZE_EMBEDDINGS")
# Only legacy PaddleSeg's predictors read these, and their users set them by hand.
_LEGACY_DEFAULTS = {
    "MODEL_PATH": ".",
    "USE_GPU": 0,
    "USE_PR": 0,
    "PRE_PROCESSOR": "SegPreProcessor",
    "PREDICTOR_MODE": "ANALYSIS",
    "BATCH_SIZE": 1,
}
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
    size_multiple: Size | tuple[()]  # sides differ from `size` by multiples of these; format 1 does not say
    tile_size: Size | tuple[()]
    tile_overlap: float
    model_filename: str
    params_filename: str
    interface: Interface | None = None  # of the file that `quantize` was given
    protocol: dict[str, Any] | None = None  # PaddleSeg 2.x's resizing and test-time augmentation
    output_op: str | None = None  # ends the Paddle model, for PaddleSeg 2.x's deploy script
    target: str = "x86"  # that it was quantized for
    by_paddleslim: bool = False  # matters only for writing, so it is not stored
    contents: Contents = field(default_factory=lambda: Contents({}))  # of the folder that it was read from

    @classmethod
    def describing(cls, graph: Graph, cfg: Config, interface: Interface | None = None) -> Manifest:
        preprocessing, values = Preprocessing.from_config(cfg), flatten(cfg)
        by_paddleslim = graph.quantized and cfg.QUANT.ENGINE == "paddleslim"
        gives_values = interface is not None and interface.meaning == "values"
        task = RAW if gives_values and cfg.TASK != "retrieval" else cfg.TASK
        size, per_pixel, quantized = preprocessing.eval_crop_size, task == "segmentation", graph.quantized
        if interface and not gives_values:
            graph = scores_graph(graph, per_pixel, size)
        multiple = size_multiple(graph, size) if per_pixel else None
        fixed_size = by_paddleslim or not (multiple if per_pixel else _takes_other_sizes(graph, size))
        fixed_size |= "litert" in cfg.FREEZE.FORMATS or (interface is not None and interface.has_fixed_side)
        settings: dict[str, Any] = {
            **{name: values[key] for name, key in _KEYS.items()},
            "TASK": task,
            "CLASS_NAMES": cfg.DATASET.CLASS_NAMES if interface else class_names(cfg),
            "NUM_SEGMENTS": cfg.VIDEO.NUM_SEGMENTS if cfg.TASK == "video" else 1,
            "QUANTIZED": quantized,
            "FIXED_SIZE": fixed_size,
            "SIZE_MULTIPLE": () if fixed_size else multiple or (),
            "PROBABILITIES": without_final_softmax(graph) is not graph,
            "NORMALIZE_EMBEDDINGS": cfg.TASK == "retrieval" and cfg.RETRIEVAL.NORMALIZE,
        }
        own = {name: settings[name.upper()] for name in _OWN_FIELDS}
        return cls(preprocessing, **own, interface=interface, by_paddleslim=by_paddleslim)

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        path = folder / MANIFEST
        stored = _stored(path)
        settings = _checked(stored, path)
        own = {name: settings[name.upper()] for name in _OWN_FIELDS}
        contents = _contents(stored, settings, path)
        return cls(
            Preprocessing.from_dict(settings), **own, interface=settings["INTERFACE"], contents=contents
        )

    def write(self, folder: Path, final_folder: Path) -> None:
        """Describe the files in `folder`. Legacy keys that were set by hand in `final_folder` are kept."""
        names = file_names(self.formats, self.model_filename, self.params_filename)
        files = [folder / name for name in names if name != MANIFEST and (folder / name).is_file()]
        preprocessing = self.preprocessing
        own = {name.upper(): getattr(self, name) for name in _OWN_FIELDS}
        own = {name: value for name, value in own.items() if value or name not in _OPTIONAL}
        settings = {
            "FORMAT_VERSION": FORMAT_VERSION,
            **{name: list(value) if isinstance(value, tuple) else value for name, value in own.items()},
            **preprocessing.to_dict(),
            **({"INTERFACE": self.interface.to_dict()} if self.interface else {}),
            "CHANNEL_ORDER": preprocessing.channel_order,
            # The rest is for the legacy predictors, which also expect the size as a Python literal.
            "EVAL_CROP_SIZE": str(self.size),
            "CHANNELS": self.channels,
            **_LEGACY_DEFAULTS,
            **_set_by_hand(final_folder / MANIFEST),
        }
        checksums = {path.name: sha256_of(path) for path in files}
        checksums[MANIFEST] = _settings_checksum(settings)
        sections = {**self._for_paddleseg(), "DEPLOY": settings}
        text = yaml.safe_dump(sections, sort_keys=False, default_flow_style=None, allow_unicode=True)
        listed = yaml.safe_dump({"SHA256": checksums}, sort_keys=False, allow_unicode=True)  # a line each
        content = (text + textwrap.indent(listed, "  ")).encode()
        if len(content) > _MAX_BYTES:
            raise UserError(f"{MANIFEST} would be over {_MAX_BYTES >> 20} MB. Shorten the class names.")
        (folder / MANIFEST).write_bytes(content)

    def _for_paddleseg(self) -> dict[str, Any]:
        if not (self.protocol and self.output_op and "paddle" in self.formats):
            return {}
        files, fixed = (self.model_filename, self.params_filename), self.size if self.fixed_size else None
        return {"Deploy": deploy_section(files, self.preprocessing, self.protocol, self.output_op, fixed)}

    def file_input(self, images: np.ndarray) -> np.ndarray:
        """From an NHWC batch of what `Preprocessing.read` gives."""
        if not self.end_to_end:
            return self.preprocessing.normalize_batch(images)
        if images.dtype != np.uint8:  # TEST.PROTOCOL resizes in float
            images = images.round().clip(0, 255).astype(np.uint8)
        return np.ascontiguousarray(images[..., ::-1] if self.preprocessing.to_rgb else images)

    def class_name(self, label: int) -> str:
        return self.class_names[label] if label < len(self.class_names) else str(label)

    @property
    def per_pixel(self) -> bool:
        return self.task == "segmentation"

    @property
    def has_classes(self) -> bool:
        return self.task not in ("retrieval", RAW)

    @property
    def unit(self) -> str:
        """The things that the model decides on."""
        return _UNITS.get(self.task, "images")

    @property
    def size(self) -> Size:
        return self.preprocessing.eval_crop_size

    @property
    def channels(self) -> int:
        return self.preprocessing.channels

    @property
    def input_shape(self) -> tuple[int, ...]:
        """For one image or clip of `size`."""
        sides = self.size[::-1]
        return (1, *sides, self.channels) if self.end_to_end else (self.num_segments, self.channels, *sides)


_OWN_FIELDS = [
    each.name for each in fields(Manifest) if each.name.upper() in (*_KEYS, *_FLAGS, "SIZE_MULTIPLE")
]


def _takes_other_sizes(graph: Graph, size: Size) -> bool:
    try:
        infer_shapes(graph, (2 * size[0], 2 * size[1]))
    except UserError:
        return False
    return True


def is_as_exported(path: Path) -> bool:
    """Whether an export wrote this deploy.yaml, and no setting but the legacy keys has changed since."""
    try:
        stored = _stored(path)
        checksums = _contents(stored, _checked(stored, path), path).checksums
    except UserError:
        return False
    return checksums.get(MANIFEST, "") in (None, _settings_checksum(stored["DEPLOY"]))  # format 1 has none


def _settings_checksum(settings: dict[str, Any]) -> str:
    """Of the values, so that an editor's or a script's way of saving them does not matter."""
    free = (*_LEGACY_DEFAULTS, "SHA256")
    fixed = sorted((str(name), value) for name, value in settings.items() if name not in free)
    return hashlib.sha256(json.dumps(fixed, default=str).encode()).hexdigest()


def _set_by_hand(path: Path) -> dict[str, Any]:
    try:
        settings = _stored(path)["DEPLOY"]
    except UserError:
        return {}
    keys = list(_LEGACY_DEFAULTS)
    if settings["FORMAT_VERSION"] == 1:  # which itself wrote USE_GPU 1 and an absolute path
        keys.remove("USE_GPU")
        if Path(str(settings.get("MODEL_PATH"))).is_absolute():
            keys.remove("MODEL_PATH")
    return {key: settings[key] for key in keys if key in settings}


def _stored(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path.parent} has no {MANIFEST}. Name a folder that `export_model` wrote.")
    stored = _parsed(read_at_most(path, _MAX_BYTES, "manifest", "Copy it again, or export again."), path)
    if not isinstance(stored.get("DEPLOY"), dict) or "FORMAT_VERSION" not in stored["DEPLOY"]:
        raise UserError(f"{path} was not written by pdseg-quant. Export the checkpoint with `export_model`.")
    version = stored["DEPLOY"]["FORMAT_VERSION"]
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this pdseg-quant reads up to {FORMAT_VERSION}. "
            "Upgrade pdseg-quant."
        )
    return stored


_parsed = functools.lru_cache(1)(parse_settings)  # a command reads it often, and many names take seconds


def _checked(stored: dict[str, Any], path: Path) -> dict[str, Any]:
    deploy = {"TARGET": "x86", **stored["DEPLOY"]}  # format 1 has no other
    settings: dict[str, Any] = {name: deploy.get(name) is True for name in _FLAGS}
    try:
        settings["SIZE_MULTIPLE"] = SIZE.normalize(deploy.get("SIZE_MULTIPLE", ()))
    except ValueError:
        raise UserError(
            f"SIZE_MULTIPLE in {path} must be {SIZE.expects}. Restore it, or export again."
        ) from None
    try:
        settings["INTERFACE"] = Interface.from_dict(deploy["INTERFACE"]) if "INTERFACE" in deploy else None
    except (LookupError, TypeError, ValueError):
        raise UserError(f"INTERFACE in {path} is damaged. Restore it, or quantize again.") from None
    for name, key in _KEYS.items():
        if name not in deploy and name not in _OPTIONAL:
            raise UserError(f"{path} has no {name}. Restore it, or export again.")
        is_raw = (name, deploy.get(name)) == ("TASK", RAW) and settings["INTERFACE"]
        settings[name] = RAW if is_raw else checked_value(key, deploy.get(name), str(path))
    return settings


def _contents(stored: dict[str, Any], settings: dict[str, Any], path: Path) -> Contents:
    checksums: Any = stored["DEPLOY"].get("SHA256")
    if stored["DEPLOY"]["FORMAT_VERSION"] == 1:
        names = file_names(settings["FORMATS"], settings["MODEL_FILENAME"], settings["PARAMS_FILENAME"])
        checksums = dict.fromkeys(name for name in names if name != SCRIPT)
    elif not isinstance(checksums, dict):
        raise UserError(f"{path} has no SHA256, so it is cut short. Restore it, or export again.")
    else:
        checksums = {str(name): str(checksum) for name, checksum in checksums.items()}
    # A later export deletes these files, so none may lie outside the folder.
    return Contents({name: checksum for name, checksum in checksums.items() if Path(name).name == name})
