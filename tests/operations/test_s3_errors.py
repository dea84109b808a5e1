"""Test the input, the store and its lease against MinIO, through a loopback proxy that injects HTTP errors."""

import http.client
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import s3fs

from dissensus import InputError, StoreError, open_run, retry
from dissensus.io import integrity
from dissensus.store import lease
from dissensus.store.filesystem import Store
from infra.processes import HOST, wait_until
from tests.io.helpers import load_votes
from validation.runs import assert_same_tables, run_in_process

ERROR_CODES = {
    403: "AccessDenied",
    409: "ConditionalRequestConflict",
    429: "TooManyRequests",
    502: "BadGateway",
    503: "XMinioServerNotInitialized",
    504: "GatewayTimeout",
}


class ProxyHandler(BaseHTTPRequestHandler):
    """Forwards each request to MinIO, unless `server.get_error_status(request)` returns a status."""

    protocol_version = "HTTP/1.1"

    def forward_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if status := self.server.get_error_status(self):
            content = f"<Error><Code>{ERROR_CODES[status]}</Code><Message>Injected</Message></Error>".encode()
            headers = [("Content-Length", len(content))]
        else:
            connection = http.client.HTTPConnection(self.server.upstream)
            connection.request(self.command, self.path, body, self.headers)
            response = connection.getresponse()
            status, headers, content = response.status, response.getheaders(), response.read()
            connection.close()
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content if self.command != "HEAD" else b"")

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward_request


@pytest.fixture
def proxy(stack, monkeypatch):
    with ThreadingHTTPServer((HOST, 0), ProxyHandler) as server:
        server.upstream = urlsplit(stack.variables["AWS_ENDPOINT_URL"]).netloc
        server.get_error_status = lambda request: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{server.server_port}")
        monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)  # Only the store retries.
        s3fs.S3FileSystem.clear_instance_cache()
        yield server
        s3fs.S3FileSystem.clear_instance_cache()
        server.shutdown()


def test_run_retries_transient_http_statuses(proxy, store_url, inputs, local_run):
    pending = [
        (503, "PUT", "locks/probe"),
        (503, "PUT", "locks/probe"),
        (409, "PUT", "locks/1.json"),
        (502, "PUT", "cache/"),
        (429, "GET", "cache/"),
        (504, "PUT", "latest.json"),
    ]

    def get_error_status(request):
        if pending and request.command == pending[0][1] and pending[0][2] in request.path:
            return pending.pop(0)[0]
        return None

    proxy.get_error_status = get_error_status
    run_in_process(store_url, speeches=[inputs / "speeches"])
    assert not pending
    run = open_run(store_url)
    assert_same_tables(run, local_run, [name for name in run.table_names if name != "exclusions"])


@pytest.fixture
def vote_url(proxy, store_url):
    store = Store(store_url)
    store.write("input/unvotes.csv", b"rcid,country,vote\n3,Canada,yes\n")
    store.write("input/roll_calls.csv", b"rcid,session,descr\n3,1,On rules\n")
    return store.get_url("input")


@pytest.mark.parametrize(("suffix", "status"), [("", 502), ("/unvotes.csv", 429), ("/unv*.csv", 504)])
def test_input_requests_retry_transient_http_statuses(proxy, vote_url, monkeypatch, suffix, status):
    monkeypatch.setattr(retry, "RETRY_INTERVAL_SECONDS", 0)
    failed_requests = set()

    def fail_once(request):
        key = request.command, request.path
        return None if key in failed_requests else failed_requests.add(key) or status

    proxy.get_error_status = fail_once
    assert load_votes(vote_url + suffix).data["description"].to_list() == ["On rules"]
    assert any("roll_calls.csv" in path for _, path in failed_requests)


@pytest.mark.parametrize(
    ("status", "name", "expected_type"),
    [(502, "roll_calls.csv", StoreError), (403, "unvotes.csv", InputError)],
)
def test_unreadable_input_object_is_reported(proxy, vote_url, monkeypatch, status, name, expected_type):
    monkeypatch.setattr(integrity, "RETRY_TIMEOUT_SECONDS", 0)
    proxy.get_error_status = lambda request: status if name in request.path else None
    with pytest.raises(expected_type, match=f"Cannot read s3://.*{name}"):
        load_votes(vote_url, skip_bad_files=status == 502)


def test_check_writable_does_not_retry_status_403(proxy, store_url):
    requests = []
    proxy.get_error_status = lambda request: requests.append(request.command) or 403
    with pytest.raises(InputError, match="AWS_ACCESS_KEY_ID"):
        Store(store_url).check_writable()
    assert requests == ["PUT"]


@pytest.mark.parametrize("failing_methods", [("GET", "HEAD", "PUT"), ("PUT",)])
def test_acquire_lease_does_not_expire_live_holder_after_outage(
    proxy, store_url, monkeypatch, failing_methods
):
    monkeypatch.setattr(lease, "HEARTBEAT_INTERVAL_SECONDS", 0.2)
    monkeypatch.setattr(lease, "HEARTBEAT_TIMEOUT_SECONDS", 1.5)
    store, outage, reads = Store(store_url), threading.Event(), []

    def get_error_status(request):
        if outage.is_set() and request.command in failing_methods:
            return 502
        if request.command == "GET" and "locks/1.json" in request.path:
            reads.append(request)
        # The holder's heartbeat recovers only after the waiting run has read the lock again.
        return 502 if request.command == "PUT" and "locks/1.json" in request.path and len(reads) < 1 else None

    def get_next_lease_number():
        with lease.acquire_lease(store, 60) as next_lease:
            return next_lease.number

    with ThreadPoolExecutor(1) as pool:
        with lease.acquire_lease(store, 0) as holder:
            proxy.get_error_status = get_error_status
            waiting = pool.submit(get_next_lease_number)
            wait_until(lambda: reads)
            outage.set()
            time.sleep(2 * lease.HEARTBEAT_TIMEOUT_SECONDS)  # The duration of the outage.
            reads.clear()
            outage.clear()
            wait_until(lambda: len(reads) >= 3 or waiting.done())
            holder.check_ownership()
        assert waiting.result() == holder.number + 1
