"""Run the services of the Compose stack as local processes: `python -m infra.stack [DIRECTORY]`.

They are MinIO, a Prefect server and worker, a Dask scheduler, and two Dask workers in separate directories, one with
the resource `stan`. Prefect uses SQLite instead of PostgreSQL. Passwords are generated at each start.
"""

import contextlib
import os
import secrets
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import s3fs
from distributed import Client

from dissensus.tasks.worker import SINGLE_THREAD_ENVIRONMENT
from dissensus.toolchain import install_conda_environment
from infra.processes import HOST, Service, find_free_port

BUCKET = "dissensus"
MINIO_PACKAGE = "minio-server=2025.01.20.14.49.07"
PREFECT_FILE = Path(__file__).parents[1] / "prefect.yaml"
_DASK, _PREFECT = (Path(sys.executable).with_name(name) for name in ("dask", "prefect"))


class Stack(contextlib.ExitStack):
    """A context manager that starts services under `directory` on request, and stops them on exit.

    `services` maps names to services. `variables` contains the environment variables that a client needs.
    The `start_*` methods raise RuntimeError if a server does not become ready.
    """

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.directory = directory.resolve()
        self.services: dict[str, Service] = {}
        self.variables = {
            "DO_NOT_TRACK": "1",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    @property
    def environment(self) -> dict[str, str]:
        """The process environment, with `variables` instead of its AWS and Prefect variables."""
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "PREFECT_"))
        }
        return inherited | self.variables

    def start_minio(self) -> None:
        """Start MinIO, create `BUCKET`, and add the endpoint and credentials to `variables`."""
        address, user, password = f"{HOST}:{find_free_port()}", "dissensus", secrets.token_hex(16)
        self.variables |= {
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_ACCESS_KEY_ID": user,
            "AWS_SECRET_ACCESS_KEY": password,
            "AWS_DEFAULT_REGION": "us-east-1",
            "DISSENSUS_OUT": f"s3://{BUCKET}/results",
        }
        executable = install_conda_environment(MINIO_PACKAGE) / "bin/minio"
        self._start_service(
            "minio",
            [executable, "server", "data", "--address", address, "--certs-dir", "certs"],
            f"http://{address}/minio/health/cluster",
            MINIO_ROOT_USER=user,
            MINIO_ROOT_PASSWORD=password,
            MINIO_UPDATE="off",
            MINIO_BROWSER="off",
            MINIO_CALLHOME_ENABLE="off",
        ).wait_until_ready()
        filesystem = s3fs.S3FileSystem(key=user, secret=password, endpoint_url=f"http://{address}")
        if not filesystem.exists(BUCKET):
            filesystem.mkdir(BUCKET)

    def start_dask(self, stan_threads: int = 1) -> None:
        """Start a scheduler, a single-threaded worker, and a Stan worker with `stan_threads` threads."""
        port, dashboard = find_free_port(), f"{HOST}:{find_free_port()}"
        address = self.variables["DISSENSUS_CLUSTER"] = f"tcp://{HOST}:{port}"
        loopback = ["--host", HOST, "--no-dashboard", "--dashboard-address"]
        command = [_DASK, "scheduler", "--port", str(port), *loopback, dashboard]
        scheduler = self._start_service("dask-scheduler", command, f"http://{dashboard}/health")
        command = [
            _DASK,
            "worker",
            address,
            *loopback,
            f"{HOST}:0",
            "--local-directory=.",
            "--memory-limit=0",
        ]
        for name, options in {
            "dask-worker": ["--nthreads=1"],
            "dask-stan": [f"--nthreads={stan_threads}", "--resources=stan=1"],
        }.items():
            self._start_service(name, [*command, *options], **SINGLE_THREAD_ENVIRONMENT)
        scheduler.wait_until_ready()
        self.wait_for_workers()

    def wait_for_workers(self, timeout: float = 180) -> None:
        """Block until both Dask workers are connected. Raises TimeoutError after `timeout` seconds."""
        with Client(self.variables["DISSENSUS_CLUSTER"], set_as_default=False) as client:
            client.wait_for_workers(2, timeout=timeout)

    def start_prefect(self, **variables: str) -> None:
        """Start a Prefect server and a worker of the pool `dissensus`, both with the environment `variables`."""
        port, credentials = find_free_port(), f"dissensus:{secrets.token_hex(16)}"
        url = f"http://{HOST}:{port}/api"
        self.variables |= {
            "PREFECT_HOME": str(self.directory / "prefect"),
            "PREFECT_API_URL": url,
            "PREFECT_API_AUTH_STRING": credentials,
        }
        command = [_PREFECT, "server", "start", "--host", HOST, "--port", str(port), "--analytics-off"]
        self._start_service(
            "prefect-server",
            command,
            f"{url}/health",
            PREFECT_SERVER_API_AUTH_STRING=credentials,
            **variables,
        ).wait_until_ready()
        self.run_prefect("work-pool", "create", "dissensus", "--type", "process", "--overwrite")
        command = [_PREFECT, "worker", "start", "--pool", "dissensus", "--install-policy", "never"]
        self._start_service("prefect-worker", command, **variables)

    def run_prefect(self, *arguments: str | Path, **variables: str) -> str:
        """Run `prefect` with `arguments` and extra environment `variables`, and return its standard output.

        Raises RuntimeError if the exit status is not 0.
        """
        command, environment = [_PREFECT, "--no-prompt", *arguments], self.environment | variables
        process = subprocess.run(command, cwd=self.directory, env=environment, capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(f"prefect {arguments[0]} failed:\n{process.stdout}{process.stderr}")
        return process.stdout

    def _start_service(
        self, name: str, command: list[str | Path], health_url: str | None = None, **variables: str
    ) -> Service:
        service = Service(command, self.directory / name, self.environment | variables, health_url)
        self.services[name] = service
        self.callback(service.stop_process)
        service.start_process()
        return service


def main(directory: str = "dissensus-stack") -> None:
    """Start every service under `directory`, print the client's variables, and wait for SIGINT or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), Stack(Path(directory)) as stack:
        stack.start_minio()
        stack.start_dask(stan_threads=max(1, (os.process_cpu_count() or 1) - 1))
        stack.start_prefect()
        print("# The stack runs until Ctrl-C. To use it, paste this into another shell:")
        for name, value in stack.variables.items():
            print(f"export {name}={shlex.quote(value)}", flush=True)
        while True:
            signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
