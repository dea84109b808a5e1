"""Tables that say which voter is which speaker: the user's, and the publishers'."""

import polars as pl

from dissensus.errors import InputError
from dissensus.io.columns import SPEECH_COLUMN_ALIASES, find_column, format_list
from dissensus.io.reader import DetectedFile
from dissensus.io.source import Inventory
from dissensus.io.values import normalize_id_column
from dissensus.io.votes import public_whip, voteview
from dissensus.settings.readers import VoteReaderSettings

_VOTER_ALIASES = ("voter", "voter_id", "icpsr", "mpid")
_SPEAKER_ALIASES = ("speaker_id", "speaker", *SPEECH_COLUMN_ALIASES["speaker_id"], "speaker_name")


def parse_speaker_table(table: pl.DataFrame, table_name: str) -> pl.DataFrame:
    """Return the distinct pairs of `voter` and `speaker_id` in `table`, whose columns are strings.

    Raises InputError, naming `table_name`, if either column is missing.
    """
    voter, speaker = (
        find_column(table.columns, *aliases, table_name=table_name)
        for aliases in (_VOTER_ALIASES, _SPEAKER_ALIASES)
    )
    if not (voter and speaker):
        raise InputError(
            f"{table_name} needs a column voter, and a column speaker_id or speaker. "
            f"It has {format_list(table.columns)}."
        )
    pairs = table.select(
        voter=normalize_id_column(pl.col(voter)), speaker_id=normalize_id_column(pl.col(speaker))
    )
    return pairs.drop_nulls().unique().sort(pl.all())


def list_speaker_ids(voters: pl.Series, inventory: Inventory, settings: VoteReaderSettings) -> pl.DataFrame:
    """Return `voter` and `speaker_id`: each of `voters` with its own id, and with those that its publisher gives it.

    These are Public Whip's membership ids, and the bioguide ids in the Voteview member files of `inventory`.
    """
    own_ids = pl.DataFrame({"voter": voters, "speaker_id": voters})
    if any(source.format == public_whip.LAYOUT.format for source in inventory.sources):
        return own_ids.with_columns(speaker_id=public_whip.get_membership_id(pl.col("voter")))
    tables = [own_ids]
    sources = (source for source in inventory.sources if source.format == voteview.LAYOUT.format)
    for file in {*source.companions for source in sources}:
        if "bioguide_id" in (detected := DetectedFile(file, settings)).columns:
            tables.append(parse_speaker_table(detected.table.read_frame(), file.name))
    return pl.concat(tables).unique().sort(pl.all())
