"""Commands that run the flow: `run` and `demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from dissensus.cli.options import (
    DEFAULT_STORE,
    AssignmentsOption,
    FormatOption,
    SpeechesOption,
    StoreOption,
    TableFormat,
    VotesOption,
)
lazy from dissensus.api import Results, open_run
lazy from dissensus.cli.output import print_sentences, print_table, show_progress, stderr
lazy from dissensus.flows.local import run_flow_locally
lazy from dissensus.settings import Settings, load_settings
lazy from dissensus.settings.loading import override_locations
lazy from dissensus.simulation.demo import compare_with_truth, simulate_legislature, write_demo_input
lazy from dissensus.store.filesystem import Store


def run_analyses(
    config: Annotated[Path | None, typer.Argument(metavar="[CONFIG.toml]", help="A settings file.")] = None,
    speeches: SpeechesOption = None,
    votes: VotesOption = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="URL", help=f"A directory or s3://bucket/prefix.  [default: {DEFAULT_STORE}]"),
    ] = None,
    assignments: AssignmentsOption = None,
) -> None:
    """Measure --speeches, --votes or both, and publish the tables and a report to --out."""
    _run_and_print_summary(override_locations(load_settings(config, assignments or ()), speeches, votes, out))


def run_demo(out: StoreOption = "dissensus-demo", table_format: FormatOption = TableFormat.table) -> None:
    """Run the flow on a simulated legislature, publish to --out, and print true values and estimates."""
    store = Store.from_location(out)
    store.check_writable()
    legislature = simulate_legislature()
    speeches, governments, votes = write_demo_input(legislature, store)
    run = _run_and_print_summary(
        load_settings(
            out=out, speeches={"paths": speeches, "governments": governments}, votes={"paths": votes}
        )
    )
    stderr.print("\nTrue values and estimates", style="bold")
    print_table(compare_with_truth(legislature, run), table_format)


def _run_and_print_summary(settings: Settings) -> Results:
    with show_progress() as progress:
        run_id = run_flow_locally(settings, progress)
    run = open_run(settings.out, run_id)
    print_sentences("Findings", run.summary())
    print_sentences("Notes", run.notices)
    out_option = "" if settings.out == DEFAULT_STORE else f" --out {shlex.quote(settings.out)}"
    report_url = Store.from_location(settings.out).get_url(f"runs/{run_id}/report.html")
    print_sentences(
        f"Published run {run_id}", [f"Report: {report_url}", f"Tables: dissensus show{out_option}"]
    )
    return run
