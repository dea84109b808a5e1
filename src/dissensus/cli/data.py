"""Commands that prepare input: `fetch`, `ingest` and `init`."""

import os
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
lazy import polars as pl

from dissensus.cli.options import AssignmentsOption, SpeechesOption, VotesOption
from dissensus.errors import InputError
lazy from dissensus.cli.output import print_sentences, print_table, show_progress, stderr
lazy from dissensus.io.bodies import UNNAMED_BODY
lazy from dissensus.io.download import FetchError, fetch_sources
lazy from dissensus.pipeline.ingest import InputSummary, ingest_speeches, ingest_votes
lazy from dissensus.report.formatting import format_count
lazy from dissensus.settings.loading import load_settings, override_locations, validate_settings
lazy from dissensus.settings.template import render_template


class InputKind(StrEnum):
    """The values of `ingest`'s first argument."""

    speeches = "speeches"
    votes = "votes"


def download_sources(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="SOURCE...", help="uk-commons, uk-lords, un-votes, us-house or us-senate."),
    ] = None,
    into: Annotated[
        str | None, typer.Option(metavar="DIRECTORY", help="By default ./dissensus-data.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The first UK sitting day.")] = None,
    first_congress: Annotated[int | None, typer.Option(metavar="N", help="The first US Congress.")] = None,
    last_congress: Annotated[int | None, typer.Option(metavar="N", help="The last US Congress.")] = None,
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="A mirror of the public hosts.")] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A settings file with a [fetch] table.")
    ] = None,
    assignments: AssignmentsOption = None,
) -> None:
    """Download new and changed files of each SOURCE to --into, and print their directories."""
    options = {
        "sources": sources,
        "into": into,
        "since": since,
        "first_congress": first_congress,
        "last_congress": last_congress,
        "base_url": base_url,
    }
    overrides = {name: value for name, value in options.items() if value not in (None, [])}
    settings = load_settings(config, assignments or (), fetch=overrides).fetch
    with show_progress() as progress:
        result = fetch_sources(settings, progress)
    for message in (*result.notices, *result.failed):
        stderr.print(message)
    stderr.print(f"Files: {result.new:,} new, {result.changed:,} changed, {result.unchanged:,} unchanged.")
    for directory in (*result.speeches, *result.votes):
        print(directory)
    if result.failed:
        raise FetchError(f"{len(result.failed):,} of the sitting days could not be fetched.")


def ingest_input(
    kind: Annotated[InputKind, typer.Argument(metavar="speeches|votes", help="The content of the files.")],
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Files, directories, globs, archives or URLs.")
    ],
    to: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the canonical table, as .parquet or .csv.")
    ] = None,
    assignments: AssignmentsOption = None,
) -> None:
    """Read speeches or votes from PATH, and print the row counts and exclusions. No analysis filter applies."""
    if to and "://" in to:
        raise InputError("--to takes a local file, not a URL.")
    settings = load_settings(None, assignments or (), **{kind.value: {"paths": paths}})
    output_path = Path(to).expanduser() if to else None
    if kind == InputKind.speeches:
        summary = ingest_speeches(
            settings.speeches, output_path, by_session=settings.speeches.period != "year"
        )
    else:
        summary = ingest_votes(settings.votes, output_path, by_session=settings.votes.period == "session")
    _print_input_summary(summary, kind.value, "speakers" if kind == InputKind.speeches else "voters")
    notices = list(summary.notices)
    if kind == InputKind.speeches and summary.groups.height and not summary.groups["member"].count():
        notices.append("No speech names its speaker, which most measures need. See speeches.columns.speaker.")
    print_sentences("Notices", notices)
    if output_path:
        stderr.print(f"\nWrote {output_path}.")


