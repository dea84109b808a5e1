"""Findings, figures and the HTML report, generated from stored tables."""

from dissensus.report.html import build_report

__all__ = ["build_report"]
