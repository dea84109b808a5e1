import base64
import bz2
import hashlib
import json
import logging
from contextlib import nullcontext

import pytest
from filelock import FileLock

from dissensus.errors import SettingsError
from dissensus.io.download import FetchError, client, fetch_sources
from dissensus.pipeline.context import open_context
from dissensus.pipeline.executor import ignore_progress
from dissensus.settings.fetch import FetchSettings
from dissensus.settings.loading import load_settings
from tests.io.speeches.fixtures import (
    build_membership,
    build_parlparse_xml,
    build_people_json,
    build_speech_xml,
    read_records,
)

DEBATES = "/pwdata/scrapedxml/debates/"
PEOPLE = "/mysociety/parlparse/master/members/people.json"
VOTES = "/static/data/out/votes/S099_votes.csv"
DAY = DEBATES + "debates2010-06-01a.xml"
TABLE = b"congress,chamber,rollnumber\n" + b"".join(b"99,Senate,%d\n" % number for number in range(500))


def publish_issue(server, issue, text, timestamp=1):
    name = f"debates{issue}.xml"
    server.files[DEBATES + name] = build_parlparse_xml(build_speech_xml(1, text, issue)).encode()
    changes = server.files.get(DEBATES + "changedates.txt", b"")
    server.files[DEBATES + "changedates.txt"] = changes + f"{timestamp},{name}\n".encode()
    server.files[DEBATES] = server.files.get(DEBATES, b"") + f'<a href="{name}">{name}</a>\n'.encode()


@pytest.fixture
def fetcher(server, tmp_path):
    server.files[PEOPLE] = build_people_json(build_membership(10, 1, "green", "2000")).encode()
    publish_issue(server, "2010-06-01a", "First.")
    for kind in ("members", "rollcalls", "votes"):
        server.files[f"/static/data/out/{kind}/S099_{kind}.csv"] = TABLE

    def run_fetch(source, **settings):
        server.log.clear()
        defaults = {
            "base_url": server.url,
            "requests_per_second": 2000,
            "first_congress": 99,
            "last_congress": 99,
        }
        return fetch_sources(FetchSettings(sources=source, into=tmp_path, **defaults | settings))

    return run_fetch


def get_file_counts(result):
    return result.new, result.changed, result.unchanged


def get_statuses(server, path):
    return [status for request_path, status, *_ in server.log if request_path == path]


def test_fetch_downloads_ministers(server, fetcher):
    post = {"id": "uk.parliament.data/Member/1/GovernmentPost/1", "person_id": "uk.org.publicwhip/person/1"}
    server.files[PEOPLE.replace("people", "ministers-2010")] = build_people_json(post).encode()
    assert read_records(*fetcher("uk-commons").speeches).data["role"].to_list() == ["minister"]


def test_fetch_downloads_only_changed_files(server, fetcher):
    publish_issue(server, "2010-06-02a", "Second.")
    assert get_file_counts(fetcher("uk-commons")) == (3, 0, 0)
    assert get_file_counts(fetcher("uk-commons")) == (0, 0, 3)
    assert (get_statuses(server, DAY), get_statuses(server, PEOPLE)) == ([], [304])
    publish_issue(server, "2010-06-01a", "Corrected.", timestamp=2)
    publish_issue(server, "2010-06-02b", "Re-issued.", timestamp=2)
    result = fetcher("uk-commons")
    assert get_file_counts(result) == (1, 1, 1)
    assert read_records(*result.speeches).data.select("party", "text").rows() == [
        ("green", "Corrected."),
        ("green", "Re-issued."),
    ]


def test_fetch_selects_last_issues_since_date(server, fetcher, tmp_path):
    publish_issue(server, "2010-06-03a", "Replaced.")
    publish_issue(server, "2010-06-03b", "Final.")
    server.files[DEBATES + "debates2010-06-02a.xml"] = build_parlparse_xml().encode()
    server.files[DEBATES] += b'<a href="debates2010-06-02a.xml">only in the index</a>'
    server.files[DEBATES + "changedates.txt"] += b"3,../../debates2010-06-04a.xml\n"
    assert not fetcher("uk-commons", since="2010-06-02").failed
    assert sorted(path.name for path in (tmp_path / "uk-commons").iterdir()) == [
        "debates2010-06-02a.xml",
        "debates2010-06-03b.xml",
    ]


def test_fetch_records_origin_and_checksum(server, fetcher, tmp_path):
    fetcher("us-senate")
    server.files[VOTES] += b"99,Senate,500\n"
    assert get_file_counts(fetcher("us-senate")) == (0, 1, 2)
    origins = [json.loads(line) for line in (tmp_path / "origins.jsonl").read_text().splitlines()]
    assert len(origins) == 3
    for origin in origins:
        content = server.files[origin["url"].removeprefix(server.url)]
        assert (tmp_path / origin["path"]).read_bytes() == content
        assert origin["sha256"] == hashlib.sha256(content).hexdigest()


