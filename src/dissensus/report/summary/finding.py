"""The Finding class."""

from dataclasses import dataclass

WARNING = "warning"
"""The `question` of a finding that qualifies all the others."""


@dataclass(frozen=True)
class Finding:
    """An answer of one sentence to the `question` of that name, and the evidence for it."""

    question: str
    answer: str
    evidence: str = ""

    def __str__(self) -> str:
        return f"{self.answer} {self.evidence}".strip()
