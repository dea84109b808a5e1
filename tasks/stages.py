"""Each pipeline stage as a Prefect task under its own name, and the artifact that summarizes a run."""

import re
from collections.abc import Callable

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from dissensus.pipeline.context import RunContext
from dissensus.report.summary import summarize_run
from dissensus.store.diff import diff_runs
from dissensus.store.runs import Run, load_run


def run_as_task[**P, T](stage: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `stage` with `args` and `kwargs` in a Prefect task on this thread, and return its result.

    The arguments are bound in a closure, because Prefect would traverse every dataclass among them. Prefect's
    cache is off: it is keyed by arguments and ignores file changes, whereas the store's is keyed by content.
    """

    @task(name=stage.__name__, description=stage.__doc__, cache_policy=NO_CACHE, persist_result=False)
    def call_stage() -> T:
        return stage(*args, **kwargs)

    return call_stage()


def create_run_artifact(context: RunContext, run_id: str) -> None:
    """Create the Prefect artifact `dissensus-run`: the findings of `run_id`, and its changes since the last run."""
    run = load_run(context.store, run_id)
    changes = ["This is the first such run."]
    if context.previous_manifests.keys() & run.manifests.keys():
        changes = diff_runs(Run(run.manifest, context.previous_manifests, run.read), run).messages
    sections = {
        f"Run {run_id}": [f"Published to {context.store.get_url(f'runs/{run_id}')}"],
        "Findings": summarize_run(run),
        "What changed": changes,
    }
    markdown = "\n\n".join(
        f"## {title}\n\n" + "\n".join(f"- {_escape_markdown(line)}" for line in lines)
        for title, lines in sections.items()
    )
    create_markdown_artifact(markdown, key="dissensus-run", description="Headline figures, and what changed")


def _escape_markdown(line: str) -> str:
    """Escape `line`, whose party names and terms are user input and must not render as links or HTML."""
    return re.sub(r"([\\`*_\[\]<>&!|~])", r"\\\1", " ".join(line.split()))
