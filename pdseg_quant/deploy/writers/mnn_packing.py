"""Weights of few bits in an MNN file, which its converter stores as whole bytes.

MNN keeps a layer's weights as their shape, a table of values, and an index for each weight that is as wide
as the table needs. The converter always lists all 256 values. MNN loads a shorter table just as well.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable

import numpy as np

_EVERY_VALUE = np.arange(-128, 128).astype(np.int8)


def with_packed_weights(model: bytes, weights: Iterable[np.ndarray]) -> bytes:
    """Shorten each weight's entry where it lies. Converting the result again drops the bytes left unused."""
    for weight in weights:
        whole, packed = _entry(weight, _EVERY_VALUE), _entry(weight, np.union1d(weight, [0, 1]))
        model = model.replace(whole, packed.ljust(len(whole), b"\0"))
    return model


def _entry(weight: np.ndarray, table: np.ndarray) -> bytes:
    shape, width = (len(weight), weight[0].size), (len(table) - 1).bit_length()
    header = struct.pack("<B2HB" if max(shape) < 2**16 else "<B2IB", 2, *shape, len(table) % 256)
    indices = np.searchsorted(table, weight.ravel()).astype(np.uint8)
    bits = np.unpackbits(indices[:, None], axis=1)[:, -width:]
    content = header + table.astype(np.int8).tobytes() + np.packbits(bits).tobytes()
    return struct.pack("<I", len(content)) + content
