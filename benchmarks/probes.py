"""Time parts of the product in-process and print the metrics as JSON: `python -m benchmarks.probes NAME ARGUMENT...`.

Imports are local to each probe, so that its process loads only the modules that it measures.
"""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import polars as pl

from benchmarks.results import Metrics


def _time_call[T](function: Callable[..., T], *arguments: Any, clock=time.monotonic) -> tuple[T, float]:
    start_time = clock()
    return function(*arguments), clock() - start_time


def time_tfidf(path: str) -> Metrics:
    """Return the median CPU time of TF-IDF on the texts at `path`, for dissensus and for TfidfVectorizer."""
    import numpy as np
    from sklearn.feature_extraction.text import TfidfVectorizer

    from validation.text import MIN_DOCUMENTS, build_tfidf_matrix

    texts = pl.read_parquet(path, columns=["text"])["text"].fill_null("")
    build_tfidf_matrix(texts.head(100), False)  # Load the numba kernels.
    vectorizer = TfidfVectorizer(min_df=MIN_DOCUMENTS, dtype=np.float32)
    dissensus_seconds, sklearn_seconds = [], []
    for _ in range(3):  # A single timing of about 0.3 s is noisy.
        (vocabulary, _), seconds = _time_call(build_tfidf_matrix, texts, False, clock=time.process_time)
        dissensus_seconds.append(seconds)
        matrix, seconds = _time_call(vectorizer.fit_transform, texts.to_list(), clock=time.process_time)
        sklearn_seconds.append(seconds)
    return {
        "CPU seconds": median(dissensus_seconds),
        "scikit-learn's CPU seconds": median(sklearn_seconds),
        "terms": len(vocabulary.terms),
        "scikit-learn's terms, with numbers": matrix.shape[1],
    }


def time_api_function(name: str, path: str) -> Metrics:
    """Time the public function `name` on the input or store at `path`, and each method of its result."""
    import dissensus

    function, import_seconds = _time_call(getattr, dissensus, name)
    argument = (
        path if name == "open_run" else pl.read_parquet(f"{path}/*.parquet" if Path(path).is_dir() else path)
    )
    run, call_seconds = _time_call(function, argument)
    methods = {
        "all tables": lambda: [run.table(table).num_rows for table in run.table_names],
        "summary": run.summary,
        "one figure": lambda: run.figure(run.figure_names[0]).save("figure.svg"),
        "report": run.report,
    }
    return {"import (s)": import_seconds, "call (s)": call_seconds} | {
        f"{label} (s)": _time_call(method)[1] for label, method in methods.items()
    }


def time_readers(scale: str) -> Metrics:
    """Return the throughput of each reader. `scale` multiplies the size of the large inputs."""
    from validation.readers import (
        build_lords_speeches,
        check_vote_speed,
        measure_speech_reading,
        write_speech_table,
    )
    from validation.records import WRITERS, measure_reader

    metrics = {figure.name: figure.value for figure in check_vote_speed()}
    tables = {"parquet": 50_000, "csv": 50_000, "jsonl": 50_000, "xlsx": 10_000, "rds": 10_000}
    for file_format, max_size in tables.items():
        for size in sorted({500, max(500, round(max_size * float(scale)))}):
            timing = measure_speech_reading(
                write_speech_table(build_lords_speeches(size), Path(f"{size}.{file_format}").resolve())
            )
            speed = timing.speed
            metrics[f"{file_format}, {size:,} speeches: MB per CPU second"] = speed
    for file_format in WRITERS:
        for size in sorted({5, max(5, round(100 * float(scale)))}):
            read = measure_reader(file_format, size)
            metrics[f"{file_format}, {size} MB: MB per CPU second"] = read.megabytes / read.cpu_seconds
    return metrics


