"""Moved to `methods`."""

from pdseg_quant.methods.norm_statistics import NormEstimator, follows_batches, with_norm_momentum

__all__ = ["NormEstimator", "follows_batches", "with_norm_momentum"]
