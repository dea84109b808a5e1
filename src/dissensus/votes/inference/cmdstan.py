"""Compile the Stan program, and run it in a process group that is killed when the caller exits."""

import json
import logging
import math
import os
import platform
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import stanio
import xxhash
from pydantic import TypeAdapter

from dissensus.errors import FitError
from dissensus.stan import runner
from dissensus.toolchain import build_once, get_cache_directory, install_conda_environment
from dissensus.votes.inference.parameterization import Parameterization, StanVariables

logger = logging.getLogger(__name__)

CMDSTAN_SPEC = "cmdstan=2.39.0"
PROGRAM_PATH = Path(runner.__file__).with_name("votes.stan")
_ERROR_PATTERN = re.compile(
    r"Exception:|error:|\*\*\*|stan::variational|Initialization.*failed|Syntax error|Semantic"
)

type ProgressCallback = Callable[[str, int, int], None]
"""Receives a stage label, the completed count and the total count."""


@dataclass(frozen=True)
class StanWorker:
    """A running `dissensus.stan.runner` process, with a temporary directory of the same lifetime."""

    process: subprocess.Popen[str]
    temporary_directory: Path

    def call_method(
        self, method: str, program: Path, on_output: Callable[[str], None] = lambda line: None, **options: Any
    ) -> list[Path]:
        """Run CmdStanPy's `method` on `program` with `options`, and return the output files.

        `on_output` receives each console line. Raises FitError if Stan fails or the worker exits.
        """
        assert self.process.stdin and self.process.stdout
        request = {"method": method, "program": program, "options": options}
        with suppress(BrokenPipeError):  # If the worker has exited, its output below gives the cause.
            os.write(self.process.stdin.fileno(), f"{json.dumps(request, default=str)}\n".encode())
        console: list[str] = []
        for line in self.process.stdout:
            if not line.startswith(runner.RESPONSE_PREFIX):
                console.append(re.sub(r"^Chain \[\d+\] ", "", line).strip())
                on_output(line)
            elif "error" in (response := json.loads(line.removeprefix(runner.RESPONSE_PREFIX))):
                raise FitError(f"Stan failed: {_extract_error(console + response['error'].splitlines())}")
            else:
                return [Path(file) for file in response["files"]]
        raise FitError(
            f"Stan's process exited with status {self.process.wait()}: {_extract_error(console[-1:])}"
        )


