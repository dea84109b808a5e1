"""Commands on published runs: `show`, `report`, `compare`, `diff`, `runs` and `prune`."""

import re
from pathlib import Path
from typing import Annotated

import typer
lazy import polars as pl

from dissensus.cli.options import (
    DEFAULT_STORE,
    DirectoryOption,
    FormatOption,
    RunIdOption,
    StoreOption,
    TableFormat,
)
from dissensus.errors import InputError
lazy from dissensus.cli.output import print_sentences, print_table, stderr
lazy from dissensus.cli.query import filter_rows, pivot_wide, resolve_columns
lazy from dissensus.export import format_csv
lazy from dissensus.report.catalog import FigureCatalog
lazy from dissensus.report.comparison import compare_runs
lazy from dissensus.report.figure import export_figures, write_file
lazy from dissensus.report.html import render_report
lazy from dissensus.report.summary import summarize_run
lazy from dissensus.store.diff import diff_runs
lazy from dissensus.store.maintenance import prune_store
lazy from dissensus.store.runs import (
    get_analysis_manifests,
    list_pinned_runs,
    list_runs,
    load_run,
    open_store,
    pin_run,
    read_latest,
    unpin_run,
)
lazy from dissensus.store.schemas import TABLES


def show_table(
    table: Annotated[
        str | None, typer.Argument(metavar="[TABLE]", help="By default, list the tables.")
    ] = None,
    out: StoreOption = DEFAULT_STORE,
    run_id: RunIdOption = None,
    conditions: Annotated[
        list[str] | None,
        typer.Option(
            "--filter",
            metavar="CONDITION",
            help="Such as measure=leave_out, 'value>0.6' or 'speaker~smith' (a regular expression). Also != <= >= <. "
            "Can be repeated: two = on one column are alternatives.",
        ),
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="The columns to print, in order.")
    ] = None,
    wide: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Give each value of this column a column of its own.")
    ] = None,
    digits: Annotated[
        int, typer.Option(min=0, max=17, metavar="N", help="Decimals to print. CSV and JSON have them all.")
    ] = 4,
    table_format: FormatOption = TableFormat.table,
) -> None:
    """Print TABLE of a published run, optionally filtered, with chosen --columns, or pivoted --wide."""
    run = load_run(out, run_id)
    if table:
        name = table.strip().lower()
        frame = filter_rows(run.frame(name), conditions or ())
        selected = resolve_columns(frame, columns or ())
        if frame.is_empty() and conditions:
            stderr.print(f"No row of {name} satisfies --filter.")
        if wide:
            frame = pivot_wide(frame, wide, selected, TABLES[name].key)
        elif selected:
            frame = frame.select(selected)
        print_table(frame, table_format, digits)
        return
    if conditions or columns or wide:
        raise InputError("--filter, --columns and --wide need a TABLE. `dissensus show` lists them.")
    rows = [(name, run.count_rows(name), TABLES[name].description) for name in run.table_names]
    print_table(pl.DataFrame(rows, ["table", "rows", "meaning"], orient="row"), table_format)
    print_sentences(f"Run {run.run_id}", summarize_run(run))


def export_report(
    out: StoreOption = DEFAULT_STORE,
    run_id: RunIdOption = None,
    to: DirectoryOption = Path("dissensus-report"),
    party: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Twice, for the pair to export. By default the largest."),
    ] = None,
    period: Annotated[
        str | None,
        typer.Option(
            metavar="LABEL", help="The period of the figures that show one. By default the last full one."
        ),
    ] = None,
    voter: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A voter or speaker to plot. Can be repeated. By default the two poles."
        ),
    ] = None,
    dimension: Annotated[
        int | None, typer.Option(metavar="N", help="The dimension to plot against the first.  [default: 2]")
    ] = None,
) -> None:
    """Write a run's report to --to, with each figure as SVG, PDF and PNG and its data as CSV."""
    catalog = FigureCatalog.from_run(load_run(out, run_id))
    selection = catalog.selectors.resolve_selection(party, period, voter, dimension)
    write_file(to / "report.html", render_report(catalog).encode())
    figures = [
        figure for name in catalog.figures if (figure := catalog.get_figure(name, selection)).rows.height
    ]
    export_figures(figures, to / "figures")
    stderr.print(f"Wrote {to / 'report.html'}, and {len(figures)} figures in {to / 'figures'}.")


