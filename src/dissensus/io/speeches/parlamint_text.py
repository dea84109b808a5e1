"""Reader of ParlaMint plain text: per sitting, a file of ids and texts and a sibling `-meta.tsv`."""

import glob
import re
from collections.abc import Iterator, Sequence

import polars as pl

from dissensus.errors import InputError
from dissensus.io.columns import select_attributes
from dissensus.io.members import find_member_files
from dissensus.io.members.roster import GENERIC_ROLES
from dissensus.io.reader import DetectedFile, Reader, SiblingFinder
from dissensus.io.source import InputFile, Inventory, RowBatch, Source
from dissensus.io.speeches.keyed_text import get_first_line, read_metadata, read_texts
from dissensus.io.speeches.parlamint_tei import parse_body
from dissensus.io.speeches.transcript import parse_sitting_date
from dissensus.settings.readers import ReaderSettings

_RENAMED_COLUMNS = {"from": "date", "house": "body"}  # Renamed in ParlaMint 3.
_ROLE_NOTICE = "Some ParlaMint roles are not in English, so the chair may remain. Add the -meta-en.tsv files."
_PARTY_NOTICE = (
    "ParlaMint lists several parties for some speeches, so they have none. Specify those speakers' parties in "
    "speeches.members, or use the TEI release."
)
# A row without a speaker has `-` in each speaker column but one, and then possibly the topic.
_NO_SPEAKER_SUFFIX = r"(\t-){5}(\t[^\t]*)?$"
_SPEECH_ID = pl.col("speech_id").str.replace(
    r"\.ana\b", ""
)  # Either file can have the annotated sitting's ids.


def _is_companion(detected: DetectedFile) -> bool:
    """Return whether `detected` is a metadata file, or a linguistic annotation file, which is ignored."""
    if detected.file.basename.startswith("ParlaMint-") and detected.file.basename.endswith(
        (".conllu", ".vert", "-ana-meta.tsv", "-ana-meta-en.tsv")
    ):
        return True
    header = set(get_first_line(detected.head).split(b"\t"))
    return {b"id", b"speaker_role", b"speaker_party"} <= header and b"text" not in header


def _is_text_file(detected: DetectedFile) -> bool:
    """Test the first id or the name of `detected`: it has no header, and some ids lack the corpus name."""
    if detected.file.suffix != ".txt" or not re.match(rb"\S+\t", detected.head):
        return False
    return detected.file.basename.startswith("ParlaMint-") or get_first_line(detected.head).startswith(
        b"parlamint-"
    )


def _plan_sources(files: Sequence[DetectedFile], find_siblings: SiblingFinder) -> Inventory:
    sources = []
    for detected in files:
        stem = glob.escape(detected.file.basename.rpartition(".")[0])
        # If both exist, `-meta.tsv` has roles and chambers in the parliament's language.
        matches = find_siblings(detected, f"{stem}-meta-en.tsv") or find_siblings(
            detected, f"{stem}-meta.tsv"
        )
        companions = tuple(match.file for match in matches[:1])
        sources.append(Source("parlamint-text", detected.file, companions, size=detected.file.size))
    # The relations are only in the TEI edition, which is distributed in a sibling directory.
    corpora = sorted({detected.file.basename.partition("_")[0] for detected in files})
    patterns = [
        f"{parent}{corpus}.TEI/{corpus}-list{kind}.xml"
        for corpus in corpora
        if re.fullmatch(r"ParlaMint(-[A-Z]{2})+", corpus)
        for parent in ("../", "../../")
        for kind in ("Person", "Org")
    ]
    return Inventory(tuple(sources), find_member_files(files, find_siblings, patterns))


def _read_sitting_metadata(file: InputFile, settings: ReaderSettings) -> pl.DataFrame:
    table = read_metadata(
        file, "\t", settings.text_encoding, ["id", "speaker_role", "speaker_party"], _NO_SPEAKER_SUFFIX
    )
    if table.is_empty():
        raise InputError(f"{file.name} contains only a header.")
    table = table.rename(
        {old: new for old, new in _RENAMED_COLUMNS.items() if new not in table}, strict=False
    )

    def get_column(name: str) -> pl.Expr:
        return pl.col(name).replace("-", None) if name in table else pl.lit(None, pl.String)

    role = get_column("speaker_role").str.to_lowercase().replace("chairperson", "chair")
    is_minister = (get_column("speaker_minister") == "Minister") & role.is_in(GENERIC_ROLES)
    text_id = table.select(pl.coalesce(get_column("text_id"), "id").first()).item() or ""
    parties = get_column("speaker_party").str.extract_all(r"[^;\s]([^;]*[^;\s])?")
    table = table.with_columns(sex=get_column("speaker_gender"), birth_year=get_column("speaker_birth"))
    attributes = select_attributes(table.columns, settings, file.name)
    table = table.select(
        *(values.replace("-", None).alias(name) for name, values in attributes.items()),
        speech_id="id",
        body=get_column("body").fill_null(""),
        date=get_column("date").fill_null(""),
        session=get_column("term"),
        speaker_id=get_column("speaker_id"),
        speaker=get_column("speaker_name"),
        role=pl.when(is_minister).then(pl.lit("minister")).otherwise(role),
        parties=parties.list.set_difference(["-"]),
    )
    bodies = {chamber: parse_body(text_id, chamber) for chamber in table["body"].unique()}
    dates = {value: parse_sitting_date(value, file) for value in table["date"].unique()}
    if table.select(_SPEECH_ID).is_duplicated().any():
        raise InputError(f"{file.name} lists a speech both with and without .ana in its id.")
    return table.with_columns(
        _SPEECH_ID,
        pl.when(pl.col("parties").list.len() == 1).then(pl.col("parties").list.first()).alias("party"),
        pl.col("body").replace_strict(bodies, return_dtype=pl.String),
        pl.col("date").replace_strict(dates, return_dtype=pl.Date),
    )


def _read_source(source: Source, settings: ReaderSettings) -> Iterator[RowBatch]:
    if not source.companions:
        raise InputError(f"{source.file.name} needs its -meta.tsv file in the same directory.")
    metadata = _read_sitting_metadata(source.companions[0], settings)
    # A file is one sitting, so a text without a metadata row gets the sitting's body, date and session.
    sitting = metadata.select("body", "date", "session")
    columns = [pl.col(column.name).fill_null(pl.lit(column.min(), column.dtype)) for column in sitting]
    columns.append(pl.col("text").str.replace_all(r"\s*\[\[.*?\]\]", ""))  # Remove notes and incidents.
    notices = [] if metadata["role"].is_in(["chair", "minister", *GENERIC_ROLES]).all() else [_ROLE_NOTICE]
    notices += [_PARTY_NOTICE] if (metadata["parties"].list.len() > 1).any() else []
    metadata = metadata.drop("parties")
    yield from read_texts(source.file, "\t", settings.text_encoding, metadata, columns, notices, _SPEECH_ID)


READER = Reader("parlamint-text", _is_text_file, _read_source, _plan_sources, _is_companion)
