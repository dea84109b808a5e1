"""Incremental download of the public data sources."""

from dissensus.io.download.client import FetchError
from dissensus.io.download.mirror import FetchResult, fetch_sources

__all__ = ["FetchError", "FetchResult", "fetch_sources"]
