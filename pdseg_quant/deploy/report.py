"""Moved to pdseg_quant.report."""

from pdseg_quant.report.summary import Report
from pdseg_quant.report.table import format_report

__all__ = ["Report", "format_report"]
