"""Discovery of input in files, directories, globs, archives and URLs."""

import gzip
import logging
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from s3fs import S3FileSystem

from dissensus.errors import InputError, SettingsError
from dissensus.io import find_speeches, select_bodies
from dissensus.io.compression import read_all_bytes
from dissensus.io.integrity import InputChangedError
from dissensus.retry import is_transient_error
from dissensus.settings.readers import SpeechReaderSettings
from infra.stack import Stack
from tests.io.helpers import (
    EXPECTED_ROWS,
    HEADER,
    TEXT_ROWS,
    build_csv,
    build_tar,
    build_zip,
    load_speech_rows,
    load_speeches,
    load_votes,
    write_file,
)

CSV_FILES = {
    f"{name}.csv": build_csv([HEADER, row]) for name, row in zip(["a", "b/c", "d"], TEXT_ROWS, strict=True)
}
IGNORED_PATHS = [
    *(".DS_Store", ".git/config", "~$a.xlsx", "a.csv~", "README.txt", "LICENSE", "dissensus.toml"),
    *(
        "__MACOSX/a.csv",
        "results/latest.json",
        "results/runs/1/terms.parquet",
        "dissensus-out/cache/entry",
        "first-run/locks/1.json",
    ),
]


@pytest.fixture
def input_directory(tmp_path):
    for name, content in {**CSV_FILES, **dict.fromkeys(IGNORED_PATHS, "ignored")}.items():
        write_file(tmp_path / "días [1]" / name, content)
    return tmp_path / "días [1]"


def test_find_speeches_sorts_directory_and_omits_ignored_paths(input_directory):
    (input_directory / "b/loop").symlink_to(input_directory)
    assert load_speech_rows(input_directory) == EXPECTED_ROWS


def test_find_speeches_expands_globs(input_directory, monkeypatch):
    assert load_speech_rows(input_directory / "**/*.csv") == EXPECTED_ROWS
    assert load_speech_rows(input_directory / "?.csv") == [EXPECTED_ROWS[0], EXPECTED_ROWS[2]]
    monkeypatch.chdir(input_directory)
    assert load_speech_rows("[ab].csv") == EXPECTED_ROWS[:1]
    with pytest.raises(InputError, match=r"There is no file or directory \*\.parquet"):
        load_speech_rows("*.parquet")


def test_archive_member_names_are_independent_of_temporary_directory(tmp_path):
    members = {name: content.encode() for name, content in CSV_FILES.items()}
    write_file(
        tmp_path / "in/all.tar.gz",
        gzip.compress(build_tar({"inner.zip": build_zip(members), "README": b"notes"})),
    )
    assert load_speech_rows(tmp_path / "in") == EXPECTED_ROWS
    first, second = (
        find_speeches([tmp_path / "in"], SpeechReaderSettings(), tmp_path / name) for name in "xy"
    )
    names = [f"{tmp_path}/in/all.tar.gz/inner.zip/{name}" for name in CSV_FILES]
    assert [s.file.name for s in first.sources] == [s.file.name for s in second.sources] == names
    assert [s.file.fingerprint for s in first.sources] == [s.file.fingerprint for s in second.sources]


def test_read_speeches_excludes_duplicate_files(tmp_path):
    file, copy = (
        write_file(tmp_path / name, build_csv([HEADER, *TEXT_ROWS, TEXT_ROWS[0]]))
        for name in ("a.csv", "copy.csv")
    )
    rows = load_speeches(file, copy, tmp_path)
    assert rows.data.select(HEADER).rows() == [*EXPECTED_ROWS, EXPECTED_ROWS[0]]
    assert rows.excluded == {"file given twice": 12}


class AuthenticatingHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        if "token=s3cret" not in self.path or "Authorization" not in self.headers:
            return self.send_error(403)
        if "/cut" not in self.path:
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Length", "9999")
        self.end_headers()
        return self.wfile.write(build_csv().encode())


