"""What the rest of the package needs of a runtime."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.graph.core import Graph

Run = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Kernels:
    """What a runtime really runs, after its own optimizations."""

    integer_layers: int  # convolutions and matrix products
    float_layers: list[str]  # those that run in float, as the runtime names them
    casts: int  # steps that only turn floats into integers or back


class Runtime(ABC):
    """One runtime, and its files in one exported folder."""

    title: ClassVar[str]
    version: ClassVar[str]
    packs_weights: ClassVar[bool] = True  # those of at most PACKED_BITS take less than a byte each

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest

    @property
    def gives_probabilities(self) -> bool:
        """Whether the output is the softmax of the scores."""
        return self.manifest.probabilities

    @property
    @abstractmethod
    def files(self) -> list[Path]:
        """The first is the one to open."""

    @abstractmethod
    def write(self, graph: Graph) -> None: ...

    @abstractmethod
    def load(self, threads: int | None = None) -> Run:
        """The file as a function of its input. Its result is valid until the next call."""

    @abstractmethod
    def tensors(self, batch: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        """Results of the named nodes, the last being the output, in the file as it lies on disk.

        Each is real values, or a quantizer's integers.
        """

    @abstractmethod
    def kernels(self, batch: np.ndarray) -> Kernels: ...
