"""The findings on whether members speak as they vote."""

from collections.abc import Iterator

import polars as pl

from dissensus.report.data import RunData
from dissensus.report.formatting import format_count, format_estimate
from dissensus.report.periods import select_headline_periods
from dissensus.report.summary.finding import Finding
from dissensus.store.schemas.members import CHAMBER_SCOPE, WITHIN_PARTIES_SCOPE


def build_findings(data: RunData) -> Iterator[Finding]:
    """Yield the findings on `speech_vote_agreement`: within parties, then over all members."""
    agreement = data.add_speech_period_flags(data.load_table("speech_vote_agreement"))
    predicate = "predict their votes"
    for scope, scope_phrase in (
        (WITHIN_PARTIES_SCOPE, "Within parties"),
        (CHAMBER_SCOPE, "Over the whole chamber"),
    ):
        subject = f"{scope_phrase}, members' words"
        if (rows := select_headline_periods(agreement.filter(scope=scope))).is_empty():
            continue
        # Under no relation, half of the intervals lie above zero with a probability of at most 0.05, however the
        # periods are correlated (Markov's inequality).
        count = rows.filter(pl.col("low") > 0).height
        if 2 * count >= rows.height:
            answer = f"{subject} {predicate}" + ", so they tell more than the party label" * (
                scope != CHAMBER_SCOPE
            )
        else:
            answer = f"{subject} cannot be shown to {predicate}" + " in most periods" * bool(count)
        evidence = (
            f"The correlation is {format_estimate(rows.row(0, named=True), 'correlation')} among "
            f"{format_count(rows['n_members'][0], 'member')}."
            if rows.height == 1
            else f"The correlation averages {rows['correlation'].to_numpy().mean():z.2f}, against a placebo of "
            f"{rows['placebo'].to_numpy().mean():z.2f}. Its 95% interval lies above zero in {count} of {rows.height} "
            "periods."
        )
        yield Finding("agreement", f"{answer}.", evidence)
    if (members := data.load_table("members")).height and agreement.is_empty():
        yield Finding(
            "agreement",
            "Too few members both spoke and voted to compare their words with their votes.",
            f"The table `members` lists {members['speaker_id'].n_unique():,}.",
        )
