"""The findings of the vote analysis."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from dissensus.report.blocs import load_period_blocs, summarize_blocs
from dissensus.report.data import RunData
from dissensus.report.formatting import format_count, format_enumeration, format_estimate
from dissensus.report.periods import get_latest_row, select_headline_periods
from dissensus.report.summary.finding import WARNING, Finding

_LISTED_COUNT = 3


def build_findings(data: RunData) -> list[Finding]:
    """Return the vote findings on `data`: convergence, parties, dimensions, blocs, shifts and fit."""
    if "votes" not in data.run.manifests:
        return []
    if not data.vote_diagnostics.get("has_conflict", True):
        evidence = "The votes are no better explained by one dimension than by none."
        return [Finding(WARNING, "No line of conflict was found.", evidence)]
    warning = Finding(
        WARNING, "The vote model has not converged.", "Its results are provisional and change with the seed."
    )
    return [
        *([] if data.vote_diagnostics["converged"] else [warning]),
        *_describe_party_gaps(data),
        *_describe_dimensions(data),
        *_describe_blocs(data),
        *_describe_shifts(data),
        *_describe_fit(data),
        *_describe_holdout_scores(data),
        *_describe_surprising_votes(data),
    ]


def _describe_party_gaps(data: RunData) -> Iterator[Finding]:
    """Yield both gaps of the largest pair. Only the standardized gap detects a common divergence of all members."""
    periods = data.periods["votes"]
    measures = {
        "standardized_gap": ("standardized gap", "standard deviations within the parties"),
        "gap": ("gap on the linked scale", "standard deviations of all positions"),
    }
    for measure, (name, unit) in measures.items():
        if (gaps := data.load_party_gaps(measure)).is_empty():
            continue
        series = select_headline_periods(gaps.filter(pair=gaps["pair"][0]))
        first, latest = series[[0, -1]].iter_rows(named=True)
        subject = f"{name} between {latest['pair']}"
        if series.height == 1:
            yield Finding(
                "parties",
                f"In {periods.format_row(latest)}, the {subject} is {latest['value']:.2f}.",
                f"In {unit}, it is {format_estimate(latest, level=90)}.",
            )
            continue
        verdict = "cannot be shown to have changed"
        if latest["low"] > first["high"] or latest["high"] < first["low"]:
            verdict = "widened" if latest["value"] > first["value"] else "narrowed"
        yield Finding(
            "parties",
            f"The {subject} {verdict} from {periods.format_row(first)} to {periods.format_row(latest)}.",
            f"In {unit}, it was {format_estimate(first, level=90)} and is {format_estimate(latest, level=90)}.",
        )


def _describe_dimensions(data: RunData) -> Iterator[Finding]:
    salience, series = data.load_table("salience"), select_headline_periods(data.load_table("dimensionality"))
    if series.is_empty() or salience.is_empty():
        return
    latest, periods = series.row(-1, named=True), data.periods["votes"]
    top = salience.filter(period=latest["period"]).sort(-pl.col("mean"), "dimension").row(0, named=True)
    dimension = data.dimensions.filter(dimension=top["dimension"]).row(0, named=True)
    label = " It sets {poles} ({peak_periods}).".format_map(dimension).replace(" vs. ", " against ") * bool(
        dimension["poles"]
    )
    label += f" Its roll calls mention: {dimension['words']}." * bool(dimension["words"])
    if data.dimensions.height == 1:
        yield Finding("dimensions", "The fit has a single dimension of voting.", label.strip())
        return
    yield Finding(
        "dimensions",
        f"In {periods.format_row(latest)}, votes divide along {latest['effective_dimensions']:.1f} effective "
        "dimensions.",
        f"Dimension {top['dimension']} has the largest salience, {format_estimate(top, 'mean', level=90)}.{label}",
    )
    extremes = series.sort("effective_dimensions", "period_order")[[0, -1]]
    if extremes["effective_dimensions"].diff()[1] >= 0.1:
        lowest, highest = (
            f"{row['effective_dimensions']:.1f} in {periods.format_row(row)}"
            for row in extremes.iter_rows(named=True)
        )
        yield Finding("dimensions", f"Effective dimensions range from {lowest} to {highest}.")


def _describe_blocs(data: RunData) -> Iterator[Finding]:
    members, scope = data.voters, "The"
    if members.is_empty():
        return
    if (period_blocs := load_period_blocs(data)).height:
        latest = get_latest_row(data.load_table("dimensionality"))
        members, scope = (
            period_blocs.filter(period=latest["period"]),
            f"In {data.periods['votes'].format_row(latest)}, the",
        )
    blocs = summarize_blocs(members).sort("n_members", "bloc", descending=[True, False])
    if blocs.height < 2:
        yield Finding("blocs", f"{scope} votes give no evidence of separate blocs.")
        return
    sizes = [
        f"{size:,} ({text})"
        for size, text in blocs.select("n_members", "description").head(_LISTED_COUNT).rows()
    ]
    yield Finding(
        "blocs",
        f"{scope} {members.height:,} voters form {blocs.height} blocs.",
        f"{'The largest' if blocs.height > _LISTED_COUNT else 'They'} have {format_enumeration(sizes)} members.",
    )


def _describe_shifts(data: RunData) -> Iterator[Finding]:
    shifts, periods = data.load_voter_table("shifts"), data.periods["votes"]
    if shifts.is_empty():
        if (
            "shifts" in data.run.table_names
            and periods.table.height > 1
            and data.vote_diagnostics.get("drift")
        ):
            yield Finding("movement", "No voter can be shown to have moved, at a 5% false discovery rate.")
        return
    largest = shifts.sort(-pl.col("change").abs(), "period_order", "voter").head(_LISTED_COUNT)
    moves = "; ".join(
        f"{row['label']} by {row['change']:+.2f} in {periods.format_phrase(row['period'])}"
        for row in largest.iter_rows(named=True)
    )
    yield Finding(
        "movement",
        f"{format_count(shifts['voter'].n_unique(), 'voter')} moved, in {format_count(shifts.height, 'shift')} at a 5% "
        "false discovery rate.",
        f"{'The largest, in' if shifts.height > _LISTED_COUNT else 'In'} standard deviations: {moves}.",
    )


def _describe_fit(data: RunData) -> Iterator[Finding]:
    if (fit := data.load_table("vote_fit").filter(level="period")).is_empty():
        return
    correct_share = (fit["classification"] * fit["n_votes"]).to_numpy().sum() / fit["n_votes"].cast(
        pl.Int64
    ).sum()
    evidence = ""
    if len(reductions := fit["apre"].drop_nulls()):
        evidence = (
            f"In the median period it makes {np.median(reductions):.0%} fewer errors than a guess of each roll call's "
            "most frequent vote (APRE)."
        )
    yield Finding("fit", f"The model classifies {correct_share:.1%} of the fitted votes correctly.", evidence)


def _describe_holdout_scores(data: RunData) -> Iterator[Finding]:
    means, diagnostics = (
        dict(data.load_table("holdout_f1").group_by("label").agg(pl.mean("f1")).rows()),
        data.vote_diagnostics,
    )
    if "macro" in means:
        scores = [f"{means[label]:.2f} for {label}" for label in ("yes", "abstain", "no") if label in means]
        yield Finding(
            "fit",
            f"On {format_count(diagnostics['n_held_out'], 'held-out vote')}, macro F1 is {means['macro']:.2f}.",
            f"F1 is {format_enumeration(scores)}. Log loss is {diagnostics['log_loss']:.2f}.",
        )


def _describe_surprising_votes(data: RunData) -> Iterator[Finding]:
    if (votes := data.load_voter_table("surprising_votes")).is_empty():
        return
    counts = (
        votes["label"].value_counts().sort("count", "label", descending=[True, False]).head(_LISTED_COUNT)
    )
    voters = "; ".join(f"{label} ({count})" for label, count in counts.rows())
    yield Finding(
        "fit",
        f"The voters with most unexpected votes are {voters}.",
        f"The counts are among the {votes.height:,} votes that are the least probable of their periods.",
    )
