"""Moved to `pdseg_quant.importing.user_programs`."""

from pdseg_quant.importing.user_programs import convert, quant_aware

__all__ = ["convert", "quant_aware"]
