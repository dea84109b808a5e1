"""Baseline implementations of both analyses. No script in this package imports dissensus."""
