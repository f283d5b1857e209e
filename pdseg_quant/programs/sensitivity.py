"""Moved to `methods`."""

from pdseg_quant.methods.sensitivity import layer_sensitivity

__all__ = ["layer_sensitivity"]
