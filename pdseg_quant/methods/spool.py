"""Batches of a tensor kept on disk, so that memory does not grow with the number of images."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from pdseg_quant.errors import RunError


class Spool:
    """Written once and read any number of times. Its file has no name, so not even a kill leaves it."""

    def __init__(self, arrays: Iterable[np.ndarray] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._places: list[tuple[int, tuple[int, ...]]] = []
        for array in arrays:
            self.append(array)

    def append(self, array: np.ndarray) -> None:
        self._places.append((self._file.seek(0, 2), array.shape))
        try:
            self._file.write(np.ascontiguousarray(array, np.float32).data)
            self._file.flush()
        except OSError as error:
            raise RunError(
                f"Cannot keep the calibration images' activations in {tempfile.gettempdir()}: "
                f"{error.strerror}. Set TMPDIR to a disk with more room, or lower QUANT.CALIBRATION_BATCHES."
            ) from None

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> np.ndarray:
        offset, shape = self._places[index]
        array = np.empty(shape, np.float32)
        self._file.seek(offset)
        self._file.readinto(array.data)
        return array

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def close(self) -> None:
        self._file.close()
