"""Moved to `methods`."""

from pdseg_quant.methods.pruning import prune_on_images

__all__ = ["prune_on_images"]
