"""Run the flow from a command, on a temporary Prefect server that is loopback-only and password-protected."""

import contextlib
import gc
import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import urllib.request
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path

# Prefect reads its environment on import. The other lazy imports then overlap with the server's start.
lazy import uvicorn
lazy from prefect.events.worker import EventsWorker
lazy from prefect.server.api.server import create_app

from dissensus.atomic import replace_atomically
from dissensus.errors import DissensusError
from dissensus.toolchain import get_cache_directory
lazy from dissensus.flows.measure import run_flow
lazy from dissensus.pipeline.context import open_context
lazy from dissensus.pipeline.executor import Progress
lazy from dissensus.settings import Settings
lazy from dissensus.tasks.executor import DaskExecutor, can_run_in_process

_STARTUP_TIMEOUT = 300
# These only store or forward events, which nobody can read from a temporary server.
_UNUSED_SERVICES = (
    *("SERVICES_EVENT_PERSISTER", "SERVICES_TASK_RUN_RECORDER", "SERVICES_TRIGGERS"),
    *("EVENTS_STREAM_OUT", "LOGS_STREAM_OUT"),
)


def run_flow_locally(settings: Settings, progress: Progress) -> str:
    """Run the flow with `settings` in this process, report to `progress`, and return the run's id.

    The server at `PREFECT_API_URL` records the run, or else a temporary one. Raises DissensusError if the server
    does not start or the run fails.
    """
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")  # The command prints errors.
    is_temporary = not os.environ.get("PREFECT_API_URL")
    with contextlib.ExitStack() as stack:
        wait_for_server = stack.enter_context(_start_server()) if is_temporary else lambda: None
        context = stack.enter_context(open_context(settings, progress))
        executor = stack.push(DaskExecutor(context))
        # A later run may find every job in the cache, and then needs no worker process.
        if (
            is_temporary
            and executor.shares_filesystem
            and (can_run_in_process(context) or not context.previous_manifests)
        ):
            executor.start_workers()
        run = run_flow  # Resolve the lazy import before waiting.
        wait_for_server()
        try:
            return run(context, executor, create_artifact=not is_temporary)
        finally:
            EventsWorker.drain_all(timeout=5)


@contextlib.contextmanager
def _start_server() -> Iterator[Callable[[], None]]:
    """Start a server process, set Prefect's environment to use it, and yield a function that waits for it."""
    # Migrating a new database takes longer than a small run, so a migrated empty one is cached.
    template = get_cache_directory() / f"prefect-{metadata.version('prefect')}.db"
    with (
        tempfile.TemporaryDirectory(prefix="dissensus-prefect-") as home,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        database, log_path = Path(home, "prefect.db"), Path(home, "server.log")
        if is_migrated := template.exists():
            template.copy(database)
        url, password = f"http://127.0.0.1:{listener.getsockname()[1]}/api", f"run:{secrets.token_hex(16)}"
        _set_client_environment(home, url, password)
        server_environment = os.environ | {
            "PREFECT_SERVER_API_AUTH_STRING": password,
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{database}",
            "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": str(not is_migrated),
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            "PREFECT_UI_ENABLED": "false",
            **{f"PREFECT_SERVER_{name}_ENABLED": "false" for name in _UNUSED_SERVICES},
        }
        with log_path.open("wb") as log:
            server = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=server_environment,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # The server must survive Ctrl-C to record the flow's final state.
            )
        listener.close()

        def wait_for_server() -> None:
            try:  # The socket is already listening, so this blocks until the server responds.
                urllib.request.urlopen(f"{url}/health", timeout=_STARTUP_TIMEOUT).close()
            except OSError as error:
                cause = log_path.read_text(errors="replace").strip().rpartition("\n")[2] or error
                raise DissensusError(f"The temporary Prefect server did not start: {cause}") from None
            if not is_migrated:
                _save_database_template(database, template)

        try:
            yield wait_for_server
        finally:
            server.kill()
            server.communicate()


def _set_client_environment(home: str, url: str, password: str) -> None:
    for name in list(os.environ):
        if name.startswith(("PREFECT_API", "PREFECT_SERVER_DATABASE", "PREFECT_PROFILE")):
            del os.environ[name]
    no_proxy = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
    os.environ.update(
        PREFECT_HOME=home,
        PREFECT_API_URL=url,
        PREFECT_API_AUTH_STRING=password,
        PREFECT_LOGGING_TO_API_ENABLED="false",
        PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED="false",  # Both are the same installation.
        NO_PROXY=no_proxy,
        no_proxy=no_proxy,
    )


def _save_database_template(database: Path, template: Path) -> None:
    with (
        contextlib.suppress(OSError, sqlite3.Error),  # Without a template, the next start is only slower.
        replace_atomically(template) as temporary_path,
        contextlib.closing(sqlite3.connect(database)) as connection,
    ):
        connection.execute("VACUUM INTO ?", [str(temporary_path)])


def _serve_api(socket_descriptor: int) -> None:
    def exit_with_parent() -> None:
        sys.stdin.read()
        shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    gc.disable()  # Garbage collection would take a fifth of the start-up time.
    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True), log_level="error"))
    gc.freeze()
    gc.enable()
    server.run([socket.socket(fileno=socket_descriptor)])


if __name__ == "__main__":
    _serve_api(int(sys.argv[1]))