@contextmanager
def start_stan_worker(**environment: str) -> Iterator[StanWorker]:
    """Yield a worker with the additional variables in `environment`, and kill its process group on exit.

    A separate process keeps CmdStanPy from changing the caller's environment variables and logging.
    """
    with (
        TemporaryDirectory(prefix="dissensus-") as directory,
        subprocess.Popen(
            [sys.executable, "-P", "-u", runner.__file__, directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            env=os.environ | environment | {"TMPDIR": directory},
            start_new_session=True,
        ) as process,
    ):
        try:
            yield StanWorker(process, Path(directory))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _extract_error(lines: list[str]) -> str:
    lines = [line.strip() for line in lines if line.strip()]
    if message := next(filter(_ERROR_PATTERN.search, lines), None):
        return re.sub(r"(Exception: )+| \(in '.*", "", message)[:300]
    return f"no error message; the machine may be out of memory. {' '.join(lines[-1:])[:200]}".strip()


@dataclass(frozen=True)
class StanModel:
    """The compiled program with the worker, seeds and progress callback of one fit."""

    name: str
    """Identifies the fit in progress labels and file names."""
    worker: StanWorker
    executable: Path
    thread_count: int
    rng: np.random.Generator
    progress: ProgressCallback

    def run_method(
        self,
        method: str,
        parameterization: Parameterization,
        initial_values: StanVariables | None,
        on_output: Callable[[str], None],
        **options: Any,
    ) -> list[StanVariables]:
        """Run CmdStanPy's `method` with `options` from `initial_values` or zero, and return each chain's draws.

        The data file is written once per `name`, so `parameterization` must be the same in every call.
        `on_output` receives each console line. Raises FitError if Stan fails.
        """
        directory = self.worker.temporary_directory
        data_path = directory / f"{self.name}.json".replace(" ", "-")
        if not data_path.exists():
            write_stan_json(data_path, parameterization.build_stan_data())
        if initial_values:
            write_stan_json(options.setdefault("inits", directory / "inits.json"), initial_values)
        seed = int(self.rng.integers(2**31))
        defaults = {
            "data": data_path,
            "inits": 0,
            "seed": seed,
            "output_dir": directory / str(seed),
            "sig_figs": 5,
        }
        paths = self.worker.call_method(method, self.executable, on_output, **defaults | options)
        return [_read_draws(path, parameterization.shapes) for path in paths]


def write_stan_json(path: Path, values: Mapping[str, Any]) -> None:
    """Write `values` to `path` as Stan JSON."""
    # stanio encodes with the standard library, which takes four times as long.
    path.write_bytes(TypeAdapter(dict).dump_json(dict(values), fallback=lambda array: array.tolist()))


def _read_draws(path: Path, shapes: Mapping[str, tuple[int, ...]]) -> StanVariables:
    """Return each `name__` column and each parameter in `shapes` from the Stan CSV at `path`, with draws first."""
    header, [table] = stanio.read_csv(str(path))
    # `stanio.parse_header` takes a second for the 230,000 columns of a large chamber.
    draws = {name: table[:, index] for index, name in enumerate(re.findall(r"(\w+__),", header[:200]))}
    for name, shape in shapes.items():
        start = header.count(",", 0, header.find(f",{name}.") + 1)
        columns = table[:, start : start + math.prod(shape)]
        draws[name] = columns.reshape(len(table), *shape, order="F")
    return draws


def compile_vote_model(*, use_avx2: bool | None = None) -> Path:
    """Return the vote model's executable. First use compiles it, and installs CmdStan unless `CMDSTAN` is set.

    `use_avx2` selects the build with AVX2 and no newer instructions. By default, it is used if this CPU has them.
    Raises FitError if `CMDSTAN` or the cache directory is unusable, or if installation or compilation fails.
    """
    simd = np.show_config(mode="dicts")["SIMD Extensions"]
    flags = "-DEIGEN_NO_DEBUG -fno-math-errno"
    if use_avx2 is None:
        use_avx2 = "X86_V3" in simd.get("baseline", []) + simd.get("found", [])
    if use_avx2 and platform.machine() == "x86_64":
        flags += " -mavx2 -mfma"
    version = CMDSTAN_SPEC
    if custom_path := os.environ.get("CMDSTAN"):
        makefile = Path(custom_path).absolute() / "makefile"
        if not makefile.is_file():
            raise FitError(
                f"CMDSTAN is {makefile.parent}, which contains no CmdStan. Unset it, and dissensus installs one."
            )
        version = f"{makefile.parent} {xxhash.xxh64_hexdigest(makefile.read_bytes())}"
    key = xxhash.xxh64_hexdigest(
        "\n".join([PROGRAM_PATH.read_text(), flags, version, platform.machine()]).encode()
    )
    build_directory = get_cache_directory() / "models" / key
    if re.search(r"[\s~#$%:;()'\"&]", str(build_directory)):
        raise FitError(
            f"Stan cannot be built under {get_cache_directory()}, whose path has a space or a special character. "
            "Set DISSENSUS_CACHE to a directory without one."
        )
    # The executable loads its shared libraries from this environment, so a cached build needs it too.
    prefix = None if custom_path else install_conda_environment(CMDSTAN_SPEC)
    build_once(build_directory, lambda directory: _compile_program(directory, prefix, flags))
    return build_directory / PROGRAM_PATH.stem


def _compile_program(directory: Path, conda_prefix: Path | None, flags: str) -> None:
    environment = {"MAKEFLAGS": "-j2"}
    if conda_prefix:
        binaries = conda_prefix / "bin"
        compiler = min([*binaries.glob("*-g++"), *binaries.glob("*-clang++")])
        environment |= {
            "CMDSTAN": str(binaries / "cmdstan"),
            "MAKE": str(binaries / "make"),
            "CXX": str(compiler),
        }
    logger.warning("Compiling the vote model. This happens once, and takes a minute or two.")
    options = {
        "STAN_THREADS": "true",
        "STAN_NO_RANGE_CHECKS": "true",
        "CXXFLAGS_OPTIM": flags,
        "PRECOMPILED_HEADERS": "false",
        # CmdStan's prebuilt main.o aligns matrices for other compiler flags, and would crash.
        "CMDSTAN_MAIN_O": str(directory / "main.o"),
    }
    with start_stan_worker(**environment) as worker:
        worker.call_method("compile", PROGRAM_PATH.copy_into(directory), cpp_options=options)
