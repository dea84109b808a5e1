"""The Prefect flow: the pipeline, with each stage as a task and its jobs on Dask."""

import logging

from prefect import flow, get_run_logger

from dissensus.pipeline.context import RunContext, open_context
from dissensus.pipeline.progress import ProgressLogger
from dissensus.pipeline.run import run_pipeline
from dissensus.settings import Settings
from dissensus.settings.loading import override_locations
from dissensus.tasks.executor import DaskExecutor
from dissensus.tasks.stages import create_run_artifact, run_as_task

logger = logging.getLogger(__name__)

_define_flow = flow(name="dissensus", persist_result=False)


@_define_flow
def measure(
    speeches: list[str] | str | None = None,
    votes: list[str] | str | None = None,
    out: str | None = None,
    settings: Settings = Settings(),  # noqa: B008
) -> str:
    """Measure how divided a legislature is, publish the tables, and return the run's id.

    Args:
        speeches: Files, directories, globs, archives or URLs of speeches. Replaces `settings.speeches.paths`.
        votes: Files, directories, globs, archives or URLs of roll-call votes. Replaces `settings.votes.paths`.
        out: The store, a directory or s3://bucket/prefix. Replaces `settings.out`.
        settings: All other settings.

    Raises:
        DissensusError: The input, the cluster, the fit or the store failed. Nothing is published.
    """
    with open_context(
        override_locations(settings, speeches, votes, out), ProgressLogger(get_run_logger().info)
    ) as context:
        return _run_tasks(context, DaskExecutor(context))


def run_flow(context: RunContext, executor: DaskExecutor, *, create_artifact: bool) -> str:
    """Run the flow on an open `context` with its jobs on `executor`, and return the run's id.

    Without `create_artifact`, the run's findings are not sent to the Prefect server. Raises the errors of `measure`.
    """

    @_define_flow
    def run_context_flow(settings: Settings) -> str:  # Prefect records `settings` as the run's parameter.
        return _run_tasks(context, executor, create_artifact)

    return run_context_flow(context.settings)


def _run_tasks(context: RunContext, executor: DaskExecutor, create_artifact: bool = True) -> str:
    run_id = run_pipeline(context, executor, run_as_task)
    try:
        if create_artifact:
            run_as_task(create_run_artifact, context, run_id)
    except Exception as error:  # The run is already published, so the flow must succeed.
        logger.warning("Cannot create the Prefect artifact of run %s: %s", run_id, error)
    return run_id
