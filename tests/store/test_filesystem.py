import json
from unittest.mock import Mock

import pytest

from dissensus import InputError, StoreError, open_run
from dissensus.settings import load_settings
from dissensus.store import lease
from dissensus.store.filesystem import Store


@pytest.mark.parametrize("password", ["se/cret", "se#cret", "se?cret", "se@x/cret"])
def test_unescaped_url_password_is_rejected_and_not_printed(password):
    for operation in (
        lambda: load_settings(votes={"paths": f"https://me:{password}@127.0.0.1/a.csv"}),
        lambda: load_settings(out=f"s3://me:{password}@bucket/x"),
        lambda: open_run(f"s3://me:{password}@bucket/x"),
    ):
        with pytest.raises(InputError) as error:
            operation()
        assert "cret" not in str(error.value)


@pytest.mark.parametrize(
    "url", ["https://127.0.0.1:8000/a@2x.csv", "s3://bucket/a@b/c.csv", "http://[::1]:80/a@b"]
)
def test_load_settings_accepts_at_sign_in_url_path(url):
    assert load_settings(votes={"paths": url}).votes.paths == [url]


def test_open_run_rejects_invalid_store(tmp_path):
    (tmp_path / "latest.json").write_text("[1]")
    for location, cause in [
        ("gs://bucket", "Invalid store"),
        (tmp_path / "x", "No run"),
        (tmp_path, "not written by"),
    ]:
        with pytest.raises(InputError, match=cause):
            open_run(location)


def test_lease_expires_without_heartbeat(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_TIMEOUT_SECONDS", 0.3)
    store = Store.from_location(tmp_path)
    store.write("locks/7.json", json.dumps({"run_id": "earlier", "machine": "elsewhere"}).encode())
    with lease.acquire_lease(store, wait_seconds=0) as new_lease:
        new_lease.check_ownership()
        with pytest.raises(StoreError, match="expired"):
            lease.Lease(store, 7, "earlier").check_ownership()


def test_call_with_retry_retries_transient_error(tmp_path):
    operation = Mock(side_effect=[ConnectionResetError(), "result"])
    assert Store(str(tmp_path)).call_with_retry("read", operation) == "result"


@pytest.mark.parametrize(
    ("error", "retry_timeout", "expected_type"),
    [
        (ConnectionResetError(), 0, StoreError),
        (PermissionError(), 60, StoreError),
        (KeyError(), 60, KeyError),
    ],
)
def test_call_with_retry_raises_after_timeout_or_permanent_error(
    tmp_path, error, retry_timeout, expected_type
):
    operation = Mock(side_effect=[error, "result"])
    with pytest.raises(expected_type):
        Store(str(tmp_path), retry_timeout).call_with_retry("read", operation)


def test_call_with_retry_propagates_interrupt_during_transient_error(tmp_path):
    interrupt = KeyboardInterrupt()
    interrupt.__context__ = ConnectionResetError()
    with pytest.raises(KeyboardInterrupt):
        Store(str(tmp_path)).call_with_retry("read", Mock(side_effect=[interrupt, "result"]))
