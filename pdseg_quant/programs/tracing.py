"""Moved to `pdseg_quant.importing.tracing`."""

from pdseg_quant.importing.tracing import trace_model

__all__ = ["trace_model"]
