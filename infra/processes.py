"""Run background services as local processes on loopback."""

import contextlib
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

HOST = "127.0.0.1"


def find_free_port() -> int:
    """Return a TCP port that is currently unused on loopback."""
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def wait_until[T](condition: Callable[[], T], timeout: float = 120) -> T:
    """Poll `condition` and return its first truthy result. Raises TimeoutError after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition!r} was still false after {timeout} s.")
        time.sleep(0.05)
    return result


@dataclass
class Service:
    """A background `command` that runs in `directory` and logs there. `health_url` succeeds once it is ready."""

    command: Sequence[str | Path]
    directory: Path
    environment: Mapping[str, str]
    health_url: str | None = None
    process: subprocess.Popen[bytes] | None = None

    @property
    def log_path(self) -> Path:
        """The file that receives standard output and standard error."""
        return self.directory / "output.log"

    def start_process(self) -> None:
        """Start the command, without waiting until it is ready."""
        self.directory.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.directory,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def is_running(self) -> bool:
        """Return whether the process has been started and has not exited."""
        return self.process is not None and self.process.poll() is None

    def is_ready(self) -> bool:
        """Return whether the process is running and a request to `health_url`, if there is one, succeeds."""
        try:
            if self.health_url:
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    self.health_url, timeout=5
                ).close()
        except OSError:
            return False
        return self.is_running()

    def wait_until_ready(self, timeout: float = 180) -> None:
        """Block until the service is ready. Raises RuntimeError if it exits or `timeout` seconds pass."""
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not self.is_running() or self.is_ready(), timeout)
            if self.is_running():
                return
        raise RuntimeError(f"{self.directory.name} did not start:\n{self.log_path.read_text()[-2000:]}")

    def stop_process(self, timeout: float = 3) -> None:
        """Send SIGTERM, wait up to `timeout` seconds, and then kill the process and its descendants."""
        if self.process and self.is_running():
            descendants = psutil.Process(self.process.pid).children(recursive=True)
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout)
            self.process.kill()
            self.process.wait()
            for descendant in descendants:
                with contextlib.suppress(psutil.NoSuchProcess):
                    descendant.kill()
