"""The few frames that a segment network takes from a clip."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from pdseg_quant.config import Config
from pdseg_quant.data.files import pictures_among
from pdseg_quant.data.video.frame_folder import FrameFolder
from pdseg_quant.errors import UserError
from pdseg_quant.launcher import own_accelerator

VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg")


class Clip(Protocol):
    def __len__(self) -> int: ...

    def frames(self, numbers: list[int]) -> list[np.ndarray]:
        """Upright BGR, all of one size."""

    def verify(self) -> bytes:
        """Raise what training would run into, as far as can be known cheaply, and give a digest."""


@dataclass(frozen=True)
class ClipReader:
    segments: int
    image_type: str = "rgb"
    dali: bool = False
    gpu: int | None = None  # on which DALI decodes

    @classmethod
    def from_config(cls, cfg: Config) -> ClipReader:
        if dali := cfg.DATALOADER.BACKEND == "dali":
            _require_dali()
        gpu = own_accelerator("gpu") if cfg.DEVICE == "gpu" else None
        return cls(cfg.VIDEO.NUM_SEGMENTS, cfg.DATASET.IMAGE_TYPE, dali, gpu)

    def open(self, path: Path) -> Clip:
        if os.path.isdir(path):  # noqa: PTH112 (Path's raises on a long name)
            return FrameFolder(path)
        # Imported here, so that only video pays for loading FFmpeg.
        from pdseg_quant.data.video.dali import DaliFile
        from pdseg_quant.data.video.pyav import VideoFile

        return DaliFile(path, self.gpu) if self.dali else VideoFile(path)

    def read(self, path: Path, rng: np.random.Generator | None = None) -> np.ndarray:
        """uint8 THWC: a frame from each equal part of the clip, the middle one or, with `rng`, any."""
        clip = self.open(path)
        frames = clip.frames(segment_frames(len(clip), self.segments, rng))
        if copies := {"gray": 3, "mono": 1}.get(self.image_type):
            frames = [np.dstack([cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)] * copies) for frame in frames]
        return np.stack(frames)


def read_clip(path: Path, segments: int, image_type: str = "rgb") -> np.ndarray:
    """The frames that evaluation takes, as uint8 THWC."""
    return ClipReader(segments, image_type).read(Path(path))


def segment_frames(count: int, segments: int, rng: np.random.Generator | None = None) -> list[int]:
    """Frames repeat in a clip that has fewer than `segments`."""
    within = count // 2 if rng is None else rng.integers(count, size=segments)
    return ((np.arange(segments) * count + within) // segments).tolist()


def clips_among(files: list[Path], folder: Path) -> list[Path]:
    """The video files, and the folders of frames, below `folder`."""
    videos = [path for path in files if path.suffix.lower() in VIDEO_SUFFIXES]
    frame_folders = {path.parent for path in pictures_among(files)} - {folder, *(v.parent for v in videos)}
    return sorted([*videos, *frame_folders])


def _require_dali() -> None:
    try:
        import nvidia.dali  # noqa: F401
    except ImportError as error:
        raise UserError(
            f"DATALOADER.BACKEND dali needs NVIDIA DALI ({error}). Remove the key, or run: "
            "pip install 'pdseg-quant[dali]'"
        ) from None
