"""The Python interface: run an analysis on a data frame, or open a published run."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

# `open_run` needs none of these, and importing scikit-learn and numba takes seconds.
lazy import numpy as np
lazy import xarray
lazy from threadpoolctl import threadpool_limits

from dissensus.errors import InputError, SettingsError
from dissensus.report.catalog import FigureCatalog
from dissensus.report.figure import Figure, write_file
from dissensus.report.html import get_report_title, render_report
from dissensus.report.summary import summarize_run
from dissensus.store.cache import Cache
from dissensus.store.filesystem import Store
from dissensus.store.runs import Run, load_run
lazy from dissensus.io import read_speech_frame, read_vote_frame
lazy from dissensus.io.source import Inventory
lazy from dissensus.io.tables import wrap_frame
lazy from dissensus.io.votes.speaker_ids import parse_speaker_table
lazy from dissensus.pipeline.context import RunContext
lazy from dissensus.pipeline.executor import CachedExecutor, Progress, ThreadExecutor, ignore_progress
lazy from dissensus.pipeline.publish import write_run
lazy from dissensus.pipeline.run import run_analyses
lazy from dissensus.pipeline.run_directory import create_run_directory
lazy from dissensus.pipeline.speech_input import SpeechInput, load_speech_input
lazy from dissensus.pipeline.votes import VoteInput, load_vote_input
lazy from dissensus.settings import Settings, load_settings


class Results(Run):
    """The tables of a run, with its findings and figures."""

    def summary(self) -> list[str]:
        """Return the run's findings as sentences."""
        return summarize_run(self)

    @property
    def notices(self) -> list[str]:
        """The run's warnings about its input."""
        sections = [manifest[analysis] for analysis, manifest in self.manifests.items()]
        return [*section.get("notices", ()) for section in (*sections, self.join_metadata)]

    @property
    def figure_names(self) -> list[str]:
        """The names that `figure` accepts for this run."""
        return list(self._catalog.figures)

    def figure(
        self,
        name: str,
        *,
        parties: Sequence[str] | None = None,
        period: str | int | None = None,
        voters: Sequence[str] | str | None = None,
        dimension: int | None = None,
    ) -> Figure:
        """Return a figure, which displays in a notebook and has `save`, `restyle`, `spec` and `rows`.

        Args:
            name: One of `figure_names`.
            parties: The party pair to plot. By default the two parties with the highest speech counts.
            period: The period to plot. By default the last one that is `complete` and not `thin`.
            voters: Names, identifiers or ISO codes. By default the voters at the two extremes of the scale.
            dimension: The dimension to plot against the first. By default 2.

        Raises:
            InputError: An argument matches nothing in the run, or the selection has no rows.
        """
        figure = self._catalog.get_figure(
            name, self._catalog.selectors.resolve_selection(parties, period, voters, dimension)
        )
        if figure.rows.is_empty():
            raise InputError(f"{figure.title} was not measured for this choice. `notices` says why.")
        return figure

    def report(self, path: str | Path | None = None) -> str | Path:
        """Return the report as HTML or, with a `path`, write it there and return the path."""
        page = render_report(self._catalog)
        if path is None:
            return page
        write_file(Path(path), page.encode())
        return Path(path)

    def to_arviz(self) -> xarray.DataTree:
        """Return `position_draws` as ArviZ data: `posterior.position`, by chain, draw, period and voter.

        It has one chain, and NaN where a voter cast no vote. Raises InputError if the run has no such table.
        """
        draws = self.frame("position_draws").sort("period_order", "draw", "voter")
        labels = {name: draws[name].unique(maintain_order=True) for name in ("draw", "period", "voter")}
        values = np.full([len(column) for column in labels.values()], np.nan)
        indices = (
            draws[name].replace_strict(column, range(len(column))).to_numpy()
            for name, column in labels.items()
        )
        values[*indices] = draws["position"]
        coordinates = {"chain": [0]} | {name: column.to_list() for name, column in labels.items()}
        position = xarray.DataArray(values[None], coordinates, list(coordinates), name="position")
        return xarray.DataTree.from_dict({"posterior": position.to_dataset()})

    @cached_property
    def _catalog(self) -> FigureCatalog:
        return FigureCatalog.from_run(self)

    def _repr_html_(self) -> str:
        def render_list(sentences: list[str]) -> str:
            return f"<ul>{''.join(f'<li>{escape(sentence)}</li>' for sentence in sentences)}</ul>"

        def render_names(method: str, names: list[str]) -> str:
            return f"<p><code>.{method}(name)</code>: {', '.join(names)}</p>"

        main_figures = [name for name in ("polarization", "salience") if name in self.figure_names]
        parts = [
            f"<h3>{escape(get_report_title(self))}</h3>",
            render_list(self.summary()),
            *(self.figure(name)._repr_html_() for name in main_figures or self.figure_names[:1]),
            f"<p><b>Notes</b></p>{render_list(self.notices)}" if self.notices else "",
            render_names("table", self.table_names),
            render_names("figure", self.figure_names),
        ]
        # These classes stop MathJax from parsing dollar signs in user text.
        return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:52em">{"".join(parts)}</div>'


