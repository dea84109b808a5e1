"""The figures and listings of a run, with the selectors that filter them."""

from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from dissensus.errors import InputError
from dissensus.report.charts.agreement import build_agreement_figures
from dissensus.report.charts.chamber import build_chamber_figures
from dissensus.report.charts.dimensions import build_dimension_figures
from dissensus.report.charts.fit import build_fit_figures
from dissensus.report.charts.maps import build_map_figures
from dissensus.report.charts.marks import skip_validation
from dissensus.report.charts.parties import build_party_figures
from dissensus.report.charts.series import build_series_figures
from dissensus.report.charts.speakers import build_speaker_figures
from dissensus.report.charts.voters import build_voter_figures
from dissensus.report.data import RunData
from dissensus.report.figure import Figure
from dissensus.report.formatting import format_enumeration
from dissensus.report.people import build_people_index
from dissensus.report.selectors import Selection, Selectors
from dissensus.store.runs import Run


@dataclass(frozen=True)
class FigureCatalog:
    """All figures of a run."""

    data: RunData
    figures: dict[str, Figure]
    """The unfiltered figures, by name."""
    selectors: Selectors

    @classmethod
    def from_run(cls, run: Run) -> Self:
        """Build every figure and selector that the tables of `run` support, reading each table once."""
        data = RunData(run)
        people = build_people_index(data)
        with skip_validation():
            figures = [
                *build_series_figures(data),
                *build_chamber_figures(data),
                *build_speaker_figures(data, people),
                *build_party_figures(data),
                *build_dimension_figures(data),
                *build_map_figures(data),
                *build_voter_figures(data),
                *build_fit_figures(data),
                *build_agreement_figures(data, people),
            ]
        return cls(data, {figure.name: figure for figure in figures}, Selectors.from_data(data, people))

    def get_figure(self, name: str, selection: Selection) -> Figure:
        """Return the figure `name` for `selection` and the defaults. Raises InputError if there is no such figure."""
        if name not in self.figures:
            raise InputError(
                f"Run {self.data.run.run_id} has no figure {name}. It has {', '.join(self.figures)}."
            )
        figure = self.figures[name]
        selection = self._complete_selection(figure, selection)
        analyses = {"period": "speeches", "vote_period": "votes"}
        subject = " in ".join(
            format_enumeration(
                map(self.data.periods[analyses[selector]].format_phrase, selection[selector])
                if selector in analyses
                else selection[selector],
                8,
            )
            for selector in sorted(figure.selectors, key=lambda selector: selector != "person")
            if selector != "dimension"
        )
        return replace(
            figure.filter_rows(
                {column: selection[selector] for selector, column in figure.selectors.items()}
            ),
            parameters=self.selectors.build_parameters(selection),
            subject=subject,
            caption=f"{figure.caption} Shown for {subject}." if subject else figure.caption,
        )

    def _complete_selection(self, figure: Figure, selection: Selection) -> Selection:
        """Return `selection` with defaults. A default that has no rows in `figure` yields to the last value there."""
        completed = self.selectors.get_defaults(*selection.get("pair", ())) | selection
        rows = figure.data["rows"]
        for selector, column in sorted(figure.selectors.items(), key=lambda item: item[0] not in selection):
            if (
                selector not in selection
                and rows.height
                and not rows[column].is_in(completed[selector]).any()
            ):
                completed[selector] = [rows[column][-1]]
            rows = rows.filter(pl.col(column).is_in(completed[selector]))
        return completed