def write_settings_file(
    speeches: SpeechesOption = None,
    votes: VotesOption = None,
    to: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path("dissensus.toml"),
    assignments: AssignmentsOption = None,
) -> None:
    """Read --speeches, --votes or both, and write a commented settings file for them."""
    if to.exists():
        raise InputError(f"{to} already exists. Name another file with --to.")
    settings = override_locations(load_settings(None, assignments or ()), speeches, votes, None)
    summaries = {}
    if settings.speeches.paths:
        summaries["speeches"] = ingest_speeches(settings.speeches, None, by_session=True)
    if settings.votes.paths:
        summaries["votes"] = ingest_votes(settings.votes, None, by_session=settings.votes.period == "session")

    values, comments = settings.model_dump(exclude_unset=True), {}
    if "votes" in summaries and summaries["votes"].groups["first"].is_null().all():
        has_sessions = summaries["votes"].groups["period"].count()
        values["votes"].setdefault("period", "session" if has_sessions else "all")
    for analysis, summary in summaries.items():
        bodies, parties = _count_rows_by(summary, "body"), _count_rows_by(summary, "party")
        periods = format_count(max(1, summary.groups["period"].drop_nulls().n_unique()), "period")
        comments[analysis] = [f"The input has {summary.groups['rows'].sum():,} {analysis} in {periods}."]
        comments[f"{analysis}.parties"] = [f"Found, before any filter: {_format_counts(parties)}."]
        if len(bodies) > 1:
            comments[f"{analysis}.body"] = [
                f"The input mixes {_format_counts(bodies)}. `body` is set to the largest."
            ]
            values[analysis].setdefault("body", [next(iter(bodies))])
    omitted_sections = [
        analysis for analysis in ("speeches", "votes") if summaries and analysis not in summaries
    ]
    to.parent.mkdir(parents=True, exist_ok=True)
    # Relative paths in a settings file are resolved against the file's directory.
    settings = validate_settings(values, Path(os.path.relpath(Path.cwd(), to.parent.resolve())))
    to.write_text(render_template(settings, comments, omitted_sections), encoding="utf-8")
    stderr.print(f"Wrote {to}. Review it, then: dissensus run {to}")


def _print_input_summary(summary: InputSummary, row_label: str, member_label: str) -> None:
    used_count, excluded_count = int(summary.groups["rows"].sum()), summary.excluded.total()
    formats = Counter(
        name for name, _ in {(source.format, source.file) for source in summary.inventory.sources}
    )
    file_counts = ", ".join(f"{name}: {count:,}" for name, count in sorted(formats.items()))
    print(
        f"Rows: {used_count + excluded_count:,} read = {used_count:,} used + {excluded_count:,} excluded. "
        f"Files by format: {file_counts}."
    )

    def aggregate_groups(column: str) -> pl.DataFrame:
        return summary.groups.group_by(pl.col(column).fill_null("(none)")).agg(
            pl.col("rows").sum().alias(row_label),
            pl.col("member").drop_nulls().n_unique().alias(member_label),
            pl.col("first").min(),
            pl.col("last").max(),
        )

    tables = {
        "Bodies": aggregate_groups("body").sort("body"),
        "Periods": aggregate_groups("period").sort(
            "first", pl.col("period").str.len_bytes(), "period", nulls_last=True
        ),
        "Parties": aggregate_groups("party").sort(row_label, "party", descending=[True, False]),
        f"Party labels that share {member_label}": _count_shared_members(summary.groups).rename(
            {"len": member_label}
        ),
        "Left out": pl.DataFrame(sorted(summary.excluded.items()), ["reason", "rows"], orient="row"),
    }
    for title, table in tables.items():
        if table.height:
            print(f"\n{title}")
            print_table(table)


def _count_shared_members(groups: pl.DataFrame) -> pl.DataFrame:
    """Count the members in `groups` that two party labels share. A high count suggests a renamed party."""
    memberships = groups.select("member", "party").drop_nulls().unique()
    pairs = memberships.join(memberships.rename({"party": "other"}), on="member")
    counts = pairs.filter(pl.col("party") < pl.col("other")).group_by("party", "other").len()
    return counts.sort("len", "party", "other", descending=[True, False, False])


def _count_rows_by(summary: InputSummary, column: str) -> dict[str, int]:
    counts = summary.groups.select(column, "rows").fill_null(UNNAMED_BODY).group_by(column).sum()
    return dict(counts.sort("rows", column, descending=[True, False]).iter_rows())


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in list(counts.items())[:20])
