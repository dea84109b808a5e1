"""Predict members' voting positions from their words, and measure how well the two agree."""

from dissensus.agreement.correlation import MIN_MEMBERS, MIN_TOKENS, measure_agreement

__all__ = ["MIN_MEMBERS", "MIN_TOKENS", "measure_agreement"]
