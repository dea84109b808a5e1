"""The result type of validation checks, and the location of the real data."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Metric:
    """A named measurement with optional inclusive bounds. Without bounds it is informational."""

    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    def is_within_bounds(self) -> bool:
        """Return whether `value` satisfies `at_least` and `at_most`. NaN satisfies neither."""
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    def __str__(self) -> str:
        bounds = ((">=", self.at_least), ("<=", self.at_most))
        limits = ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)
        status = "" if not limits else "ok" if self.is_within_bounds() else "MISSED"
        return f"{self.name:<78} {self.value:>10.5g}  {limits:<24} {status}".rstrip()


def get_data_path(path: str) -> Path:
    """Return `path` under DISSENSUS_TEST_DATA. Raises SystemExit if the variable is unset."""
    if not (root := os.environ.get("DISSENSUS_TEST_DATA")):
        raise SystemExit("Set DISSENSUS_TEST_DATA to the directory of real data: see docs/contributing.md.")
    return Path(root, path)
