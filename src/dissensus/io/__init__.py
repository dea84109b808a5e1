"""Read speech and vote files into the canonical tables."""

from dissensus.io.bodies import select_bodies
from dissensus.io.columns import find_column
from dissensus.io.dates import parse_dates
from dissensus.io.discovery import read_table
from dissensus.io.speeches import find_speeches, read_speech_frame, read_speeches
from dissensus.io.values import parse_numbers
from dissensus.io.votes import find_votes, read_vote_frame, read_vote_inventory, read_votes

__all__ = [
    "find_column",
    "find_speeches",
    "find_votes",
    "parse_dates",
    "parse_numbers",
    "read_speech_frame",
    "read_speeches",
    "read_table",
    "read_vote_frame",
    "read_vote_inventory",
    "read_votes",
    "select_bodies",
]
