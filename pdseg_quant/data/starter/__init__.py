"""`init`: from a folder of data to lists, class names and a config that trains."""

from pdseg_quant.data.formats import masks_among
from pdseg_quant.data.starter.writing import write_starter

__all__ = ["masks_among", "write_starter"]
