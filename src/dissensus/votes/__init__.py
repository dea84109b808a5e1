"""Estimate dimensions, blocs and positions from roll calls.

A vote passes through `data`, `batching`, `initialization`, `inference`, `posterior` and `summaries`, in that order.
`fit` calls these stages, and `labels` then labels the dimensions.
"""

from dissensus.votes.data import Chamber, build_chamber
from dissensus.votes.fit import VoteModelResult, fit_vote_model
from dissensus.votes.inference.cmdstan import compile_vote_model

__all__ = ["Chamber", "VoteModelResult", "build_chamber", "compile_vote_model", "fit_vote_model"]
