"""The benchmark cases by name, in execution order. A case takes a Harness and makes one or more measurements."""

from benchmarks.cases import interfaces, services, speeches, votes

CASES = {
    "paper": speeches.measure_paper_preset,
    "sklearn": speeches.measure_sklearn_baseline,
    "default": speeches.measure_default_run,
    "unchanged": speeches.measure_cached_run,
    "new-day": speeches.measure_incremental_run,
    "tfidf": speeches.measure_tfidf,
    "un": votes.measure_un_fit,
    "un-two-fits": votes.measure_default_un_run,
    "un-one-thread": votes.measure_single_thread_fit,
    "iterations": votes.measure_advi_iterations,
    "one-worker": speeches.measure_single_worker,
    "lords": speeches.measure_lords_runs,
    "tenth": speeches.measure_tenth_scale,
    "layouts": speeches.measure_file_layouts,
    "turnover": votes.measure_turnover_scaling,
    "nuts": votes.measure_nuts,
    "minio": services.measure_minio_run,
    "dask": services.measure_dask_overhead,
    "deployment": services.measure_deployment_runs,
    "startup": interfaces.measure_startup,
    "commands": interfaces.measure_commands,
    "fetch": interfaces.measure_fetch,
    "readers": interfaces.measure_readers,
    "python": interfaces.measure_python_api,
    "quanteda": speeches.measure_quanteda_baseline,
    "mcmcpack": votes.measure_mcmcpack_baseline,
    "literal": votes.measure_literal_baseline,
}
