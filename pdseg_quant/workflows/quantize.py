"""`quantize`: from a model file and a folder of images to a verified file that replaces it."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.config.loading import Overrides
from pdseg_quant.config.model_files import is_model_file
from pdseg_quant.config.paddleseg.translation import exported_settings
from pdseg_quant.config.targets import check_served
from pdseg_quant.data.class_lists import Record
from pdseg_quant.data.preprocessing import Preprocessing, Size
from pdseg_quant.deploy.endings import RAW, ending_of
from pdseg_quant.deploy.exporting import SourceFile
from pdseg_quant.deploy.folder import check_export_folder, replacing_export
from pdseg_quant.deploy.interface import Interface
from pdseg_quant.deploy.preflight import check_exportable
from pdseg_quant.deploy.runtimes.source_file import metadata_of
from pdseg_quant.deploy.sources import PathLike
from pdseg_quant.deploy.summary import Report
from pdseg_quant.engine.inference_images import inference_images
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.importing.files import open_model_file
from pdseg_quant.importing.model import SizeNeeded, SourceModel
from pdseg_quant.launcher import rank_count
from pdseg_quant.methods.post_training import post_training
from pdseg_quant.programs.kernels import on_chosen_kernels
from pdseg_quant.progress import Progress, track
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings
from pdseg_quant.workflows.export import save_report, weights_digest, write_model
from pdseg_quant.workflows.file_images import common_size, find_images, split_images
from pdseg_quant.workflows.file_settings import config_for, stated_settings

log = logging.getLogger(__name__)


def quantize(
    model: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    mean: Sequence[float] | float | None = None,
    std: Sequence[float] | float | None = None,
    bgr: bool = False,
    size: Sequence[int] | None = None,
    overrides: Overrides = (),
) -> Report:
    """Quantize a model file on the images in `data`, with no training, and return the report of `out`.

    `mean` and `std` are required, but for a folder that PaddleSeg 2.x exported. They apply to pixel / 255,
    in the model's channel order, which is RGB unless `bgr`. `size` is (width, height). `out`/model.onnx has
    the input and the outputs of `model`.
    """
    path, folder = Path(model).expanduser(), Path(out).expanduser().resolve()
    path, exported = exported_settings(path) or (path, {})
    _check(path)
    stated = stated_settings(overrides, mean, std, bgr, size, exported)
    images = find_images(Path(data).expanduser())
    with Progress(f"Reading {path}"):
        source, size = _opened(path, stated.get("EVAL_CROP_SIZE"), images)
    cfg, interface = config_for(path, source.graph.channels, ending_of(source, size), size, stated, folder)
    interface = replace(_with_true_sides(interface, source.graph, path), metadata=metadata_of(path))
    return _quantize(cfg, path, source, interface, images, folder)


@on_chosen_kernels
def _quantize(
    cfg: Config, path: Path, source: SourceModel, interface: Interface, images: Sequence[Path], folder: Path
) -> Report:
    check_export_folder(folder, cfg)
    placed = _placed(source.graph, cfg, interface, path)
    fitting, held_out = split_images(images, cfg)
    log.info(f"{_description(path, cfg, interface)} Fitting on {len(fitting)} of {len(images)} images.")
    with replacing_export(folder) as draft:
        read = Preprocessing.from_config(cfg).read
        for image in track(held_out, "Reading images", unit="images", announce=False):
            read(image)  # a damaged one is found now, and not after the fit
        batches = inference_images(cfg, [Record(image, None, "--data") for image in fitting])
        quant = cfg.QUANT
        fitted = post_training(
            placed,
            batches,
            cfg.DEVICE,
            steps=quant.POST_TRAINING,
            method=quant.CALIBRATION,
            percentile=quant.CALIBRATION_PERCENTILE,
            full_integer=QuantSettings.from_config(quant).target.full_integer,
        )
        given = SourceFile(path, interface, held_out or fitting)
        manifest, measured, examples = write_model(fitted, source.graph, cfg, draft, given)
        measured["float_model"]["checkpoint"] = str(path.absolute())
        facts = {
            "recipe": cfg.RECIPE,
            "checkpoint": str(path.absolute()),
            "student": 1,
            "weights_sha256": weights_digest(fitted),
            "fit": {"images": len(fitting), "held_out": len(held_out)},
        }
        return save_report(facts | measured, examples, manifest, draft, folder)


def _check(path: Path) -> None:
    if not (path.is_file() and is_model_file(path)):
        raise UserError(
            f"{path} {'is no model file' if path.exists() else 'does not exist'}. Name an .onnx file, or a "
            "Paddle model's .json or .pdmodel. For a checkpoint, use train_quant with QUANT.NUM_EPOCHS 0."
        )
    if rank_count() > 1:
        raise UserError("quantize runs on one rank. Start it without a launcher.")


def _opened(path: Path, asked: Size | None, images: Sequence[Path]) -> tuple[SourceModel, Size]:
    """The model, and the size to fit at: the one asked for, the file's, or the one that all images have."""
    if not asked:
        try:
            source = open_model_file(path)
        except SizeNeeded:
            if (asked := common_size(images)) is None:
                raise
            log.info(f"Without --size, {path} gets the images' own size, {asked[0]}x{asked[1]}.")
        else:
            height, width = _sides(source.image.sides, source.channels_last)
            return source, (int(width), int(height))
    source = open_model_file(path, asked)
    height, width = _sides(source.image.sides, source.channels_last)
    if any(isinstance(own, int) and own != side for own, side in zip((width, height), asked, strict=True)):
        raise UserError(
            f"--size is {asked[0]} {asked[1]}, but {path} takes a width of {_shown(width)} and a height of "
            f"{_shown(height)}. Give those, or export the model with dynamic axes."
        )
    return source, asked