@pytest.fixture
def url_builder(tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(AuthenticatingHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield f"http://user:s3cret@127.0.0.1:{server.server_port}/{{}}?token=s3cret".format
    server.shutdown()
    server.server_close()


def test_download_redacts_credentials(tmp_path, url_builder, caplog):
    caplog.set_level(logging.DEBUG)
    write_file(tmp_path / "a b.csv.gz", gzip.compress(build_csv().encode()))
    assert load_speech_rows(url_builder("a%20b.csv.gz")) == EXPECTED_ROWS
    assert "s3cret" not in repr(
        find_speeches([url_builder("a%20b.csv.gz")], SpeechReaderSettings(), tmp_path / "temporary")
    )
    for name, expected_message in (("absent.csv", "HTTP status 404"), ("cut.csv", "Cannot download")):
        with pytest.raises(InputError, match=expected_message) as error_info:
            load_speech_rows(url_builder(name))
        assert name in str(error_info.value)
        assert "s3cret" not in str(error_info.value)
    assert "s3cret" not in caplog.text


def test_download_preserves_sibling_files(tmp_path, url_builder):
    write_file(tmp_path / "unvotes.csv", "rcid,country,country_code,vote\n3,Namibia,NA,yes\n")
    write_file(tmp_path / "details.csv", "rcid,session,descr\n3,1,On rules\n")
    assert load_votes(url_builder("unvotes.csv"), url_builder("details.csv")).data[
        "description"
    ].to_list() == ["On rules"]


def test_find_speeches_rejects_unsupported_url_scheme():
    with pytest.raises(InputError, match="s3:// or https://"):
        load_speech_rows("memory://a.csv")


def test_select_bodies_requires_setting_for_mixed_bodies():
    select = partial(select_bodies, setting_name="speeches.body")
    assert select(["uk-lords", "uk-lords"], []) == ["uk-lords"]
    assert select([None], ["uk-lords"]) == [None]
    assert select(["uk-lords", "uk-commons", None], ["UK-Lords", "unnamed"]) == [None, "uk-lords"]
    with pytest.raises(SettingsError, match=r"2 bodies: unnamed, uk-lords.*speeches\.body"):
        select(["uk-lords", None], [])
    with pytest.raises(SettingsError, match="names us-senate, but the input holds only uk-lords"):
        select(["uk-lords"], ["us-senate"])


def test_readers_support_s3_locations(tmp_path, monkeypatch):
    with Stack(tmp_path / "stack") as stack:
        stack.start_minio()
        for name in (name for name in stack.variables if name.startswith("AWS_")):
            monkeypatch.setenv(name, stack.variables[name])
        S3FileSystem.clear_instance_cache()
        bucket = S3FileSystem(skip_instance_cache=True)
        for name, content in {**CSV_FILES, "README": "notes"}.items():
            bucket.pipe_file(f"dissensus/in [1]/{name}", content.encode())
        bucket.pipe_file("dissensus/all.zip", build_zip(CSV_FILES))
        bucket.pipe_file("dissensus/un/unvotes.csv", b"rcid,country,vote\n3,Canada,yes\n")
        bucket.pipe_file("dissensus/un/roll_calls.csv", b"rcid,session,descr\n3,1,On rules\n")

        def list_input_files():
            sources = find_speeches(["s3://dissensus/in [1]"], SpeechReaderSettings(), tmp_path).sources
            return [source.file for source in sources]

        for location in ("in [1]/", "in [1]/**/*.csv", "all.zip"):
            assert load_speech_rows(f"s3://dissensus/{location}") == EXPECTED_ROWS
        assert load_votes("s3://dissensus/un/unvotes.csv").data["description"].to_list() == ["On rules"]
        before = list_input_files()
        assert before[0].url == "s3://dissensus/in [1]/a.csv"
        bucket.pipe_file("dissensus/in [1]/a.csv", build_csv().encode())
        assert [old == new for old, new in zip(before, list_input_files(), strict=True)] == [
            False,
            True,
            True,
        ]
        with pytest.raises(InputChangedError, match=r"a\.csv changed"):
            read_all_bytes(before[0])
        file = list_input_files()[0]  # Its listing is now cached, so only `If-Match` can detect the change.
        bucket.pipe_file("dissensus/in [1]/a.csv", build_csv().upper().encode())
        with pytest.raises(InputChangedError, match=r"a\.csv changed") as error_info:
            read_all_bytes(file)
        assert not is_transient_error(error_info.value)
        etag = bucket.info("dissensus/in [1]/a.csv", refresh=True)["ETag"].strip('"')
        assert read_all_bytes(replace(file, fingerprint=etag)) == build_csv().upper().encode()
        with pytest.raises(InputError, match="s3://absent/a"):
            load_speech_rows("s3://absent/a")
    S3FileSystem.clear_instance_cache()
