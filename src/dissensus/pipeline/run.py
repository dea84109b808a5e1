"""The order of stages. The flow and the Python functions differ only in `executor` and `run_stage`."""

import operator
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import polars as pl

from dissensus.pipeline.analysis import AnalysisResult, check_default_parties, check_input_size
from dissensus.pipeline.chamber import measure_whole_chamber
from dissensus.pipeline.context import RunContext
from dissensus.pipeline.executor import CachedExecutor, Executor
from dissensus.pipeline.measures import measure_periods
from dissensus.pipeline.publish import publish_run
from dissensus.pipeline.selection import select_speeches
from dissensus.pipeline.series import build_speech_tables
from dissensus.pipeline.speech_groups import count_speech_groups
from dissensus.pipeline.term_counts import count_speech_terms
from dissensus.pipeline.topics import measure_topics
from dissensus.pipeline.vocabulary import build_vocabulary
from dissensus.store.cache import Cache, MissingCacheEntryError
lazy from dissensus.pipeline.members import JoinResult, join_members
lazy from dissensus.pipeline.votes import build_vote_tables, fit_ideal_points, name_dimensions


class StageRunner(Protocol):
    """A wrapper around each stage, such as a Prefect task."""

    def __call__[**P, T](self, stage: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `stage` with `args` and `kwargs`, and return its result."""


type Analysis[T] = Callable[[RunContext, CachedExecutor, StageRunner], T]


def analyze_speeches(context: RunContext, executor: CachedExecutor, run_stage: StageRunner) -> AnalysisResult:
    """Run the speech stages on `context.speeches`, each through `run_stage`, and return their tables.

    Raises InputError if the input cannot be read or measured, or conflicts with the store's previous run.
    """
    assert context.speeches
    inputs, previous = context.speeches, context.previous_manifests.get("speeches")
    partitions = run_stage(count_speech_terms, inputs, executor)
    check_input_size("speeches", partitions.rows_read, previous, context.settings)
    groups = run_stage(count_speech_groups, inputs, executor, partitions)
    selection = run_stage(select_speeches, inputs, groups)
    check_default_parties(selection.parties, previous, context.settings)
    corpus = run_stage(build_vocabulary, inputs, executor, selection)
    measurements = run_stage(measure_periods, inputs, executor, corpus)
    supplements = []
    if selection.chamber or (len(selection.parties) > 2 and not inputs.settings.preset):
        supplements.append(run_stage(measure_whole_chamber, inputs, executor, corpus))
    if selection.topics:
        supplements.append(run_stage(measure_topics, inputs, executor, corpus))
    result = run_stage(build_speech_tables, inputs, executor.cache, partitions, measurements, *supplements)
    return replace(result, corpus=corpus)


def analyze_votes(context: RunContext, executor: CachedExecutor, run_stage: StageRunner) -> AnalysisResult:
    """Run the vote stages on `context.votes`, each through `run_stage`, and return their tables.

    Raises FitError if Stan fails or does not converge.
    """
    assert context.votes
    fit = run_stage(fit_ideal_points, context.votes, executor)
    names = run_stage(name_dimensions, context.votes, executor, fit)
    return run_stage(build_vote_tables, context.votes, fit, names)


def join_analyses(
    speeches: AnalysisResult,
    votes: AnalysisResult,
    context: RunContext,
    executor: CachedExecutor,
    run_stage: StageRunner,
) -> JoinResult:
    """Join the members of `speeches` and `votes` through `run_stage`, on `executor`, with the input of `context`."""
    (positions,) = votes.tables["positions"]
    assert context.speeches and context.votes and speeches.corpus and isinstance(positions, pl.DataFrame)
    if executor.verify_checksums:  # The join reads entries that only the speech stages can recompute.
        analyze_speeches(context, executor, run_stage)
    return run_stage(join_members, context.speeches, speeches.corpus, context.votes, positions, executor)


def run_analyses(
    context: RunContext,
    executor: CachedExecutor,
    run_stage: StageRunner = operator.call,
    call_functions: Callable[..., list[Any]] = lambda *calls: list(map(operator.call, calls)),
) -> tuple[list[AnalysisResult], JoinResult | None]:
    """Run the analyses that have input and, if both have, join their members.

    Args:
        context: The settings, the input and the store.
        executor: Runs the jobs.
        run_stage: The wrapper around each stage.
        call_functions: Calls its arguments and returns their results. By default in turn, on this thread.

    Raises:
        DissensusError: The first error of any stage.
    """

    def bind_analysis[T](analysis: Analysis[T]) -> Callable[[], T]:
        return partial(_retry_on_corrupt_cache, analysis, context, executor, run_stage)

    analyses = {analyze_speeches: context.speeches, analyze_votes: context.votes}
    results = call_functions(*(bind_analysis(analysis) for analysis, inputs in analyses.items() if inputs))
    if len(results) == 1:
        return results, None
    return results, call_functions(bind_analysis(partial(join_analyses, *results)))[0]


def run_pipeline(
    context: RunContext, executor_manager: AbstractContextManager[Executor], run_stage: StageRunner
) -> str:
    """Run the analyses that have input concurrently, publish the run, and return its id.

    Args:
        context: The settings, the input and the leased store.
        executor_manager: Provides the executor. Exiting it must abort the jobs in progress, so that a failed
            analysis stops the other one.
        run_stage: The wrapper around each stage.

    Raises:
        DissensusError: The first error of any stage. Nothing is published.
    """
    with ThreadPoolExecutor() as pool, executor_manager as job_executor:
        executor = CachedExecutor(Cache(context.store), job_executor)
        results, join = run_analyses(
            context, executor, run_stage, partial(_call_functions_concurrently, pool)
        )
    return run_stage(publish_run, context, results, join, executor.usage)


def _retry_on_corrupt_cache[T](
    analysis: Analysis[T], context: RunContext, executor: CachedExecutor, run_stage: StageRunner
) -> T:
    """Run `analysis`. After a corrupt cache entry, run it again with full checksum verification."""
    try:
        return analysis(context, executor, run_stage)
    except MissingCacheEntryError:
        return analysis(context, replace(executor, verify_checksums=True), run_stage)


def _call_functions_concurrently[T](pool: ThreadPoolExecutor, *functions: Callable[[], T]) -> list[T]:
    """Call `functions` on `pool`, and return their results in order or raise the first error at once."""
    futures = [pool.submit(copy_context().run, function) for function in functions]
    pending = set(futures)
    while pending:
        # With polars' SIGINT handler installed, Ctrl-C does not interrupt a wait that has no timeout.
        completed, pending = wait(pending, timeout=0.2, return_when=FIRST_EXCEPTION)
        for future in completed:
            future.result()
    return [future.result() for future in futures]
