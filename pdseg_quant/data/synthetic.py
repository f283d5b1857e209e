"""Generated data sets for each task, which a tiny network learns in a few hundred steps."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from pdseg_quant.data.masks import write_image, write_mask
from pdseg_quant.data.preprocessing import Size
from pdseg_quant.data.sampler import random_stream

CLASS_NAMES = ("background", "disc", "square", "triangle")
_CORNERS = (32, 4, 3)
_COLOURS = ((60, 70, 200), (70, 180, 70), (200, 110, 50))  # BGR


def write_shapes(folder: Path, train: int = 64, val: int = 16, size: int | Size = 64, seed: int = 0) -> None:
    """Write images/, labels/, train.txt and val.txt. `size` is a side, or (width, height)."""
    width, height = (size, size) if isinstance(size, int) else size
    folder.mkdir(parents=True, exist_ok=True)
    for stream, (split, count) in enumerate((("train", train), ("val", val))):
        lines = []
        for index in range(count):
            image, mask = _scene(width, height, random_stream(seed, stream, index))
            name = f"{split}_{index:04d}.png"
            write_image(folder / "images" / name, image)
            write_mask(folder / "labels" / name, mask)
            lines.append(f"images/{name} labels/{name}\n")
        (folder / f"{split}.txt").write_text("".join(lines), encoding="utf-8")


def write_classes(
    folder: Path, train: int = 64, val: int = 32, classes: int = 4, size: int = 32, seed: int = 0
) -> None:
    """Write train/CLASS/, val/CLASS/, train.txt, val.txt and labels.txt."""
    for stream, (split, count) in enumerate((("train", train), ("val", val))):
        labels, rng = np.arange(count) % classes, random_stream(seed, stream)
        _write_split(folder, split, labels, ".png", _picture_writer(classes, size, rng))
    _write_names(folder, classes)


def write_identities(
    folder: Path, train: int = 8, unseen: int = 4, images: int = 8, size: int = 32, seed: int = 0
) -> None:
    """Write train.txt for `train` identities, and gallery.txt and query.txt for `unseen` others.

    Each identity has `images` pictures. Of an unseen one's, a quarter are queries.
    """
    total, queries = train + unseen, max(1, images // 4)
    looks = random_stream(seed).permutation(total)  # so that the unseen lie among the seen
    write = _picture_writer(total, size, random_stream(seed, 0))
    for split, identities, each in (
        ("train", range(train), images),
        ("gallery", range(train, total), images - queries),
        ("query", range(train, total), queries),
    ):
        labels = np.tile(identities, each)
        _write_split(folder, split, labels, ".png", lambda path, label: write(path, looks[label]))


def write_clips(
    folder: Path,
    train: int = 12,
    val: int = 6,
    classes: int = 3,
    size: int = 32,
    frames: int = 8,
    seed: int = 0,
) -> None:
    """Like `write_classes`, with VP9 video files."""
    rng = random_stream(seed)

    def write(path: Path, label: int) -> None:
        write_video(
            path, np.stack([_disc(label / classes, size, rng) for _ in range(frames)]), deadline="realtime"
        )

    for split, count in (("train", train), ("val", val)):
        _write_split(folder, split, np.arange(count) % classes, ".mp4", write)
    _write_names(folder, classes)


def write_video(path: Path, frames: np.ndarray, codec: str = "libvpx-vp9", **options: str) -> None:
    """Encode uint8 THWC, in BGR, at 10 frames a second."""
    import av

    with av.open(str(path), "w") as container:
        stream = cast(av.VideoStream, container.add_stream(codec, 10, options))
        stream.height, stream.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
        container.mux(stream.encode())


def _write_split(
    folder: Path, split: str, labels: np.ndarray, suffix: str, write: Callable[[Path, int], None]
) -> None:
    lines = []
    for index, label in enumerate(labels.tolist()):
        name = f"{split}/class_{label:02d}/{split}_{index:04d}{suffix}"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write(folder / name, label)
        lines.append(f"{name} {label}\n")
    (folder / f"{split}.txt").write_text("".join(lines), encoding="utf-8")


def _write_names(folder: Path, classes: int) -> None:
    (folder / "labels.txt").write_text("".join(f"class_{i:02d}\n" for i in range(classes)), encoding="utf-8")


def _picture_writer(classes: int, size: int, rng: np.random.Generator) -> Callable[[Path, int], None]:
    return lambda path, label: write_image(path, _disc(label / classes, size, rng))


def _disc(hue: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """Its colour is what tells the class, so that flips and crops keep it."""
    image = _clouds(size, size, rng)
    colour = 128 + 100 * np.cos(2 * np.pi * (hue + np.arange(3) / 3)) + rng.normal(0, 6, 3)
    centre = (size * rng.uniform(0.35, 0.65, 2)).astype(int).tolist()
    cv2.circle(image, centre, round(size * rng.uniform(0.28, 0.4)), colour.tolist(), cv2.FILLED)
    return _grainy(image, rng)


def _clouds(width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    coarse = rng.uniform(70, 170, (4, 4, 1)) + rng.normal(0, 10, (4, 4, 3))
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def _grainy(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (image + rng.normal(0, 16, image.shape)).clip(0, 255).astype(np.uint8)


def _scene(width: int, height: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    image = _clouds(width, height, rng)
    mask = np.zeros((height, width), np.uint8)
    for kind in rng.permutation(len(_CORNERS)).tolist():
        angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, _CORNERS[kind], endpoint=False)
        radius = min(width, height) * rng.uniform(0.16, 0.26) * (1 + kind / 5)  # so that the areas are alike
        centre = rng.uniform(0.15, 0.85, 2) * (width, height)
        corners = centre + radius * np.column_stack((np.cos(angles), np.sin(angles)))
        cv2.fillConvexPoly(mask, corners.round().astype(np.int32), kind + 1)
        image[mask == kind + 1] = _COLOURS[kind] + rng.normal(0, 15, 3)
    return _grainy(image, rng), mask
