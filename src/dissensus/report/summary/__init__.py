"""The findings of a run. Each leads with its answer, and claims only what intervals and placebos support."""

from dissensus.report.data import RunData
from dissensus.report.summary import agreement, speeches, votes
from dissensus.report.summary.finding import Finding
from dissensus.store.runs import Run


def build_findings(data: RunData) -> list[Finding]:
    """Return the findings on `data`: those on speeches, on votes, and on both."""
    return [*speeches.build_findings(data), *votes.build_findings(data), *agreement.build_findings(data)]


def summarize_run(run: Run) -> list[str]:
    """Return the findings of `run` as short paragraphs."""
    return [str(finding) for finding in build_findings(RunData(run))]