def _sides(shape: Sequence[int | str], channels_last: bool) -> Sequence[int | str]:
    return shape[1:3] if channels_last else shape[2:]


def _shown(side: int | str) -> object:
    return side if isinstance(side, int) else "any size"


def _with_true_sides(interface: Interface, graph: Graph, path: Path) -> Interface:
    """A Graph that holds for one size alone must not pass for the source at another."""
    sides = list(interface.image.sides)
    spatial = slice(1, 3) if interface.channels_last else slice(2, 4)
    if graph.size is None or sides[spatial] == [*graph.size[::-1]]:
        return interface
    log.warning(
        f"{path} declares a dynamic size, but can be read for one size only. The quantized file takes "
        f"{graph.size[0]}x{graph.size[1]} images alone."
    )
    sides[spatial] = graph.size[::-1]
    return replace(interface, image=interface.image._replace(sides=tuple(sides)))


def _placed(graph: Graph, cfg: Config, interface: Interface, path: Path) -> Graph:
    """With its quantizers, once it is known that every format can take it."""
    check_served(cfg.FREEZE.FORMATS, cfg.QUANT.TARGET, cfg.QUANT.SCHEME)
    placed = place_quantizers(graph, QuantSettings.from_config(cfg.QUANT))
    if not placed.quantized:
        raise UserError(f"{path} has no convolution or linear layer that these settings would quantize.")
    with Progress("Checking that the network can be written", announce=False):
        check_exportable(freeze(placed, all_outputs=True), cfg, interface)
    return placed


def _description(path: Path, cfg: Config, interface: Interface) -> str:
    (width, height), classes = cfg.EVAL_CROP_SIZE, cfg.DATASET.NUM_CLASSES
    order = Preprocessing.from_config(cfg).channel_order.replace("AS_STORED", "multi-band")
    kind = RAW if interface.meaning == "values" and cfg.TASK != "retrieval" else cfg.TASK
    gives = {
        "segmentation": f"a mask of {classes} classes",
        "classification": f"one of {classes} classes",
        "retrieval": "an embedding",
        RAW: "values that are neither a mask nor a class",
    }[kind]
    takes = f"{width}x{height} {order} images with mean {cfg.MEAN} and std {cfg.STD}"
    return f"{path.name} takes {takes}, and gives {gives}."
