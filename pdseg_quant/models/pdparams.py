"""Reads .pdparams files, which are pickled dicts of arrays, without running what they ask for.

Not even NumPy's constructors are exposed, since an object array built on chosen bytes can run code too.
Stand-ins collect the shape, type and bytes instead.
"""

from __future__ import annotations

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from pdseg_quant.errors import UserError

_NUMBER_TYPES = ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1")


def read_pdparams(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        try:
            # Python 2 wrote an array's bytes as text. Latin-1 gives them back unchanged.
            entries = _Unpickler(file, encoding="latin1").load()
            return {str(name): value.array for name, value in entries.items() if isinstance(value, _Array)}
        except _Refused as error:
            raise UserError(
                f"{path} holds more than named arrays of numbers ({error}); it is not loaded."
            ) from None
        except Exception as error:  # pickle sets no limit to what damaged input may raise
            raise UserError(
                f"{path} is cut short, damaged or not a .pdparams file ({error}). Copy or download it again."
            ) from error


class _Refused(Exception):
    pass


class _DType:
    def __init__(self, code: str, *_flags: Any) -> None:
        if code not in _NUMBER_TYPES:
            raise _Refused(f"an array of type {code}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    def __init__(self, *_placeholders: Any) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, fortran_order, data = state
        values = np.frombuffer(_to_bytes(data) if isinstance(data, str) else data, kind.dtype)
        shaped = values.reshape(shape, order="F" if fortran_order else "C")
        self.array = shaped.astype(kind.dtype.newbyteorder("="), order="C")


def _to_bytes(text: str = "", _encoding: str = "latin1") -> bytes:
    return text.encode("latin1")


_STAND_INS = {
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy._core.multiarray", "_reconstruct"): _Array,
    ("numpy", "ndarray"): _Array,
    ("numpy", "dtype"): _DType,
    ("_codecs", "encode"): _to_bytes,
    ("__builtin__", "bytes"): _to_bytes,
    ("collections", "OrderedDict"): OrderedDict,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _STAND_INS:
            raise _Refused(f"it calls {module}.{name}")
        return _STAND_INS[module, name]
