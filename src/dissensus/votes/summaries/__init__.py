"""Summarize posterior draws as the result tables."""
