"""Commands that apply a statistical method without a store: `breaks` and `simulate`."""

from dataclasses import asdict, fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
lazy import polars as pl
lazy from pydantic import ValidationError

from dissensus.cli.options import FormatOption, TableFormat, parse_output_directory
from dissensus.errors import SettingsError, TooLittleDataError
lazy from dissensus.cli.output import print_table, show_progress, stderr
lazy from dissensus.io.series import SeriesReaderSettings, read_series
lazy from dissensus.polarization.breaks import Break, find_breaks
lazy from dissensus.report.charts.simulation import build_simulation_figures
lazy from dissensus.report.figure import export_figures
lazy from dissensus.simulation import experiments


class Experiment(StrEnum):
    """The values of `simulate`'s argument."""

    separation = "separation"
    noise = "noise"
    members = "members"


class Variant(StrEnum):
    """The values of `--variant`."""

    described = "described"
    released = "released"


def show_breaks(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A table with one row per observation, in time order.")
    ],
    column: Annotated[str, typer.Option(metavar="NAME", help="The column that holds the series.")],
    min_segment: Annotated[
        int | None,
        typer.Option(metavar="N", min=2, help="The shortest segment. By default 15% of the series."),
    ] = None,
    encoding: Annotated[
        str, typer.Option(metavar="NAME", help="The file's encoding, such as cp1252.")
    ] = "utf-8",
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    table_format: FormatOption = TableFormat.table,
) -> None:
    """Find Bai-Perron breaks in --column of FILE. `index` is the earlier segment's last observation, from 1."""
    try:
        settings = SeriesReaderSettings(encoding=encoding, sheet=sheet, columns={"value": column})
    except ValidationError:
        raise SettingsError(
            f"--encoding: {encoding!r} is not an encoding, as cp1252 and utf-16 are."
        ) from None
    values = read_series(file, column, settings)
    result = find_breaks(values, min_segment)
    if not result.searched:
        raise TooLittleDataError(
            f"{file} has {len(values)} observations, too few for two segments of {max(2, result.min_segment)}."
            if min_segment or len(values) < 4
            else f"{file} has only {len(values)} observations. Set --min-segment to search for breaks anyway."
        )
    print_table(
        pl.DataFrame(map(asdict, result.breaks), [field.name for field in fields(Break)]), table_format
    )
    stderr.print(
        f"Breaks: {len(result.breaks) or 'none'}, in {len(values):,} observations with segments of at least "
        f"{result.min_segment:,}."
    )
    if result.rss:
        stderr.print(f"With 0 to {len(result.rss) - 1} breaks:")
        stderr.print("  RSS", *(f"{rss:.7g}" for rss in result.rss))
        stderr.print("  BIC", *(f"{bic:.3f}" for bic in result.bic))


def run_simulations(
    experiment: Annotated[
        Experiment | None,
        typer.Argument(
            help="separation: accuracy as parties move apart. noise: the parties' probabilities as noise rises. "
            "members: those of each member. By default the first two, or the first as CSV or JSON."
        ),
    ] = None,
    variant: Annotated[
        Variant | None,
        typer.Option(help="Only as the paper describes it, or only as its released code does."),
    ] = None,
    separation: Annotated[
        list[float] | None, typer.Option(metavar="X", help="A separation from 0 to 0.5. Repeat for several.")
    ] = None,
    noise: Annotated[
        list[float] | None,
        typer.Option(metavar="X", help="A share of noise from 0 to 1. Repeat for several."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same tables.")] = 0,
    table_format: FormatOption = TableFormat.table,
    to: Annotated[
        Path | None,
        typer.Option(
            metavar="DIRECTORY",
            parser=parse_output_directory,
            help="Also export the figures as SVG, PDF and PNG.",
        ),
    ] = None,
) -> None:
    """Run Peterson and Spirling's experiments on parliaments simulated with each --separation and --noise."""
    runs_separation = experiment in (None, Experiment.separation)
    runs_noise = not runs_separation or (experiment is None and table_format == TableFormat.table)
    if separation and not runs_separation:
        raise SettingsError(f"The noise experiment fixes the separation at {experiments.FIXED_SEPARATION}.")
    with show_progress() as progress:
        results = experiments.run_experiments(
            [name for name in experiments.VARIANTS if variant in (None, name)],
            (separation or experiments.SEPARATIONS) if runs_separation else (),
            noise or experiments.NOISES,
            (noise or experiments.MEMBER_NOISES) if runs_noise else (),
            seed,
            lambda completed, total: progress("Simulating parliaments", completed, total),
        )
    if runs_separation:
        print_table(results.accuracy, table_format)
    if runs_separation and runs_noise:
        print()
    if runs_noise:
        print_table(results.members if experiment == Experiment.members else results.noise, table_format)
    if to:
        figures = list(build_simulation_figures(results.accuracy, results.members))
        export_figures(figures, to)
        stderr.print(f"Wrote the figures of {' and '.join(figure.name for figure in figures)} in {to}.")
