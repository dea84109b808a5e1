"""The worker process that calls CmdStanPy. `dissensus.votes.inference.cmdstan` starts it.

Each request is a line of JSON on standard input. Stan's console output follows on standard output, and then one
response line. Standard input closes however the parent exits; the worker then removes the temporary directory in its
first argument and kills its process group.
"""

import json
import os
import queue
import shutil
import signal
import sys
import threading
from typing import Any

lazy import cmdstanpy

RESPONSE_PREFIX = "response: "


def _shut_down() -> None:
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)


def _read_requests(requests: queue.SimpleQueue[dict[str, Any]]) -> None:
    try:
        for line in sys.stdin:
            requests.put(json.loads(line))
    finally:
        _shut_down()


def _handle_request(method: str, program: str, options: dict[str, Any]) -> list[str]:
    if method == "compile":
        return [cmdstanpy.compile_stan_file(program, **options)]
    model = cmdstanpy.CmdStanModel(exe_file=program)
    if method == "variational":
        return [model.variational(show_console=True, require_converged=False, **options).csv_file]
    return list(model.sample(show_console=True, show_progress=False, **options).csv_files)


def main() -> None:
    """Serve requests until standard input closes. Exceptions are returned in the response."""
    requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests,), daemon=True).start()
    cmdstanpy.disable_logging()  # This also resolves the import while the parent prepares its first request.
    while True:
        request = requests.get()
        try:
            response: dict[str, Any] = {"files": _handle_request(**request)}
        except Exception as error:
            response = {"error": str(error)}
        try:
            print(f"\n{RESPONSE_PREFIX}{json.dumps(response)}", flush=True)
        except OSError:  # The parent has exited, and the reader thread has not yet detected it.
            _shut_down()


if __name__ == "__main__":
    main()