def export_comparison(
    urls: Annotated[list[str], typer.Argument(metavar="URL...", help="A store, or one run: STORE/runs/ID.")],
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name for each URL, in order.")
    ] = None,
    measure: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A speech measure. By default the leading one that all have."),
    ] = None,
    to: DirectoryOption = Path("dissensus-comparison"),
    table_format: FormatOption = TableFormat.table,
) -> None:
    """Compare the stores or runs at each URL, and list the reasons why their levels are not comparable."""
    locations = [_parse_run_url(url) for url in urls]
    runs = [load_run(store, run_id) for store, run_id in locations]
    labels = label or _build_default_labels(locations)
    if len(set(labels)) != len(urls) or len(labels) != len(urls):
        raise InputError(
            "Give a different --label for each URL." if label else "The same run is specified twice."
        )
    comparison = compare_runs(dict(zip(labels, runs, strict=True)), measure)
    write_file(to / "comparison.html", comparison.render_html().encode())
    write_file(to / "comparison.csv", format_csv(comparison.table).encode())
    export_figures(list(comparison.figures.values()), to / "figures")
    hidden_columns = (
        ["period_order", "start_date", "end_date"]
        if table_format not in (TableFormat.csv, TableFormat.json)
        else []
    )
    print_table(comparison.table.drop(hidden_columns), table_format)
    print_sentences(comparison.title, [comparison.answer])
    print_sentences("Before you compare levels", comparison.warnings)
    stderr.print(f"\nWrote {to / 'comparison.html'}, with the table and figures beside it.")


def show_diff(
    run_ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN RUN]", help="By default, the last two with an analysis in common."),
    ] = None,
    out: StoreOption = DEFAULT_STORE,
    table_format: FormatOption = TableFormat.table,
) -> None:
    """Print the values that changed between two runs in --out, and whether input, settings or code caused it."""
    store = open_store(out)
    if not run_ids:
        *earlier, last = list_runs(store)
        analyses = get_analysis_manifests(last).keys()
        comparable = [manifest for manifest in earlier if get_analysis_manifests(manifest).keys() & analyses]
        if not comparable:
            raise InputError(f"{store.url} has no earlier run of {' or '.join(analyses)} to compare with.")
        run_ids = [comparable[-1]["run_id"], last["run_id"]]
    if len(run_ids) != 2:
        raise InputError("Give two runs, the earlier first, or none for the last two.")
    diff = diff_runs(*(load_run(store, run_id) for run_id in run_ids))
    print_table(diff.values, table_format)
    print_sentences(f"From {run_ids[0]} to {run_ids[1]}", diff.messages)


def show_runs(
    out: StoreOption = DEFAULT_STORE,
    pin: Annotated[str | None, typer.Option(metavar="ID", help="Protect this run from `prune`.")] = None,
    unpin: Annotated[str | None, typer.Option(metavar="ID", help="Remove this run's pin.")] = None,
    table_format: FormatOption = TableFormat.table,
) -> None:
    """List the runs in --out, oldest first."""
    store = open_store(out)
    if pin:
        pin_run(store, pin)
    if unpin:
        unpin_run(store, unpin)
    pins, latest = list_pinned_runs(store), read_latest(store)
    rows = [
        {
            "run_id": (run_id := manifest["run_id"]),
            "created": manifest["created"][:19] + "Z",
            **{analysis: manifest.get(analysis, {}).get("rows_used") for analysis in ("speeches", "votes")},
            "latest": " ".join(name for name in ("speeches", "votes") if latest[name] == run_id) or None,
            "pinned": {True: "vocabulary", False: "yes", None: None}[pins.get(run_id)],
        }
        for manifest in list_runs(store)
    ]
    print_table(pl.DataFrame(rows, infer_schema_length=None), table_format)


def prune_runs(
    out: StoreOption = DEFAULT_STORE,
    keep: Annotated[int, typer.Option(min=1, help="The number of newest runs to keep.")] = 10,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what would be deleted, and delete nothing.")
    ] = False,
) -> None:
    """Delete all but the newest --keep runs, and unused cache entries.

    The latest run of each analysis, pinned runs, sources of vocabularies and runs in progress are always kept.
    """
    result = prune_store(open_store(out), keep, dry_run)
    for run_id in result.run_ids:
        print(run_id)
    verb = "Would delete" if dry_run else "Deleted"
    stderr.print(
        f"{verb} {result.file_count:,} files ({result.byte_count / 1e6:,.1f} MB). "
        f"Runs among them: {len(result.run_ids)}."
    )
    if result.run_in_progress:
        stderr.print("A run is in progress, so the cache was not pruned.")


def _parse_run_url(url: str) -> tuple[str, str | None]:
    """Split `url` into a store and a run id, which is None if `url` names only a store."""
    match = re.fullmatch(r"(?:(.*)/)?runs/(\d{8}T[\w-]+)/?", url)
    return (match[1] or ".", match[2]) if match else (url, None)


def _build_default_labels(locations: list[tuple[str, str | None]]) -> list[str]:
    """Return the shortest path suffixes that distinguish all `locations`."""
    paths = [list(filter(None, [*store.split("/"), run_id])) for store, run_id in locations]
    for depth in range(1, max(map(len, paths)) + 1):
        labels = ["/".join(path[-depth:]) for path in paths]
        if len(set(labels)) == len(labels):
            break
    return labels
