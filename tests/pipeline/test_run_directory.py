import os
import subprocess
import sys
import tempfile
from pathlib import Path

from dissensus.pipeline.ingest import ingest_votes
from dissensus.pipeline.run_directory import create_run_directory
from dissensus.settings.readers import VoteReaderSettings

KILLED_RUN = """
import os, signal
from dissensus.pipeline.run_directory import create_run_directory
with create_run_directory() as directory:
    (directory / "download").touch()
    print(directory, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_create_run_directory_deletes_only_directories_of_killed_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (unrelated := tmp_path / "dissensus-out").mkdir()
    with create_run_directory() as live:
        killed = Path(
            subprocess.run([sys.executable, "-c", KILLED_RUN], capture_output=True, text=True).stdout.strip()
        )
        assert set(tmp_path.iterdir()) == {unrelated, live, killed}
        for directory in tmp_path.iterdir():
            os.utime(directory, (0, 0))
        with create_run_directory() as new:
            assert set(tmp_path.iterdir()) == {unrelated, live, new}
    assert list(tmp_path.iterdir()) == [unrelated]


def test_ingest_deletes_directory_of_killed_run(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with create_run_directory() as killed:
        pass
    killed.mkdir()
    os.utime(killed, (0, 0))
    (votes := tmp_path / "votes.csv").write_text("roll_call,voter,vote\n1,A,yes\n")
    ingest_votes(VoteReaderSettings(paths=str(votes)), None, by_session=False)
    assert list(tmp_path.iterdir()) == [votes]
