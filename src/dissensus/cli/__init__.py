"""The command line. Its modules import lazily, so that `--help` and each command load only what they use."""

import atexit
import gc
import logging
import signal
import sys
from collections.abc import Callable

import typer

from dissensus.cli import data, methods, results, run
from dissensus.errors import DissensusError

app = typer.Typer(
    help="Measure how divided a legislature is, from what its members say and how they vote.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": run.run_demo,
    "init": data.write_settings_file,
    "fetch": data.download_sources,
    "ingest": data.ingest_input,
    "run": run.run_analyses,
    "show": results.show_table,
    "report": results.export_report,
    "compare": results.export_comparison,
    "diff": results.show_diff,
    "runs": results.show_runs,
    "prune": results.prune_runs,
    "breaks": methods.show_breaks,
    "simulate": methods.run_simulations,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)


def main() -> None:
    """Run the command line. A DissensusError or OSError is printed as one line and sets the exit code."""
    gc.set_threshold(
        100_000
    )  # At the default threshold, garbage collection takes a fifth of the import time.
    atexit.register(gc.freeze)  # The final collection would take half a second.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
    logger = logging.getLogger("dissensus")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False
    try:
        app()
    except DissensusError as error:
        print(f"dissensus: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:  # A full or read-only disk.
        sys.exit(f"dissensus: {error}")
