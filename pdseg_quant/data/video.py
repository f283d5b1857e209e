"""Clips, as video files or folders of frames, and the few frames that a segment network takes from each."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from pdseg_quant.data.files import find_files, pictures_among
from pdseg_quant.data.images import read_image
from pdseg_quant.errors import UserError

VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg")


class Clip(Protocol):
    def __len__(self) -> int: ...

    def frames(self, numbers: list[int]) -> list[np.ndarray]:
        """Upright BGR."""


def read_clip(
    path: Path,
    segments: int,
    image_type: str = "rgb",
    rng: np.random.Generator | None = None,
    backend: str = "default",
) -> np.ndarray:
    """uint8 THWC: a frame from each equal part of the clip, the middle one or, with `rng`, any."""
    clip = open_clip(Path(path), backend)
    frames = clip.frames(segment_frames(len(clip), segments, rng))
    if len({frame.shape for frame in frames}) > 1:
        raise UserError(f"The frames of {path} differ in size. Give them one size.")
    if image_type == "gray":
        frames = [cv2.cvtColor(cv2.cvtColor(f, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR) for f in frames]
    return np.stack(frames)


def segment_frames(count: int, segments: int, rng: np.random.Generator | None = None) -> list[int]:
    """Frames repeat in a clip that has fewer than `segments`."""
    within = count // 2 if rng is None else rng.integers(count, size=segments)
    return ((np.arange(segments) * count + within) // segments).tolist()


def open_clip(path: Path, backend: str = "default") -> Clip:
    if os.path.isdir(path):  # noqa: PTH112 (Path's raises on a long name)
        return FrameFolder(path)
    from pdseg_quant.data.video_files import VideoFile  # only video should pay for loading FFmpeg

    return VideoFile(path)


def clips_among(files: list[Path], folder: Path) -> list[Path]:
    """The video files, and the folders of frames, below `folder`."""
    videos = [path for path in files if path.suffix.lower() in VIDEO_SUFFIXES]
    frame_folders = {path.parent for path in pictures_among(files)} - {folder, *(v.parent for v in videos)}
    return sorted([*videos, *frame_folders])


class FrameFolder:
    """Pictures in the order of their names, 9.jpg before 10.jpg."""

    def __init__(self, folder: Path) -> None:
        pictures = [path for path in pictures_among(find_files(folder)) if path.parent == folder]
        if not pictures:
            raise UserError(f"{folder} holds no frames. Name a video file, or a folder of pictures.")
        self._paths = sorted(pictures, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(20), p.name))

    def __len__(self) -> int:
        return len(self._paths)

    def frames(self, numbers: list[int]) -> list[np.ndarray]:
        return [read_image(self._paths[number], "rgb") for number in numbers]
