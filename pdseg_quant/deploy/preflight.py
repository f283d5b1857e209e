"""Finds what cannot be exported before any time is spent on training."""

from __future__ import annotations

from pdseg_quant.config import Config
from pdseg_quant.deploy.folder import write_files
from pdseg_quant.deploy.interface import Interface
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.errors import RunError, UserError
from pdseg_quant.folders import scratch_folder
from pdseg_quant.graph.core import Graph


def check_exportable(frozen: Graph, cfg: Config, interface: Interface | None = None) -> None:
    with scratch_folder() as scratch:
        try:
            write_files(frozen, scratch, Manifest.describing(frozen, cfg, interface))
        except RunError as error:
            raise UserError(
                f"{error}\nChange the network, or take that format out of FREEZE.FORMATS."
            ) from None
