"""Measure how divided a legislature is, from what its members say and how they vote."""

from dissensus.errors import (
    CheckError,
    ClusterError,
    DissensusError,
    FitError,
    InputError,
    SettingsError,
    StoreError,
    TooLittleDataError,
)
lazy from dissensus.api import Results, fit_votes, measure_members, measure_speeches, open_run

__all__ = [
    "CheckError",
    "ClusterError",
    "DissensusError",
    "FitError",
    "InputError",
    "Results",
    "SettingsError",
    "StoreError",
    "TooLittleDataError",
    "fit_votes",
    "measure_members",
    "measure_speeches",
    "open_run",
]
