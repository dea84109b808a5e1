"""Test that a run under each infrastructure failure either publishes completely, or fails and publishes nothing."""

import os
import shlex
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from distributed import Client, LocalCluster

from dissensus import ClusterError, open_run
from dissensus.settings.run import ClusterSettings
from dissensus.store.filesystem import Store
from dissensus.store.lease import StoreBusyError, acquire_lease
from dissensus.store.runs import list_runs
from dissensus.tasks.clients import connect_remote_cluster
from validation.runs import (
    DISSENSUS,
    PROBE_ENVIRONMENT,
    RunProcess,
    assert_same_tables,
    get_job_counts,
    is_stan_running,
)


@pytest.fixture
def input_arguments(inputs):
    return ["--speeches", inputs / "speeches", "--votes", inputs / "votes.csv"]


@pytest.fixture
def remote_arguments(stack, store_url):
    stack.wait_for_workers()
    return ["--out", store_url, "--set", f"cluster.address={stack.variables['DISSENSUS_CLUSTER']}"]


def reject_next_request(endpoint_url):
    """Listen at `endpoint_url` until one request arrives, and reply with status 503."""
    url = urlsplit(endpoint_url)
    with socket.create_server((url.hostname, url.port)) as listener:
        listener.settimeout(60)
        with listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(
                b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            )


def test_run_recovers_from_killed_workers(stack, input_arguments, remote_arguments, store_url, local_run):
    pending_prefixes = {"measuring_periods", "fitting_ideal_points"}
    with Client(stack.variables["DISSENSUS_CLUSTER"], set_as_default=False) as client:
        worker_pids = client.run(os.getpid)
        process = RunProcess(*input_arguments, *remote_arguments)

        def find_target_jobs():
            return [
                (address, prefix)
                for address, keys in client.processing().items()
                for prefix in pending_prefixes
                if address in worker_pids and prefix in "".join(keys)
            ]

        while pending_prefixes:
            (address, prefix), *_ = process.wait_for_condition(find_target_jobs)
            os.kill(worker_pids.pop(address), signal.SIGKILL)
            pending_prefixes.remove(prefix)
    exit_code, stderr = process.wait_for_exit()
    assert exit_code == 0, stderr
    assert_same_tables(open_run(store_url), local_run)


def test_run_recovers_from_s3_outage(stack, input_arguments, remote_arguments, store_url, local_run):
    process, minio = RunProcess(*input_arguments, *remote_arguments), stack.services["minio"]
    # Workers read the five uploaded files next.
    process.wait_for_condition(lambda: len(Store(store_url).list_files("cache/inputs")) >= 5)
    minio.stop_process(timeout=0)
    try:
        reject_next_request(stack.variables["AWS_ENDPOINT_URL"])
    finally:
        minio.start_process()
        minio.wait_until_ready()
    exit_code, stderr = process.wait_for_exit()
    assert exit_code == 0, stderr
    assert_same_tables(open_run(store_url), local_run)


def test_store_retries_refused_connection(stack, store_url):
    store, minio = Store(store_url), stack.services["minio"]
    store.write("key", b"value")
    minio.stop_process(timeout=0)

    def read_and_restart_minio():
        try:
            return store.filesystem.cat_file(store.get_url("key"))
        finally:
            if not minio.is_running():
                minio.start_process()
                minio.wait_until_ready()

    assert store.call_with_retry("read", read_and_restart_minio) == b"value"


def test_concurrent_runs_are_serialized(inputs, remote_arguments, store_url):
    processes = [RunProcess("--speeches", inputs / "speeches", *remote_arguments) for _ in range(2)]
    assert [process.wait_for_exit()[0] for process in processes] == [0, 0]
    first, second = (open_run(store_url, manifest["run_id"]) for manifest in list_runs(Store(store_url)))
    assert_same_tables(first, second)
    assert open_run(store_url).run_id == second.run_id
    assert not any(get_job_counts(second).values())


@pytest.mark.parametrize("use_s3", [False, True])
def test_acquire_lease_raises_until_holder_releases(store_url, tmp_path, use_s3):
    store = Store.from_location(store_url if use_s3 else tmp_path)
    with (
        acquire_lease(store, 0) as lease,
        pytest.raises(StoreBusyError, match=lease.run_id),
        acquire_lease(store, 0),
    ):
        pass
    with acquire_lease(store, 0) as next_lease:
        assert next_lease.number == lease.number + 1
        assert not store.create_exclusive(f"locks/{next_lease.number}.json", b"competing lease")


