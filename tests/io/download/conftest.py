"""A mock HTTP server for the public hosts, on loopback."""

import hashlib
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class MockRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def send_reply(self, status, content=b"", headers=None, truncate_at=None):
        self.server.log.append((self.path, status, dict(self.headers), time.monotonic()))
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | (headers or {})).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[:truncate_at])
        self.close_connection = truncate_at is not None

    def do_GET(self):
        """Serve `server.files`, with the next injected error: a `status`, `headers` or a `truncate_at` offset."""
        injected_errors = self.server.injected_errors[self.path]
        injected_error = injected_errors.pop(0) if injected_errors else {}
        if "status" in injected_error:
            return self.send_reply(injected_error["status"], headers=injected_error.get("headers"))
        if (content := self.server.files.get(self.path)) is None:
            return self.send_reply(404)
        etag = f'"{hashlib.md5(content).hexdigest()}"'
        headers = {"ETag": etag} | injected_error.get("headers", {})
        if self.headers["If-None-Match"] == etag:
            return self.send_reply(304, headers=headers)
        if self.headers["If-Range"] == etag and self.server.supports_ranges:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
            return self.send_reply(206, content[start:], headers, injected_error.get("truncate_at"))
        return self.send_reply(200, content, headers, injected_error.get("truncate_at"))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), MockRequestHandler) as server:
        server.files, server.injected_errors, server.log, server.supports_ranges = (
            {},
            defaultdict(list),
            [],
            True,
        )
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
