import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest
from distributed import get_worker
from distributed.core import Status

from dissensus import ClusterError
from dissensus.settings import load_settings
from dissensus.tasks.executor import DaskExecutor
from infra.processes import wait_until


def test_dask_executor_reserves_fit_workers_and_restores_environment(tmp_path):
    environment = dict(os.environ)

    def list_pids(phase):
        return {int(path.suffix[1:]) for path in tmp_path.glob(f"{phase}.*")}

    def make_job(phase, worker_count):
        """Return a job that records its process ID, and blocks until `worker_count` processes have done so."""

        def run_job():
            (tmp_path / f"{phase}.{os.getpid()}").touch()
            wait_until(lambda: len(list_pids(phase)) >= worker_count)

        return run_job

    def run_fit(thread_count, progress):
        assert thread_count == 2
        (tmp_path / f"fit.{os.getpid()}").touch()
        wait_until((tmp_path / "release").exists)

    settings = load_settings(None, ["cluster.workers=4"])
    context = SimpleNamespace(
        settings=settings, progress=lambda *_: None, speeches=1, votes=1, temporary_directory=tmp_path
    )
    with DaskExecutor(context) as executor, ThreadPoolExecutor(1) as pool:
        fit = pool.submit(executor.run_exclusive_job, "Fitting", run_fit)
        try:
            wait_until(lambda: list_pids("fit") or fit.done())
            executor.run_parallel_jobs("During the fit", [make_job("during", 2)] * 20)
        finally:
            (tmp_path / "release").touch()
        fit.result()
        executor.run_parallel_jobs("After the fit", [make_job("after", 4)] * 20)
    assert len(list_pids("during")) == 2 and list_pids("during").isdisjoint(list_pids("fit"))
    assert len(list_pids("after")) == 4
    assert dict(os.environ) == environment


@pytest.fixture
def executor(tmp_path):
    """An executor on a local cluster of two workers, which starts with the first job."""
    settings = load_settings(None, ["cluster.workers=2", "cluster.wait_seconds=2"])
    context = SimpleNamespace(
        settings=settings, progress=lambda *_: None, speeches=1, votes=None, temporary_directory=tmp_path
    )
    with DaskExecutor(context) as executor:
        yield executor


def test_dask_executor_avoids_paused_workers_and_raises_if_all_are_paused(executor, tmp_path, monkeypatch):
    monkeypatch.setattr("dissensus.tasks.executor.IDLE_TIMEOUT_SECONDS", 2)

    def pause_first_worker(index):
        """Record job `index`. The first job also pauses its worker, as Dask's memory monitor does."""
        with contextlib.suppress(FileExistsError):
            (tmp_path / "paused").touch(exist_ok=False)
            worker = get_worker()
            wait_until(lambda: worker.state.ready)
            worker.loop.add_callback(setattr, worker, "status", Status.paused)
            wait_until(lambda: worker.status == Status.paused)
        (tmp_path / f"job.{index}").touch()

    executor.run_parallel_jobs("Pausing", [partial(pause_first_worker, index) for index in range(8)])
    assert len(list(tmp_path.glob("job.*"))) == 8
    executor._get_client().run(lambda dask_worker: setattr(dask_worker, "status", Status.paused))
    with pytest.raises(ClusterError, match=r"no available worker \(2 paused for memory\), after 2 seconds"):
        executor.run_parallel_jobs("Waiting", [int])


@pytest.mark.parametrize("failure_count", [1, 100])
def test_dask_executor_retries_worker_killed_at_startup(
    executor, tmp_path, monkeypatch, capfd, failure_count
):
    script = f"""
import os, pathlib, signal, uuid
directory = pathlib.Path({str(tmp_path)!r})
if len(list(directory.glob("killed.*"))) < {failure_count}:
    (directory / f"killed.{{uuid.uuid4()}}").touch()
    os.kill(os.getpid(), signal.SIGKILL)
"""
    monkeypatch.setattr("dissensus.tasks.clients._PRELOAD_SCRIPT", script)
    if failure_count == 1:
        executor.run_parallel_jobs("Starting", [(tmp_path / "done").touch])
        assert (tmp_path / "done").exists() and list(tmp_path.glob("killed.*"))
    else:
        with pytest.raises(ClusterError, match="failed to start 3 times"):
            executor.run_parallel_jobs("Starting", [int])
    assert "Traceback" not in capfd.readouterr().err