def open_run(location: str | Path, run_id: str | None = None) -> Results:
    """Open the run `run_id`, or by default the newest tables of each analysis, in the store at `location`.

    `location` is a directory or `s3://bucket/prefix`. Raises InputError if there is no such run, and StoreError if
    the store cannot be read.
    """
    run = load_run(location, run_id)
    return Results(run.manifest, run.manifests, run.read)


def measure_speeches(
    frame: Any,
    *,
    seed: int | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Results:
    """Measure polarization in a table of speeches, and return the same tables as `dissensus run`.

    Args:
        frame: A pandas, polars or Arrow table.
        seed: The random seed. By default 1.
        workers: The number of threads. By default one per core.
        progress: A callback that receives a label, the completed count and the total count.
        **settings: Settings under `speeches`, such as `parties=["labour", "conservative"]`. With
            `classifiers={"name": estimator}`, scikit-learn classifiers replace the paper's four.

    Raises:
        InputError: `frame` or a setting is invalid, or too few speeches remain.
        FitError: One of `classifiers` fails.
    """
    resolved = _resolve_settings(seed, workers, speeches=settings)
    rows = read_speech_frame(frame, resolved.speeches)
    return _run_analysis_in_memory(
        resolved, progress, speeches=load_speech_input(resolved, Inventory(()), rows=rows)
    )


def fit_votes(
    frame: Any,
    *,
    seed: int | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Results:
    """Fit the vote model to a table of votes, and return the same tables as `dissensus run`.

    Args:
        frame: A pandas, polars or Arrow table.
        seed: The random seed. By default 1.
        workers: The number of Stan's threads. By default one per core.
        progress: A callback that receives a label, the completed count and the total count.
        **settings: Settings under `votes`, such as `period="session"`.

    Raises:
        InputError: `frame` or a setting is invalid, or too few votes remain.
        FitError: Stan fails or does not converge.
    """
    resolved = _resolve_settings(seed, workers, votes=settings)
    rows = read_vote_frame(frame, resolved.votes)
    return _run_analysis_in_memory(resolved, progress, votes=load_vote_input(resolved, Inventory(()), rows))


def measure_members(
    speeches: Any,
    votes: Any,
    *,
    speakers: Any = None,
    speech_settings: Mapping[str, Any] | None = None,
    vote_settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Results:
    """Run both analyses, and add the tables `members` and `speech_vote_agreement`, as `dissensus run` does.

    If no speaker is a voter, these two are absent and `notices` says why.

    Args:
        speeches: A pandas, polars or Arrow table of speeches.
        votes: A table of votes.
        speakers: A table of `voter` and `speaker_id` (or `speaker`), if the other two do not share ids.
        speech_settings: Settings under `speeches`, as for `measure_speeches`.
        vote_settings: Settings under `votes`, as for `fit_votes`.
        seed: The random seed. By default 1.
        workers: The number of threads. By default one per core.
        progress: A callback that receives a label, the completed count and the total count.

    Raises:
        InputError: A table or a setting is invalid, or too few speeches or votes remain.
        FitError: Stan fails or does not converge.
    """
    resolved = _resolve_settings(seed, workers, speeches=speech_settings or {}, votes=vote_settings or {})
    if speakers is not None:
        speakers = parse_speaker_table(wrap_frame(speakers).read_frame(), "speakers")
    return _run_analysis_in_memory(
        resolved,
        progress,
        load_speech_input(resolved, Inventory(()), rows=read_speech_frame(speeches, resolved.speeches)),
        load_vote_input(resolved, Inventory(()), read_vote_frame(votes, resolved.votes), speakers),
    )


def _resolve_settings(seed: int | None, workers: int | None, **analyses: Mapping[str, Any]) -> Settings:
    values: dict[str, Any] = {"cluster": {"workers": workers}}
    for analysis, settings in analyses.items():
        if unsupported := sorted(settings.keys() & {"paths", "vocabulary_from"}):
            raise SettingsError(f"{analysis}.{unsupported[0]} needs files and a store: use `dissensus run`.")
        values[analysis] = dict(settings)
    if seed is not None:
        values["seed"] = seed
    return load_settings(**values)


def _run_analysis_in_memory(
    settings: Settings,
    progress: Progress | None,
    speeches: SpeechInput | None = None,
    votes: VoteInput | None = None,
) -> Results:
    """Run the analyses of `speeches`, `votes` or both on local threads, with a temporary cache."""
    analyze = run_analyses  # `threadpool_limits` needs BLAS to be loaded.
    # With one BLAS thread, as on a Dask worker, floating-point sums equal the flow's.
    with create_run_directory() as directory, threadpool_limits(1):
        context = RunContext(
            settings, Store(str(directory)), directory, progress or ignore_progress, speeches, votes
        )
        executor = CachedExecutor(
            Cache(context.store), ThreadExecutor(settings.cluster.workers, context.progress)
        )
        run_directory = directory / "run"
        run = write_run(context, *analyze(context, executor), executor.usage, run_directory)
        files = {path.name: path.read_bytes() for path in run_directory.iterdir()}
    return Results(run.manifest, run.manifests, lambda _, name: files.get(name))
