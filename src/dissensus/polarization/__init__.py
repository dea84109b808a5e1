"""Polarization measures and tests on speeches. Inputs are arrays and tables; outputs are tables."""

from dissensus.polarization.documents import SamplingDesign
from dissensus.polarization.measures import get_unmeasurable_reason, measure_period, measure_transfer
from dissensus.polarization.period import PeriodData, PeriodResult

__all__ = [
    "PeriodData",
    "PeriodResult",
    "SamplingDesign",
    "get_unmeasurable_reason",
    "measure_period",
    "measure_transfer",
]
