"""A sample speech table, and helpers that write input files and load them."""

import csv
import io
import tarfile
import tempfile
import zipfile
from datetime import date
from pathlib import Path

from dissensus.io import find_speeches, read_speeches, read_votes
from dissensus.io.source import SPEECH_COLUMNS, RowBatch
from dissensus.settings.readers import SpeechReaderSettings, VoteReaderSettings

HEADER = ["speech_id", "date", "speaker", "party", "text"]
TEXT_ROWS = [
    ["007", "2020-01-31", "Member A", "NA", 'She said "no", twice;\nthen she sat down.'],
    ["008", "2020-02-03", "Mémber B", "[masked]", "NA"],
    ["009", "2020-02-04", "Member A", "NA", "Tabs\tand | pipes"],
]
EXPECTED_ROWS = [(row[0], date.fromisoformat(row[1]), *row[2:]) for row in TEXT_ROWS]


def build_csv(rows=(HEADER, *TEXT_ROWS), **csv_options):
    """Serialize `rows` with `csv.writer` and `csv_options`."""
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **csv_options}).writerows(rows)
    return text.getvalue()


def build_zip(members):
    """Return a zip archive of `members`, which maps names to content."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def build_tar(members, **attributes):
    """Return a tar archive of `members`, which maps names to bytes, with `attributes` set on each TarInfo."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            for key, value in {"size": len(data), **attributes}.items():
                setattr(member, key, value)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def write_file(path, content):
    """Write `content`, bytes or a string in UTF-8, to `path`, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def load_speeches(*paths, **options):
    """Read the speeches at `paths` into one RowBatch, with `options` as reader settings."""
    settings = SpeechReaderSettings(**options)
    with tempfile.TemporaryDirectory() as directory:
        sources = find_speeches(paths, settings, Path(directory)).sources
        return RowBatch.concat([*read_speeches(source, settings) for source in sources], SPEECH_COLUMNS)


def load_speech_rows(*paths, **options):
    """Return the `HEADER` columns of the speeches at `paths` as tuples."""
    return load_speeches(*paths, **options).data.select(HEADER).rows()


def load_votes(*paths, **options):
    """Read the votes at `paths` into one RowBatch, with `options` as reader settings."""
    with tempfile.TemporaryDirectory() as directory:
        return read_votes(paths, VoteReaderSettings(**options), Path(directory))


def get_vote_tuples(batch):
    """Return the (roll_call, voter, vote) tuples of `batch`."""
    return batch.data.select("roll_call", "voter", "vote").rows()