def test_fetch_repairs_corrupt_file_and_origins(fetcher, tmp_path):
    fetcher("us-senate")
    (tmp_path / "us-senate/S099_members.csv").write_bytes(TABLE.replace(b"99", b"98"))
    origins_path = tmp_path / "origins.jsonl"
    origins_path.write_bytes(origins_path.read_bytes()[:-20])
    assert get_file_counts(fetcher("us-senate")) == (0, 1, 2)
    assert (tmp_path / "us-senate/S099_members.csv").read_bytes() == TABLE
    assert len([json.loads(line) for line in origins_path.read_text().splitlines()]) == 3


@pytest.mark.parametrize(("supports_ranges", "expected"), [(True, [200, 206, 206]), (False, [200, 200, 200])])
def test_fetch_retries_interrupted_download(server, fetcher, tmp_path, supports_ranges, expected):
    server.supports_ranges, server.injected_errors[VOTES] = (
        supports_ranges,
        [{"truncate_at": 1000}, {"truncate_at": 1000}],
    )
    fetcher("us-senate")
    assert get_statuses(server, VOTES) == expected
    assert (tmp_path / "us-senate/S099_votes.csv").read_bytes() == TABLE


@pytest.mark.parametrize("changes", [False, True])
def test_fetch_resumes_across_runs_unless_file_changed(server, fetcher, tmp_path, changes):
    server.injected_errors[VOTES] = [{"truncate_at": 1000}]
    with pytest.raises(FetchError, match="S099_votes"):
        fetcher("us-senate", retries=0)
    assert not (tmp_path / "us-senate/S099_votes.csv").exists()
    if changes:
        server.files[VOTES] = TABLE.replace(b"Senate", b"SENATE")
    assert get_file_counts(fetcher("us-senate")) == (1, 0, 2)
    assert get_statuses(server, VOTES) == [200 if changes else 206]
    assert (tmp_path / "us-senate/S099_votes.csv").read_bytes() == server.files[VOTES]


def test_fetch_retries_429_and_5xx_after_requested_delay(server, fetcher):
    server.injected_errors[VOTES] = [
        {"status": 500},
        {"status": 503},
        {"status": 429, "headers": {"Retry-After": 1}},
    ]
    assert get_file_counts(fetcher("us-senate")) == (3, 0, 0)
    assert get_statuses(server, VOTES) == [500, 503, 429, 200]
    assert server.log[-1][3] - server.log[-2][3] >= 1


def test_fetch_limits_request_rate(server, fetcher):
    fetcher("us-senate", requests_per_second=5)
    assert server.log[-1][3] - server.log[0][3] > 0.2


