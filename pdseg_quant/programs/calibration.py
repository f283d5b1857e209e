"""Moved to `methods`."""

from pdseg_quant.methods.calibration import calibrate

__all__ = ["calibrate"]
