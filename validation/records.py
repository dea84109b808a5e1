"""Throughput and peak memory of the parliamentary record readers, on real samples repeated to a given size."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path

import polars as pl

from dissensus.io import find_speeches, read_speeches
from dissensus.settings.readers import SpeechReaderSettings
from validation.metric import Metric, get_data_path

MEGABYTE = 10**6


def _write_repeated_xml(sample: str, start: bytes, end: bytes, directory: Path, size: int) -> None:
    """Write `sample` with the span from its first `start` to its last `end` repeated to about `size` bytes."""
    content = get_data_path(f"formats/{sample}").read_bytes()
    start_index, end_index = content.index(start), content.rindex(end)
    with (directory / Path(sample).name).open("wb") as file:
        file.write(content[:start_index])
        for copy_index in range(size // (end_index - start_index)):
            file.write(content[start_index:end_index].replace(b'xml:id="', b'xml:id="c%d' % copy_index))
        file.write(content[end_index:])


def _load_lords_texts(size: int) -> list[str]:
    """Return single-line ASCII speeches, repeated to about `size` bytes."""
    texts = pl.read_parquet(get_data_path("speeches/lords/2014-15.parquet"))["text"]
    lines = [re.sub(r"[^ -~]", " ", text) for text in texts]
    return lines * round(size / sum(map(len, lines)))


def _write_hein(directory: Path, size: int) -> None:
    texts = dict(enumerate(_load_lords_texts(size), 1110000000))
    for name, header, template in (
        ("speeches_111.txt", "speech_id|speech", "{0}|{1}\n"),
        ("descr_111.txt", "speech_id|chamber|date|speaker", "{0}|H|20090106|Member\n"),
        ("111_SpeakerMap.txt", "speakerid|speech_id|lastname|firstname|party", "{2}|{0}|A|MEMBER|D\n"),
    ):
        lines = (template.format(speech_id, text, speech_id % 435) for speech_id, text in texts.items())
        (directory / name).write_text(f"{header}\n{''.join(lines)}")


def _write_parlamint_text(directory: Path, size: int) -> None:
    for sitting_index, texts in enumerate(batched(_load_lords_texts(size), 500, strict=False)):
        stem = f"ParlaMint-GB_{sitting_index}"
        lines = "".join(f"{stem}.u{index}\t{text}\n" for index, text in enumerate(texts))
        rows = "".join(f"{stem}.u{index}\t2020-03-04\tRegular\tLAB\tA\n" for index in range(len(texts)))
        (directory / f"{stem}.txt").write_text(lines)
        (directory / f"{stem}-meta.tsv").write_text(
            "ID\tDate\tSpeaker_role\tSpeaker_party\tSpeaker_ID\n" + rows
        )


def _write_parlparse_days(directory: Path, size: int) -> None:
    content = get_data_path("formats/parlparse/commons/debates2009-10-27d.xml").read_bytes()
    for year in range(1000, 1000 + size // len(content)):
        (directory / f"debates{year}-10-27d.xml").write_bytes(content.replace(b"2009-", b"%d-" % year))


XML_WRITERS = {
    "TheyWorkForYou": partial(
        _write_repeated_xml, "parlparse/commons/debates2023-03-28d.xml", b"<major-heading", b"</publicwhip>"
    ),
    "TheyWorkForYou, a file a day, with entities": _write_parlparse_days,
    "Political Mashup": partial(
        _write_repeated_xml, "politicalmashup/uk.proc.d.2013-12-11.xml", b"<topic", b"</proceedings>"
    ),
    "ParlaMint TEI": partial(
        _write_repeated_xml, "parlamint-tei/ParlaMint-ES_2018-02-06-CD180206.xml", b"<div", b"</body>"
    ),
}
WRITERS = XML_WRITERS | {"ParlaMint text": _write_parlamint_text, "Congressional Record": _write_hein}


@dataclass(frozen=True)
class ReadMeasurement:
    """The input size, CPU time and peak resident memory of one read."""

    megabytes: float
    cpu_seconds: float
    peak_megabytes: float


def measure_reader(format: str, megabytes: int) -> ReadMeasurement:
    """Measure discovery and reading of about `megabytes` of `format`, a key of `WRITERS`, in a subprocess."""
    with tempfile.TemporaryDirectory() as directory:
        WRITERS[format](Path(directory), megabytes * MEGABYTE)
        size = sum(path.stat().st_size for path in Path(directory).iterdir())
        process = subprocess.run([sys.executable, "-m", __name__, directory], capture_output=True, check=True)
    return ReadMeasurement(size / MEGABYTE, *json.loads(process.stdout))


def _measure_directory(directory: Path) -> tuple[float, float]:
    settings, start_time = SpeechReaderSettings(), time.process_time()
    sources = find_speeches([directory], settings, directory).sources
    if not sum(rows.data.height for source in sources for rows in read_speeches(source, settings)):
        raise SystemExit("No speech was read.")
    # Unlike getrusage, VmHWM excludes the parent process's peak.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return time.process_time() - start_time, int(status["VmHWM"].split()[0]) * 1024 / MEGABYTE


def check_reading_speed() -> Iterator[Metric]:
    """Yield each format's throughput, and its time and memory ratios between 20 MB and 200 MB of input."""
    for format in WRITERS:
        small, large = measure_reader(format, 20), measure_reader(format, 200)
        is_xml, throughput = format in XML_WRITERS, large.megabytes / large.cpu_seconds
        time_ratio = 10 * (small.megabytes / small.cpu_seconds) / throughput
        memory_ratio = large.peak_megabytes / small.peak_megabytes
        yield Metric(f"{format}: MB per CPU second", throughput, 30 if is_xml else None)
        yield Metric(f"{format}: time at ten times the input", time_ratio, at_most=11 if is_xml else None)
        yield Metric(
            f"{format}: peak memory at ten times the input", memory_ratio, at_most=1.2 if is_xml else None
        )


if __name__ == "__main__":
    print(json.dumps(_measure_directory(Path(sys.argv[1]))))