@pytest.mark.parametrize(
    ("content", "injected_errors", "cause"),
    [
        (TABLE + b"99,Senate,500\n", [{"status": 502}] * 3, "502 Bad Gateway"),
        (
            TABLE + b"99,Senate,500\n",
            [{"status": 429, "headers": {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}}],
            "429",
        ),
        (
            TABLE + b"99,Senate,500\n",
            [{"truncate_at": 40, "headers": {"Content-Length": None}}],
            "may be truncated",
        ),
        (TABLE + b"99,Senate,500\n", [{"status": 302, "headers": {"Location": "{other}/x"}}], "redirects to"),
        (TABLE + b"99,Sen", [], "is truncated"),
        (b"<html>Down for maintenance</html>\n", [], "not a Voteview table"),
        (TABLE * 3, [], "the limit"),
        (None, [], "404"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_fetch_keeps_existing_file_after_failed_download(
    server, fetcher, tmp_path, monkeypatch, content, injected_errors, cause
):
    fetcher("us-senate")
    monkeypatch.setattr(client, "MAX_FILE_BYTES", 2 * len(TABLE))
    # The same server under another name, which is not `base_url`.
    injected_errors = json.loads(
        json.dumps(injected_errors).replace("{other}", server.url.replace("127.0.0.1", "localhost"))
    )
    server.files[VOTES], server.injected_errors[VOTES] = content, injected_errors
    with pytest.raises(FetchError, match=cause):
        fetcher("us-senate", retries=2)
    assert (tmp_path / "us-senate/S099_votes.csv").read_bytes() == TABLE
    assert not get_statuses(server, "/x")


def test_fetch_reports_corrupt_day_and_continues(server, fetcher, tmp_path):
    fetcher("uk-commons")
    publish_issue(server, "2010-06-01a", "Corrected.", timestamp=2)
    publish_issue(server, "2010-06-02a", "Second.")
    content, server.files[DAY] = server.files[DAY], server.files[DAY][:-10]
    result = fetcher("uk-commons")
    assert [DAY in failure for failure in result.failed] == [True]
    assert read_records(*result.speeches).data["text"].to_list() == ["First.", "Second."]
    server.files[DAY] = content
    assert get_file_counts(fetcher("uk-commons")) == (0, 1, 2)


def test_fetch_validates_un_votes(server, fetcher, tmp_path):
    for name in ("un_votes", "un_roll_calls"):
        server.files[f"/dgrtwo/unvotes/master/data/{name}.rda"] = bz2.compress(b"RDX2\nX\n" + name.encode())
    result = fetcher("un-votes")
    assert (get_file_counts(result), result.speeches, result.votes) == (
        (2, 0, 0),
        (),
        (str(tmp_path / "un-votes"),),
    )
    server.files["/dgrtwo/unvotes/master/data/un_roll_call_issues.rda"] = bz2.compress(b"RDX2\nX\nissues")
    assert get_file_counts(fetcher("un-votes")) == (1, 0, 2)
    server.files["/dgrtwo/unvotes/master/data/un_votes.rda"] = bz2.compress(b"RDX2\nX\nnewer")[:-5]
    with pytest.raises(FetchError, match=r"cut short|truncated"):
        fetcher("un-votes")


def test_fetch_sends_mirror_password_without_logging_it(server, fetcher, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    fetcher("us-senate", base_url=server.url.replace("//", "//reader:hunter2@"))
    assert server.log[0][2]["Authorization"] == "Basic " + base64.b64encode(b"reader:hunter2").decode()
    assert "hunter2" not in caplog.text + (tmp_path / "origins.jsonl").read_text()


def test_fetch_rejects_concurrent_fetch(fetcher, tmp_path):
    fetcher("us-senate")
    with FileLock(tmp_path / ".partial/lock"), pytest.raises(FetchError, match="Another fetch"):
        fetcher("us-senate")


@pytest.mark.parametrize(
    "values", [{"sources": "commons"}, {"into": "s3://bucket"}, {"base_url": "directory"}]
)
def test_fetch_settings_reject_invalid_values(values):
    with pytest.raises(SettingsError, match=f"fetch.{next(iter(values))}"):
        load_settings(fetch=values)


def test_fetch_command_exits_1_for_missing_day(server, fetcher, cli, tmp_path):
    server.files[DEBATES + "changedates.txt"] += b"1,debates2010-06-02a.xml\n"
    process = cli(
        "fetch",
        "uk-commons",
        "--into",
        tmp_path,
        "--base-url",
        server.url,
        "--set",
        "fetch.requests_per_second=1000",
    )
    assert (process.returncode, process.stdout) == (1, f"{tmp_path / 'uk-commons'}\n")
    assert "debates2010-06-02a.xml: the server replied 404" in process.stderr
    assert "2 new, 0 changed, 0 unchanged" in process.stderr


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_fetch_resets_retry_count_only_on_progress(server, fetcher, supports_ranges):
    server.supports_ranges, server.injected_errors[VOTES] = supports_ranges, [{"truncate_at": 1000}] * 4
    with nullcontext() if supports_ranges else pytest.raises(FetchError, match="S099_votes"):
        fetcher("us-senate", retries=1)
    assert get_statuses(server, VOTES) == ([200, 206, 206, 206, 206] if supports_ranges else [200, 200])


def test_fetch_accepts_bytes_that_are_not_utf8(server, fetcher):
    server.files[DEBATES] += b"\xe9"
    server.files[VOTES] += b"99,S\xe9nat,500\n"
    assert get_file_counts(fetcher(["uk-commons", "us-senate"])) == (5, 0, 0)


@pytest.mark.parametrize(
    ("name", "response", "cause"),
    [
        ("", {"status": 403}, "403 Forbidden"),
        ("", {"status": 404}, "index of debates/ is missing"),
        ("", {"status": 200}, "lists no days"),
        ("changedates.txt", {"status": 403}, "403 Forbidden"),
    ],
)
def test_fetch_fails_without_complete_listing(server, fetcher, name, response, cause):
    server.injected_errors[DEBATES + name] = [response]
    with pytest.raises(FetchError, match=cause):
        fetcher("uk-commons")


@pytest.mark.parametrize("time_format", ["</td><td>2024-01-0{} 09:12 </td>", "   0{}-Jan-2024 09:12   512"])
def test_fetch_updates_days_that_change_log_lacks(server, fetcher, time_format):
    del server.files[DEBATES + "changedates.txt"]
    for version, expected in ((1, (2, 0, 0)), (1, (0, 0, 2)), (2, (0, 1, 1))):
        server.files[DAY] = build_parlparse_xml(build_speech_xml(1, f"Version {version}.")).encode()
        server.files[DEBATES] = (
            f'<a href="debates2010-06-01a.xml">day</a>{time_format.format(version)}'.encode()
        )
        assert get_file_counts(fetcher("uk-commons")) == expected


def test_fetch_reports_coverage_limits(server, fetcher):
    for name in ("un_votes.rda", "un_roll_calls.rda"):
        server.files[f"/dgrtwo/unvotes/master/data/{name}"] = bz2.compress(b"RDX2\n")
    commons, un_votes = fetcher(["uk-commons", "un-votes", "us-senate"]).notices
    assert "no MP a party before 1997" in commons
    assert "ends in January 2020" in un_votes


def test_run_reports_coverage_limits(server, fetcher, tmp_path):
    fetch = {"sources": "uk-commons", "base_url": server.url, "requests_per_second": 2000, "into": tmp_path}
    with open_context(load_settings(fetch=fetch, out=str(tmp_path / "store")), ignore_progress) as context:
        assert any("no MP a party before 1997" in notice for notice in context.speeches.inventory.notices)
