"""A clip that is stored as a folder of pictures."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from pdseg_quant.data.files import find_files, pictures_among
from pdseg_quant.data.images import read_image
from pdseg_quant.errors import UserError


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
        return list(_read_alike(self._paths[number] for number in numbers))

    def verify(self) -> bytes:
        digest = hashlib.sha256()
        for frame in _read_alike(self._paths):
            digest.update(frame.data)
        return digest.digest()


def _read_alike(paths: Iterable[Path]) -> Iterator[np.ndarray]:
    shape = None
    for path in paths:
        frame = read_image(path, "rgb")
        if frame.shape != (shape := shape or frame.shape):
            raise UserError(
                f"{path} is {frame.shape[1]}x{frame.shape[0]}, but earlier frames are {shape[1]}x{shape[0]}. "
                "Give a clip's frames one size."
            )
        yield frame
