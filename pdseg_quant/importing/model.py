"""What reading a model file gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph


class SizeNeeded(UserError):
    """The file takes images of any size, and none was given."""


class Port(NamedTuple):
    """An input or an output, as the file declares it."""

    name: str
    dtype: str
    sides: tuple[int | str, ...]  # a side that may vary has a name, which may be empty


@dataclass(frozen=True)
class SourceModel:
    """The Graph computes all of the file's outputs as they are, from NCHW images of any batch size."""

    graph: Graph
    image: Port
    channels_last: bool  # of the file's input; the Graph then starts by moving them there
    outputs: tuple[Port, ...]
    error: float  # the largest relative difference from the file that the check found
