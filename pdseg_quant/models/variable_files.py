"""Reads weights saved as one file per variable, where a `/` in a name made a folder.

A file is 16 zero bytes (two versions and no LoD levels), the length of a TensorDesc message, that message,
and the raw values.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pdseg_quant.errors import UserError

_HEADER = bytes(16)
_DTYPES = {0: "?", 1: "<i2", 2: "<i4", 3: "<i8", 4: "<f2", 5: "<f4", 6: "<f8", 20: "u1", 21: "i1"}


def read_variable_folder(folder: Path) -> dict[str, np.ndarray]:
    """Files of other kinds, such as a saved program or a note, are passed over."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and not path.name.startswith("."))
    return {path.relative_to(folder).as_posix(): _read(path) for path in files if _starts_as_variable(path)}


def _starts_as_variable(path: Path) -> bool:
    with path.open("rb") as file:
        return _HEADER.startswith(file.read(len(_HEADER)))


def _read(path: Path) -> np.ndarray:
    first, *others = read_tensors(path)
    if others:
        raise UserError(
            f"{path} holds several tensors without their names, as an exported model's weights do. "
            "Give the model file beside it, or the checkpoint that it was exported from."
        )
    return first


def read_tensors(path: Path) -> list[np.ndarray]:
    """Those of one file. An inference model's file is all its variables' files in a row."""
    data, end = path.read_bytes(), 0
    tensors: list[np.ndarray] = []
    try:
        while end < len(data) or not tensors:
            (length,) = struct.unpack_from("<I", data, end + len(_HEADER))
            start = end + len(_HEADER) + 4 + length
            # Each number of the message follows its field's tag: first the type, then each dimension.
            code, *shape = list(_varints(data[start - length : start]))[1::2]
            tensors.append(np.frombuffer(data, _DTYPES[code], math.prod(shape), start).reshape(shape).copy())
            end = start + tensors[-1].nbytes
    except (struct.error, ValueError, KeyError, OverflowError) as error:
        raise UserError(
            f"The weight file {path} is cut short or damaged. Copy or download it again."
        ) from error
    return tensors


def _varints(message: bytes) -> Iterator[int]:
    value = shift = 0
    for byte in message[:256]:  # a sound message is far shorter
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield value
            value = shift = 0