def test_sigkill_during_publish_retains_previous_run(inputs, local_run, tmp_path):
    store = Path(local_run.manifest["settings"]["out"]).copy(tmp_path / "store")
    arguments = ["--speeches", inputs / "speeches", "--out", store, "--set", "seed=2"]
    for trigger in ("4:/runs/", "1:latest.json"):
        process = RunProcess(*arguments, variables=PROBE_ENVIRONMENT | {"PROBE_KILL": trigger})
        assert process.wait_for_exit()[0] == -signal.SIGKILL
        assert_same_tables(open_run(store), local_run)
    assert RunProcess(*arguments).wait_for_exit()[0] == 0
    resumed = open_run(store, open_run(store).run_id)
    assert resumed.manifest["seed"] == 2
    assert not any(get_job_counts(resumed).values())


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_run_leaves_no_process(slow_votes, tmp_path, signal_number):
    process = RunProcess("--votes", slow_votes[0], "--set", "votes.method=nuts", "--out", tmp_path)
    process.wait_for_condition(lambda: is_stan_running(process.tag))
    send_signal = (
        os.killpg if signal_number == signal.SIGINT else os.kill
    )  # Ctrl-C signals the process group.
    send_signal(process.pid, signal_number)
    process.wait(30)
    exit_code, stderr = process.wait_for_exit()
    assert exit_code != 0 and "Traceback" not in stderr
    assert not (tmp_path / "latest.json").exists()


@pytest.mark.parametrize(
    ("url", "variables", "message"),
    [
        ("s3://no-such-bucket/x", {}, "bucket does not exist"),
        ("s3://dissensus/x", {"AWS_SECRET_ACCESS_KEY": "wrong-key"}, "AWS_SECRET_ACCESS_KEY"),
    ],
)
def test_run_exits_2_on_missing_bucket_or_wrong_credentials(stack, input_arguments, url, variables, message):
    exit_code, stderr = RunProcess(*input_arguments, "--out", url, variables=variables).wait_for_exit()
    assert exit_code == 2 and message in stderr and len(stderr.splitlines()) == 1
    assert "wrong-key" not in stderr


def test_run_reports_full_disk_and_publishes_nothing(inputs, tmp_path):
    def run_on_small_tmpfs(command):
        script = f"mount -t tmpfs -o size=200k none {shlex.quote(str(tmp_path))} && {command}"
        return subprocess.run(["unshare", "-rm", "sh", "-c", script], capture_output=True, text=True)

    if run_on_small_tmpfs("true").returncode:
        pytest.skip("unprivileged tmpfs mounts are unavailable")
    command = shlex.join(map(str, [DISSENSUS, "run", "--speeches", inputs / "speeches", "--out", tmp_path]))
    process = run_on_small_tmpfs(f"{command}; echo $?; ls {shlex.quote(str(tmp_path))}")
    assert process.stdout.split() == ["1", "cache", "locks"]
    assert "No space left on device" in process.stderr.splitlines()[-1] and "Traceback" not in process.stderr


def test_connect_remote_cluster_rejects_incompatible_cluster(tmp_path, monkeypatch):
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    store = Store.from_location(tmp_path)
    with LocalCluster(n_workers=1, threads_per_worker=1, scheduler_port=0, **loopback) as cluster:
        settings = ClusterSettings(address=cluster.scheduler_address)

        def get_error_message(needs_stan=False):
            with (
                pytest.raises(ClusterError) as error,
                connect_remote_cluster(settings, store, needs_stan=needs_stan),
            ):
                pass
            return str(error.value)

        # Without a lease file, the directory looks like one that the worker has not mounted.
        assert "cannot see the store" in get_error_message()
        with acquire_lease(store, 0):
            assert "--resources stan=1" in get_error_message(needs_stan=True)
            monkeypatch.setattr("dissensus.tasks.clients.describe_installation", lambda: {"numpy": "0.1"})
            assert "Versions differ: numpy" in get_error_message()
