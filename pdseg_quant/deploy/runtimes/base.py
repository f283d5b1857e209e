"""What the rest of the package needs of a runtime."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pdseg_quant.deploy.interface import Interface, RunFile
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
    simulates: ClassVar[bool] = False  # another runtime stands in for it, so it is not timed at all

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest

    @property
    def interface(self) -> Interface | None:
        """That of the source file, if this file has it. If not, it takes NCHW and gives class scores."""
        return None

    @property
    def runs_on_device(self) -> bool:
        """Whether this machine is of the kind that the file is for, so that its time here counts."""
        return self.manifest.target == "x86"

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
        """From `Manifest.file_input` to the file's first output. The result is valid until the next call."""

    @abstractmethod
    def tensors(self, batch: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        """Results of the named nodes, the last being the output, in the file as it lies on disk.

        Each is real values, or a quantizer's integers.
        """

    def misshown(self, graph: Graph) -> set[str]:
        """The nodes for which `tensors` would give other values than the file computes."""
        return set()

    @abstractmethod
    def kernels(self, batch: np.ndarray) -> Kernels: ...

    def load_in_default_precision(self, threads: int | None = None) -> tuple[str, Run] | None:
        """If the runtime's default on this CPU is not float32: that type, and the file run in it."""
        return None

    def device_figures(self) -> dict[str, Any]:
        """What its device's own tools say of the file, as fields of the report."""
        return {}


class ReplacingRuntime(Runtime):
    """One whose file, if `quantize` wrote it, has the input and all the outputs of the source file."""

    @property
    def interface(self) -> Interface | None:
        return self.manifest.interface

    @abstractmethod
    def open(self, threads: int | None = None) -> RunFile:
        """The file as it is. Its results are valid until the next call."""

    def load(self, threads: int | None = None) -> Run:
        run_file = self.open(threads)
        return lambda batch: self.run(run_file, batch)[0]

    def run(self, run_file: RunFile, batch: np.ndarray) -> list[np.ndarray]:
        """All results for `Manifest.file_input`, whatever layout and batch size the file takes."""
        return self.interface.run(run_file, batch) if self.interface else list(run_file(batch))

    def names_in_file(self, nodes: Sequence[str]) -> list[str]:
        return list(map(self.interface.inner_name, nodes) if self.interface else nodes)
