"""A seeded mutation fuzzer for the input parsers. Only InputError may escape from them, and none may hang.

python -m validation.fuzz --seconds 600 [--seed N] [PARSER...]
"""

import argparse
import random
import re
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dissensus.errors import InputError
from dissensus.io import find_speeches, read_speeches, read_votes
from dissensus.io.members import load_roster
from dissensus.io.speeches.deduplication import add_provenance, deduplicate_speeches
from dissensus.settings.readers import SpeechReaderSettings, VoteReaderSettings
from validation.fuzz_seeds import SINGLE_FILE_PARSERS, Files, build_speech_seeds, build_vote_seeds
from validation.metric import Metric

_INPUT_TIMEOUT_SECONDS = 10
_TOKENS = (
    *(b"", b"\n", b"\r", b"\t", b",", b";", b"|", b'"', b"\\", b"\0", b" ", b"-", b"*"),
    *(b"^a$", b"<", b"{}", b"[]"),
    *(b"NA", b"null", b"0", b"-1", b"1e999", b"9" * 30, b"0000-00-00", b"9999-12-31", b"31/12/2020", b"&#0;"),
    *(b"\xff", b"\xef\xbb\xbf", "é²٣".encode(), b"\\ud800", b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff"),
)


class _InputTimeout(BaseException):
    """One input used `_INPUT_TIMEOUT_SECONDS` of CPU time. Parsers convert an Exception to InputError."""


def _raise_timeout(*_: object) -> None:
    raise _InputTimeout


def mutate_content(content: bytes, rng: random.Random) -> bytes:
    """Return `content` after one edit, drawn from `rng`, of a byte, a word, a line or its length."""
    pattern = rng.choice((rb"(?s).", rb"[\w.-]+", rb"[\w.-]+", rb".*\n"))
    if not (spans := [match.span() for match in re.finditer(pattern, content)]):
        return content + rng.choice(_TOKENS)
    (start, end), other_span, token = rng.choice(spans), slice(*rng.choice(spans)), rng.choice(_TOKENS)
    if rng.random() < 0.05:
        return content[:start]
    replacement = rng.choice((b"", token, content[other_span], content[start:end] * 2, rng.randbytes(1)))
    is_overwrite = b"\0" in content and rng.random() < 0.8  # A binary format needs its offsets intact.
    return content[:start] + replacement + content[start + len(replacement) if is_overwrite else end :]


def _read_speech_input(directory: Path, temporary_directory: Path) -> None:
    settings = SpeechReaderSettings()
    inventory = find_speeches([directory], settings, temporary_directory)
    roster = load_roster(inventory, settings)
    for source in inventory.sources:
        for rows in read_speeches(source, settings):
            if rows.data.height:
                deduplicate_speeches(add_provenance(rows.data, source), roster)


def _read_vote_input(directory: Path, temporary_directory: Path) -> None:
    read_votes([directory], VoteReaderSettings(), temporary_directory)


def _read_files(files: Files, read_input: Callable[[Path, Path], None], directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    (directory / "input").mkdir(parents=True)
    for name, content in files.items():
        (directory / "input" / name).write_bytes(content)
    signal.signal(signal.SIGPROF, _raise_timeout)
    signal.setitimer(signal.ITIMER_PROF, _INPUT_TIMEOUT_SECONDS)
    try:
        read_input(directory / "input", directory / "extracted")
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def fuzz_parser(
    name: str, files: Files, read_input: Callable[[Path, Path], None], seconds: float, seed: int
) -> Iterator[Metric]:
    """Call `read_input` on mutations of `files` for `seconds` of CPU time, and yield the counts for parser `name`.

    `seed` determines the mutations. The first input of each distinct failure is kept, and its path is printed.
    The unmodified `files` must be valid, or their error propagates.
    """
    rng, failures, input_count, rejected_count = random.Random(f"{name} {seed}"), set(), 0, 0
    with tempfile.TemporaryDirectory(prefix=f"fuzz-{name}-") as directory:
        inputs = [dict([item]) for item in files.items()] if name in SINGLE_FILE_PARSERS else [files]
        for valid_files in inputs:
            _read_files(valid_files, read_input, Path(directory))
        deadline = time.process_time() + seconds
        while time.process_time() < deadline:
            mutated, input_count = dict(rng.choice(inputs)), input_count + 1
            for file_name in rng.choices(list(mutated), k=rng.choice((1, 1, 2, 4))):
                mutated[file_name] = mutate_content(mutated[file_name], rng)
            try:
                _read_files(mutated, read_input, Path(directory))
            except InputError:
                rejected_count += 1
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # A Rust panic is not an Exception.
                frames = traceback.extract_tb(error.__traceback__)
                frame = next(
                    (item for item in reversed(frames) if "/dissensus/io/" in item.filename), frames[-1]
                )
                if (
                    location := f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
                ) not in failures:
                    failures.add(location)
                    copy = Path(directory, "input").copy_into(tempfile.mkdtemp(prefix="fuzz-failure-"))
                    print(f"{name}: {location}: {str(error)[:150]!r}. Input: {copy}", file=sys.stderr)
    yield Metric(
        f"{name}: distinct failures in {input_count:,} inputs ({rejected_count:,} rejected)",
        len(failures),
        at_most=0,
    )


def check_parsers(seconds: float = 20, seed: int = 0, names: Sequence[str] = ()) -> Iterator[Metric]:
    """Fuzz the parsers `names` (default: all) for `seconds` each from `seed`, and yield their failure counts."""
    for seeds, read_input in (
        (build_speech_seeds(), _read_speech_input),
        (build_vote_seeds(), _read_vote_input),
    ):
        for name, files in seeds.items():
            if not names or name in names:
                yield from fuzz_parser(name, files, read_input, seconds, seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PARSER", help="By default all.")
    parser.add_argument("--seconds", type=float, default=20, help="CPU seconds per parser.")
    parser.add_argument("--seed", type=int, default=0)
    results = []
    for metric in check_parsers(**vars(parser.parse_args())):
        print(metric, flush=True)
        results.append(metric.is_within_bounds())
    sys.exit(not (results and all(results)))
