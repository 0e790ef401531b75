"""The page that `evaluate --report` writes. Needs the `report` extra."""

from streamnb.report.page import render_report

__all__ = ["render_report"]
