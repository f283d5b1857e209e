"""Each example as the page shows it: a row of pictures, or of ranked classes."""

from __future__ import annotations

import base64
import os
from dataclasses import dataclass, field

import cv2
import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.data.images import viewable
from pdseg_quant.data.lists import as_path
from pdseg_quant.data.preprocessing import resample, resize_mask, scaled, size_of
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.samples import VerificationSamples, has_label
from pdseg_quant.report.examples import Example, Examples
from pdseg_quant.tasks.task import frames

_MODELS = ("Float", "Quantized")
_LONGEST_SIDE = 400
_CLASSES_SHOWN = 3
_COLOURS = (
    "#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948", "#9c755f", "#ff9da7",
    "#2f4b7c", "#a0cbe8", "#8cd17d", "#b6992d", "#499894", "#d37295", "#ffbe7d", "#79706e", "#7a5195",
    "#d4a6c8", "#1b6b47",
)  # fmt: skip
_UNLABELLED, _DIFFERENT = (235, 235, 235), (85, 30, 255)  # BGR


@dataclass(frozen=True)
class Panel:
    caption: str
    picture: str = ""  # a data URL
    classes: list[tuple[str, float]] = field(default_factory=list)  # with their probabilities
    correct: bool | None = None


@dataclass(frozen=True)
class Card:
    name: str
    finding: str
    panels: list[Panel]


def class_colour(label: int) -> str:
    return _COLOURS[label % len(_COLOURS)]


def cards(examples: Examples, samples: VerificationSamples, manifest: Manifest, cfg: Config) -> list[Card]:
    made, data_dir = [], f"{as_path(cfg.DATASET.DATA_DIR)}{os.sep}"
    for example in examples.chosen():
        label = example.sample["label"] if has_label(example.sample, cfg) else None
        if manifest.per_pixel:
            finding, panels = _masks(example, label, cfg.DATASET.IGNORE_INDEX)
        elif manifest.task == "retrieval":
            finding, panels = _matches(example, [samples[place] for place in examples.nearest(example)])
        else:
            finding, panels = _classes(example, label, manifest)
        made.append(
            Card(
                samples.describe(example.place).removeprefix(data_dir).replace(f"({data_dir}", "("),
                finding,
                panels,
            )
        )
    return made


def _masks(example: Example, label: np.ndarray | None, ignored: int) -> tuple[str, list[Panel]]:
    image, masks = example.sample["image"], example.predictions
    palette = np.array([list(bytes.fromhex(class_colour(k)[1:]))[::-1] for k in range(256)], np.uint8)
    panels = [Panel("Image", _photo(image))]
    if label is not None:
        panels.append(
            Panel("Truth", _drawing(np.where((label == ignored)[..., None], _UNLABELLED, palette[label])))
        )
    panels += [Panel(model, _drawing(palette[mask])) for model, mask in zip(_MODELS, masks, strict=False)]
    if len(masks) > 1:
        marked, caption, verb = masks[0] != masks[1], "Difference", "differ"
    else:
        marked, caption, verb = (masks[0] != label) & (label != ignored), "Errors", "are wrong"
    faded = 160 + viewable(image).mean(axis=2, keepdims=True) / 3
    panels.append(Panel(caption, _drawing(np.where(marked[..., None], _DIFFERENT, faded // 8 * 8))))
    return f"{example.difference:.1%} of pixels {verb}", panels


def _classes(example: Example, label: np.ndarray | None, manifest: Manifest) -> tuple[str, list[Panel]]:
    pictures = frames(example.sample["image"])
    caption = "Image" if label is None else f"Truth: {manifest.class_name(int(label))}"
    panels = [Panel(caption, _photo(pictures[len(pictures) // 2]))]
    for model, shares in zip(_MODELS, example.predictions, strict=False):
        best = np.argsort(-shares, kind="stable")[:_CLASSES_SHOWN].tolist()
        ranked = [(manifest.class_name(k), float(shares[k])) for k in best]
        panels.append(Panel(model, classes=ranked, correct=None if label is None else best[0] == int(label)))
    if len(example.predictions) == 1:
        return f"The true class gets {1 - example.difference:.1%}", panels
    changes = len({int(shares.argmax()) for shares in example.predictions}) > 1
    return f"{example.difference:.1%} of the probability moves" + (
        ", and the class changes" * changes
    ), panels


def _matches(query: Example, found: list[dict[str, np.ndarray]]) -> tuple[str, list[Panel]]:
    label = int(query.sample["label"])
    panels = [Panel(f"Query: identity {label}", _photo(query.sample["image"]))]
    for model, match in zip(_MODELS, found, strict=False):
        caption = f"{model} finds {match['label']}"
        panels.append(Panel(caption, _photo(match["image"]), correct=int(match["label"]) == label))
    return f"The embeddings have a cosine of {1 - query.difference:.4f}", panels


def _photo(image: np.ndarray) -> str:
    return _data_url("jpeg", resample(viewable(image), _shown_size(image)))


def _drawing(colours: np.ndarray) -> str:
    return _data_url("png", resize_mask(colours.astype(np.uint8), _shown_size(colours)))


def _shown_size(pixels: np.ndarray) -> tuple[int, int]:
    return scaled(size_of(pixels), min(1, _LONGEST_SIDE / max(size_of(pixels))))


def _data_url(kind: str, pixels: np.ndarray) -> str:
    return (
        f"data:image/{kind};base64,{base64.b64encode(cv2.imencode(f'.{kind}', pixels)[1].tobytes()).decode()}"
    )
