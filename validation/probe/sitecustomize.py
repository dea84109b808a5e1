"""An audit hook that Python loads into every process whose PYTHONPATH contains this directory.

PROBE_LOG=PATH appends each bound, connected or resolved host to PATH, and rejects hosts other than loopback.
PROBE_KILL=N:TEXT sends SIGKILL to the process before its Nth rename to a path that contains TEXT.
"""

import itertools
import os
import signal
import sys

_SOCKET_EVENTS = ("socket.bind", "socket.connect", "socket.sendto", "socket.getaddrinfo")
_rename_counter = itertools.count(1)


def _handle_audit_event(event, arguments):
    if event in _SOCKET_EVENTS and "PROBE_LOG" in os.environ:
        address = arguments if event == "socket.getaddrinfo" else arguments[1]
        if isinstance(address, tuple):
            host = address[0].decode() if isinstance(address[0], bytes) else address[0]
            with open(os.environ["PROBE_LOG"], "a") as log:  # noqa: PTH123
                log.write(f"{event} {host}\n")
            if host not in ("127.0.0.1", "::1", "localhost"):
                raise PermissionError(f"{host} is not a loopback address")
    elif event == "os.rename" and "PROBE_KILL" in os.environ:
        count, _, text = os.environ["PROBE_KILL"].partition(":")
        if text in str(arguments[1]) and next(_rename_counter) == int(count):
            os.kill(os.getpid(), signal.SIGKILL)


sys.addaudithook(_handle_audit_event)