def time_dask_jobs(job_count: int = 500) -> Metrics:
    """Time the cluster startup and `job_count` no-op jobs on the flow's executor."""
    from dissensus.pipeline.context import RunContext
    from dissensus.pipeline.executor import ignore_progress
    from dissensus.settings import Settings
    from dissensus.store.filesystem import Store
    from dissensus.tasks.executor import DaskExecutor

    with DaskExecutor(RunContext(Settings(), Store("."), Path.cwd(), ignore_progress)) as executor:
        _, startup_seconds = _time_call(executor.run_parallel_jobs, "Starting workers", [int] * 2)
        _, seconds = _time_call(executor.run_parallel_jobs, "Running no-op jobs", [int] * job_count)
    return {"seconds to start": startup_seconds, "milliseconds per job": 1000 * seconds / job_count}


def time_advi_iteration(path: str, threads: str) -> Metrics:
    """Time an ADVI iteration on the votes at `path` with `threads` threads, excluding Stan's input and output."""
    from itertools import pairwise

    from dissensus.settings.votes import VoteSettings
    from dissensus.votes import build_chamber, fit_vote_model

    settings, reports = VoteSettings(holdout=0), []

    def record_progress(stage: str, done: int, total: int) -> None:
        if stage.startswith("Fitting"):
            reports.append((done, time.monotonic()))

    fit_vote_model(
        build_chamber(pl.read_parquet(path), settings, 1), settings, 1, int(threads), record_progress
    )
    iteration_seconds = [(end - start) / (b - a) for (a, start), (b, end) in pairwise(reports) if 0 < a < b]
    return {"milliseconds per iteration": 1000 * median(iteration_seconds)}


def time_nuts_gradient(path: str) -> Metrics:
    """Time a gradient on the votes at `path` on all cores, from two NUTS trajectories with `step_size=1e-4`."""
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np
    from joblib import cpu_count

    from dissensus.settings.votes import VoteSettings
    from dissensus.votes import build_chamber
    from dissensus.votes.batching import build_training_votes
    from dissensus.votes.inference import cmdstan
    from dissensus.votes.inference.parameterization import build_parameterization
    from dissensus.votes.initialization import initialize_model

    settings, threads, console = VoteSettings(holdout=0), cpu_count(), list[str]()
    training = build_training_votes(build_chamber(pl.read_parquet(path), settings, 1, None), drift=True)
    with (
        ThreadPoolExecutor(threads) as pool,
        cmdstan.start_stan_worker(STAN_NUM_THREADS=str(threads)) as stan,
    ):
        initialization = initialize_model(
            training, settings.dimensions, settings.regimes, pool, lambda *_: None
        )
        model = cmdstan.StanModel(
            "timing", stan, cmdstan.compile_vote_model(), threads, np.random.default_rng(1), lambda *_: None
        )
        sampler_options = {"iter_warmup": 0, "adapt_engaged": False, "step_size": 1e-4, "max_treedepth": 7}
        parameterization = build_parameterization(training, initialization, settings.regimes)
        [chain] = model.run_method(
            "sample",
            parameterization,
            None,
            console.append,
            chains=1,
            threads_per_chain=threads,
            iter_sampling=2,
            **sampler_options,
        )
    seconds = float(re.findall(r"(\S+) seconds \(Sampling\)", "".join(console))[0])
    return {"seconds per gradient": seconds / chain["n_leapfrog__"].sum()}


def measure_nuts_mixing(path: str) -> Metrics:
    """Return R-hat and gradient counts of a three-dimensional NUTS fit to a subset of the votes at `path`."""
    from dissensus import fit_votes
    from dissensus.votes.inference import nuts
    from validation.votes_un import select_nuts_subset

    nuts.MAX_R_HAT = float("inf")  # These chains exceed the default limit, so report R-hat instead.
    votes = select_nuts_subset(pl.read_parquet(path))
    fit = fit_votes(votes, holdout=0, dimensions=3, method="nuts").manifest["votes"]["diagnostics"]
    return {
        "votes": votes.height,
        "R-hat": fit["r_hat"],
        "gradients per draw": fit["leapfrog_steps"] / fit["draws"],
        "gradients per effective draw": fit["leapfrog_steps"] / fit["effective_sample_size"],
    }


def read_run_metrics(store_url: str) -> Metrics:
    """Return the metrics of the latest run at `store_url`, using the credentials of this process."""
    from benchmarks import product

    return product.read_run_metrics(store_url)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
