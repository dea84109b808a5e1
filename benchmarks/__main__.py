"""Benchmark dissensus and its baselines on the same cores, and print the results as Markdown.

Each measurement is appended to DIR/measurements.jsonl, and is not repeated by a later invocation. Input generation and
compilation are not timed. Cases on real data need DISSENSUS_TEST_DATA. R cases need RSCRIPT, or Rscript on PATH.
"""

import argparse
import os
import signal
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from benchmarks.cases import CASES, HEADLINE_CASES
from benchmarks.harness import Harness, UnavailableError
from benchmarks.results import format_markdown
from dissensus.toolchain import get_cache_directory

# At full scale the two baselines alone can take an hour.
_HEADLINE_OPTIONS = "--scale 0.15 --repeat-below 15"


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {name:<15}{case.__doc__}" for name, case in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, directory = parser.add_argument, get_cache_directory() / "benchmarks"
    add("cases", nargs="*", choices=CASES, metavar="CASE", help="default: all cases")
    add("--headline", action="store_true", help=f"run {', '.join(HEADLINE_CASES)}, with {_HEADLINE_OPTIONS}")
    add("--scale", type=float, default=1.0, help="fraction of the corpus and of the UN roll calls (1)")
    add("--repeats", type=int, default=3, help="repetitions of each run (3)")
    add("--repeat-below", type=float, default=600, metavar="SECONDS", help="do not repeat a longer run (600)")
    add("--directory", type=Path, default=directory, metavar="DIR", help="working directory (%(default)s)")
    add("--cores", type=int, default=2, help="number of cores available to each job (2)")
    add("--timeout", type=float, default=120, metavar="MINUTES", help="timeout of each run (120)")
    add("--force", action="store_true", help="replace existing measurements")
    add("--cpu", action="store_true", help="compute ratios from CPU time, for a machine that is busy")
    add("--print", action="store_true", help="print the existing measurements and run nothing")
    arguments = parser.parse_args()
    if arguments.headline:  # Explicit options come last, so they take precedence.
        arguments = parser.parse_args([*_HEADLINE_OPTIONS.split(), *sys.argv[1:]])
        arguments.cases = arguments.cases or HEADLINE_CASES
    if not 0.001 <= arguments.scale <= 1:
        parser.error(f"--scale must be between 0.001 and 1, got {arguments.scale}.")
    return arguments


def run_interleaved(cases: Mapping[str, Callable[[Harness], None]], harness: Harness) -> None:
    """Run `cases` round-robin, so that a change in machine load affects both terms of a ratio.

    A case that raises UnavailableError or records a failure is excluded from later rounds.
    """
    active = dict(cases)
    for repeats in range(1, harness.repeats + 1):
        for name, case in list(active.items()):
            round_harness = replace(harness, repeats=repeats, force=harness.force and repeats == 1)
            try:
                case(round_harness)
            except UnavailableError as error:
                print(f"Skipped the rest of {name}: {error}.", file=sys.stderr)
                del active[name]
            else:
                if round_harness.failure_count:  # Another round would overwrite the failure's record.
                    del active[name]


def main() -> None:
    """Run the requested cases and print the tables. Exit with status 1 if a measurement failed."""
    arguments = _parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    harness = Harness(
        arguments.directory.resolve(),
        arguments.scale,
        arguments.repeats,
        arguments.force,
        60 * arguments.timeout,
        arguments.repeat_below,
    )
    if not arguments.print:
        run_interleaved({name: CASES[name] for name in arguments.cases or CASES}, harness)
    measurements = harness.load_measurements()
    print(format_markdown(measurements, use_cpu_time=arguments.cpu))
    sys.exit(any(records[-1].status == "failed" for records in measurements.values()))


if __name__ == "__main__":
    main()
