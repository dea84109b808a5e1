import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from dissensus.errors import FitError
from dissensus.toolchain import build_once
from dissensus.votes import compile_vote_model
from dissensus.votes.inference.cmdstan import start_stan_worker, write_stan_json
from infra.processes import wait_until

LONG_FIT_SCRIPT = """
from dissensus.settings.votes import VoteSettings
from dissensus.votes import build_chamber, fit_vote_model
from dissensus.votes.inference import advi
from dissensus.simulation.votes import simulate_chamber
import signal, sys

advi.ITERATIONS_PER_ROUND = 10**8
signal.signal(signal.SIGINT, signal.default_int_handler)
settings = VoteSettings(dimensions=1, holdout=0)
chamber = build_chamber(simulate_chamber(voters=10, periods=1).votes, settings, 1)
try:
    fit_vote_model(chamber, settings, 1, 1, lambda stage, n, _: "Fitting" in stage and n and print(flush=True))
except KeyboardInterrupt:
    sys.stdin.read()
"""


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_stan_worker_exits_with_caller(signal_number, tmp_path, monkeypatch):
    compile_vote_model()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen(
        [sys.executable, "-c", LONG_FIT_SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as caller:
        try:
            caller.stdout.readline()
            children = psutil.Process(caller.pid).children(recursive=True)
            assert "votes" in [child.name() for child in children]
            caller.send_signal(signal_number)
            wait_until(lambda: not any(map(is_running, children)), 30)
            wait_until(lambda: not list(tmp_path.glob("dissensus-*")), 30)
        finally:
            caller.kill()


def test_call_method_reports_stan_error_in_one_line(tmp_path):
    data = tmp_path / "data.json"
    write_stan_json(data, {"S": 0})
    with (
        start_stan_worker() as worker,
        pytest.raises(FitError, match=r"^Stan failed: .*S is 0, but must be greater[^\n]*$"),
    ):
        worker.call_method("variational", compile_vote_model(), data=data)


@pytest.mark.parametrize(
    ("name", "directory", "message"),
    [
        ("DISSENSUS_CACHE", "my home", "has a space.*Set DISSENSUS_CACHE"),
        ("CMDSTAN", "empty", "contains no CmdStan"),
    ],
)
def test_compile_vote_model_rejects_unusable_directory(tmp_path, monkeypatch, name, directory, message):
    monkeypatch.setenv(name, str(tmp_path / directory))
    with pytest.raises(FitError, match=message):
        compile_vote_model()


def test_build_once_repeats_interrupted_build_once(tmp_path):
    builds = []

    def interrupt_build(directory):
        (directory / "partial").touch()
        raise KeyboardInterrupt

    def record_build(directory):
        builds.append(list(directory.iterdir()))
        time.sleep(0.1)

    with pytest.raises(KeyboardInterrupt):
        build_once(tmp_path / "tool", interrupt_build)
    with ThreadPoolExecutor(3) as executor:
        assert set(executor.map(build_once, [tmp_path / "tool"] * 3, [record_build] * 3)) == {
            tmp_path / "tool"
        }
    assert builds == [[]]
