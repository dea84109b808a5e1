"""Schedule the pending trials of a measurement, run each in an empty directory, and record its result."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from benchmarks.results import Measurements, Metrics, Record, append_record, load_records
from benchmarks.usage import measure_usage
from dissensus.toolchain import build_once
from infra.stack import Stack

ROOT = Path(__file__).parents[1]
BASELINES = ROOT / "benchmarks/baselines"
DISSENSUS = Path(sys.executable).with_name("dissensus")
PROBE = (sys.executable, "-m", "benchmarks.probes")
PAPER_PRESET = "--set=speeches.preset=peterson-spirling"


class UnavailableError(Exception):
    """A program or data set that a case needs is missing, so the case is skipped."""


def require_data_path(relative_path: str) -> Path:
    """Resolve `relative_path` under DISSENSUS_TEST_DATA. Raises UnavailableError if the variable is unset."""
    if not (root := os.environ.get("DISSENSUS_TEST_DATA")):
        raise UnavailableError("DISSENSUS_TEST_DATA is not set")
    return Path(root, relative_path).resolve()


def find_rscript(package: str) -> str:
    """Return `RSCRIPT`, or else Rscript on PATH. Raises UnavailableError if it is missing or lacks `package`."""
    executable = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    expression = f"find.package('{package}')"
    if not executable or subprocess.run([executable, "-e", expression], capture_output=True).returncode:
        raise UnavailableError(f"neither RSCRIPT nor PATH has an Rscript with the package {package}")
    return executable


def parse_metrics(log: str) -> Metrics:
    """Merge the JSON objects in `log`, one per line, into one dictionary."""
    return {**json.loads(line) for line in log.splitlines() if line.startswith('{"')}


def build_environment(stack: Stack | None = None) -> dict[str, str]:
    """Return the environment of a client of `stack`, without the caller's servers and thread limits."""
    inherited = (stack or Stack(ROOT)).environment
    variables = {name: value for name, value in inherited.items() if not name.endswith("_THREADS")}
    return variables | {"PYTHONPATH": str(ROOT)}


@dataclass
class Harness:
    """The options of a benchmark invocation, and its working `directory`. `timeout` is in seconds per trial."""

    directory: Path
    scale: float = 1.0
    repeats: int = 3
    force: bool = False
    timeout: float = float("inf")
    max_repeated_seconds: float = 600
    """A trial that takes at least this many seconds is not repeated."""
    failure_count: int = 0

    @property
    def records_path(self) -> Path:
        """The JSON Lines file of all trial records."""
        return self.directory / "measurements.jsonl"

    def load_measurements(self) -> Measurements:
        """Return the current records at this scale, by measurement name."""
        return load_records(self.records_path, self.scale)

    def get_store_path(self, case: str) -> Path:
        """Return the path of the store that `case` writes for later cases to read."""
        return self.directory / f"stores/{case}-{self.scale:g}"

    def require_store(self, case: str) -> Path:
        """Return the store of `case`. Raises UnavailableError if it has no published run."""
        if not (self.get_store_path(case) / "latest.json").exists():
            raise UnavailableError(f"it needs the store of the case {case}")
        return self.get_store_path(case)

    def is_pending(self, name: str) -> bool:
        """Return whether the measurement `name` needs another trial."""
        return self._is_incomplete(self._load_reusable_records(name))

    def iter_trials(self, name: str) -> Iterator[Trial]:
        """Yield the pending trials of the measurement `name`, each with an empty temporary directory."""
        records = self._load_reusable_records(name)
        while self._is_incomplete(records):
            trial = Trial(self, name, len(records) + 1, self.directory / "trial")
            shutil.rmtree(trial.directory, ignore_errors=True)
            trial.directory.mkdir(parents=True)
            try:
                yield trial
            finally:
                shutil.rmtree(trial.directory, ignore_errors=True)
            records = self.load_measurements()[name]

    def build_demo_store(self) -> Path:
        """Run the demo once per source modification time, and return its store.

        This compiles the Stan model and the numba kernels, so that no trial includes compilation.
        """

        def run_demo(directory: Path) -> None:
            print("Running the demo to compile the model and kernels", file=sys.stderr)
            preset_run = ["run", "--speeches", "store/simulated/speeches.parquet", PAPER_PRESET]
            for arguments in (["demo", "--out", "store"], preset_run):
                subprocess.run(
                    [DISSENSUS, *arguments],
                    cwd=directory,
                    env=build_environment(),
                    stdout=subprocess.DEVNULL,
                    check=True,
                )

        sources = [*ROOT.glob(pattern) for pattern in ("src/**/*.py", "stan/*.py", "stan/*.stan")]
        modified = max(int(path.stat().st_mtime) for path in sources)
        return build_once(self.directory / f"demo/{modified}", run_demo) / "store"

    def _load_reusable_records(self, name: str) -> list[Record]:
        records = [] if self.force else self.load_measurements().get(name, [])
        return [record for record in records if record.status != "failed"]

    def _is_incomplete(self, records: list[Record]) -> bool:
        return len(records) < self.repeats and all(
            record.status == "done" and record.wall < self.max_repeated_seconds for record in records
        )


@dataclass(frozen=True)
class Trial:
    """Repetition number `repeat` of the measurement `name`, with its working `directory`."""

    harness: Harness
    name: str
    repeat: int
    directory: Path

    def measure_command(
        self,
        command: Sequence[object],
        parse_log: Callable[[str], Metrics] = parse_metrics,
        *,
        stack: Stack | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """Run `command` and append a record of its resource usage.

        Args:
            command: The program and its arguments.
            parse_log: Extracts the record's metrics from the command's output.
            stack: Services that the command uses. Their CPU time and memory are included.
            variables: Additional environment variables.
        """
        harness, log_path = self.harness, self.harness.directory / f"logs/{self.name}.log"
        log_path.parent.mkdir(exist_ok=True)
        harness.build_demo_store()
        usage = measure_usage(
            command,
            log_path,
            cwd=self.directory,
            env=build_environment(stack) | dict(variables or {}),
            timeout=harness.timeout,
            include_services=stack is not None,
        )
        with log_path.open(errors="replace") as log:
            metrics = parse_log(log.read(10**7))
        describe = ["git", "describe", "--always", "--dirty"]
        commit = subprocess.run(describe, cwd=ROOT, capture_output=True, text=True).stdout.strip()
        record = Record(*astuple(usage), self.name, harness.scale, self.repeat, commit, metrics)
        append_record(harness.records_path, record)
        harness.failure_count += usage.status == "failed"
        hint = "" if usage.status == "done" else f": see {log_path}"
        print(f"{self.name}, run {self.repeat}: {usage.status} in {usage.wall:.1f} s{hint}", file=sys.stderr)
