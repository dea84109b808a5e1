"""Generic layout of a matrix, with one row per voter and one column per roll call, or the transpose."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from dissensus.errors import InputError
from dissensus.io.columns import (
    VOTE_COLUMN_ALIASES,
    build_missing_column_error,
    format_list,
    match_columns,
    normalize_name,
)
from dissensus.io.identifiers import PERSON_ID, is_person_id_heading, is_row_number, select_person_ids
from dissensus.io.source import RowBatch
from dissensus.io.tables import InputTable
from dissensus.io.tables.table import is_unnamed
from dissensus.io.values import unify_spellings
from dissensus.io.votes import matrix_columns
from dissensus.io.votes.filtering import match_filter_columns
from dissensus.io.votes.layout import (
    CAST_VOTES,
    REQUIRED_COLUMNS,
    VoteLayout,
    convert_generic_votes,
    merge_codes,
    normalize_codes,
)
from dissensus.io.votes.lookup_tables import find_lookup_tables, join_lookup_tables
from dissensus.settings.readers import VoteReaderSettings

_DETECTION_ROWS = 1000


def _get_headings(table: InputTable) -> dict[str, str]:
    return {name: cell.strip() for name, cell in zip(table.names, table.header, strict=True)}


def _find_vote_columns(
    frame: pl.DataFrame, headings: Mapping[str, str], matched: Mapping[str, str], settings: VoteReaderSettings
) -> tuple[list[str], list[str]]:
    """Call `find_vote_columns`. The first column is a label if it is unnamed, or if `matched` has no row key."""
    ids = (name for name in frame.columns if normalize_name(name) == "id")
    # `ID` with repeated values can be a voter: Indonesia or Idaho.
    key_columns = {
        *matched.values(),
        *(name for name in ids if name == "id" or frame[name].is_unique().all()),
    }
    if is_unnamed(frame.columns[0]) or not matched.keys() & {"voter", "roll_call"}:
        key_columns.add(frame.columns[0])
    has_voter_columns = "voter" not in matched and bool(matched.keys() & {"roll_call", "date", "description"})
    return matrix_columns.find_vote_columns(frame, headings, key_columns, settings, has_voter_columns)


def _is_matrix(table: InputTable, settings: VoteReaderSettings) -> bool:
    """Return True if `table` is a vote matrix. As the last layout, raise InputError instead of returning False."""
    matched = match_columns(table.names, VOTE_COLUMN_ALIASES, settings, table.name)
    frame = next(table.iter_frames(), pl.DataFrame()).head(_DETECTION_ROWS)
    columns = _find_vote_columns(frame, _get_headings(table), matched, settings)[0] if frame.height else []
    label_count = sum(not is_unnamed(name) for name in frame.columns) - len(matched) - len(columns)
    if sum(frame[name].count() > 0 for name in columns) < 2 or label_count > len(columns) + 1:
        missing = next(name for name in reversed(REQUIRED_COLUMNS) if name not in matched)
        raise build_missing_column_error(missing, table.names, settings, table.name)
    return True


def _convert_table(
    table: InputTable, companions: Sequence[InputTable], settings: VoteReaderSettings
) -> RowBatch:
    matched, frame = match_columns(table.names, VOTE_COLUMN_ALIASES, settings, table.name), table.read_frame()
    header, notices = _get_headings(table), list[str]()
    columns, ambiguous = _find_vote_columns(frame, header, matched, settings)
    headings = pl.Series([header[name] or None for name in columns], dtype=pl.String)
    if _has_vote_codes(headings, frame.select(columns)):
        first_row = pl.DataFrame({name: [cell or None] for name, cell in header.items()}, frame.schema)
        frame, matched = pl.concat([first_row, frame]), {}
        columns, ambiguous = _find_vote_columns(frame, dict.fromkeys(header, ""), matched, settings)
        headings = pl.Series([str(number) for number in range(1, len(columns) + 1)], dtype=pl.String)
        notices.append(f"{table.name} has no header, so its roll calls are numbered from 1.")
    if not columns:
        raise build_missing_column_error("vote", table.names, settings, table.name)
    if ambiguous:
        raise matrix_columns.build_ambiguous_column_error(ambiguous, table.name)
    if duplicates := headings.filter(headings.is_duplicated()).drop_nulls().unique().sort().to_list():
        raise InputError(
            f"{table.name} has several columns named {format_list(duplicates)}. Rename all but one."
        )
    labels, label_names = frame.drop(*columns, *matched.values()), frame.drop(columns).columns
    if not matched.keys() & {"voter", "roll_call"}:
        row_key = "roll_call" if matched.keys() & {"date", "description"} else "voter"
        matched[row_key] = _select_key_column(frame, labels, columns, headings, row_key, table.name)
        if row_key == "voter" and matched[row_key] in (matched.get("session"), matched.get("body")):
            raise build_missing_column_error(row_key, table.names, settings, table.name)
        key_label = "first column" if matched[row_key] == frame.columns[0] else f"column {matched[row_key]!r}"
        notices.append(
            f"Each row of {table.name} was read as one {row_key.replace('_', ' ')}. If that is wrong, name its "
            f"{key_label} {'voter' if row_key == 'roll_call' else 'roll_call'}."
        )
    row_key, column_key = ("voter", "roll_call") if "voter" in matched else ("roll_call", "voter")
    keys = frame[matched[row_key]]
    used = {keys.name, *match_filter_columns(label_names, settings).values()}
    if ignored := [name for name in labels.columns if name not in used and not is_unnamed(name)]:
        notices.append(
            f"In {table.name}, these columns have no votes and were ignored: {format_list(ignored)}."
        )
    if row_key == "voter":
        if (ids := _find_person_ids(keys, labels)) is not None:
            matched[PERSON_ID] = f" {PERSON_ID}"  # No input column starts with a space.
            frame = frame.with_columns(ids.alias(matched[PERSON_ID]))
        notices += _validate_duplicate_names(frame, matched, columns, settings, table.name)
    if results := sorted(filter(matrix_columns.is_result_heading, keys.drop_nulls().unique())):
        frame = frame.filter(~keys.is_in(results).fill_null(False))
        notices.append(f"In {table.name}, these rows have no votes and were ignored: {format_list(results)}.")
    matched |= match_filter_columns(label_names, settings)
    series = [frame[column].alias(name) for name, column in matched.items()]
    series += [frame[name].alias(str(index)) for index, name in enumerate(columns)]
    votes = pl.DataFrame(series).unpivot(index=list(matched), variable_name=column_key, value_name="vote")
    heading = headings.gather(votes[column_key].cast(pl.UInt32))
    rows = convert_generic_votes(
        votes.with_columns(**{column_key: heading, "column": heading}), table, settings
    )
    return join_lookup_tables(replace(rows, notices=(*notices, *rows.notices)), companions, settings)


def _select_key_column(
    frame: pl.DataFrame,
    labels: pl.DataFrame,
    vote_columns: Sequence[str],
    headings: pl.Series,
    row_key: str,
    file_name: str,
) -> str:
    """Return the first column of `frame` or, if that does not name the voters, the first of `labels` that does.

    Raises InputError if the first column contains votes, or row numbers while `headings` are names.
    """
    keys = frame.to_series(0)
    if _has_vote_codes(keys, frame.select(vote_columns)):
        raise InputError(
            f"{file_name} has no id column. Add a first column, voter or roll_call, with the row ids."
        )
    if row_key != "voter":
        return keys.name
    is_numbered = is_row_number(keys)
    if is_numbered or 2 * keys.n_unique() <= len(keys):
        names = (column for column in labels if 2 * column.str.contains(r"\pL").sum() > len(column))
        keys = next((column for column in names if column.n_unique() > 0.9 * len(column)), keys)
    if is_numbered and not headings.str.contains(r"\d").any():
        raise InputError(
            f"The rows of {file_name} are numbered, and could be voters or roll calls. If "
            f"{format_list(headings.drop_nulls().to_list(), 3)} are voters, use "
            f"--set votes.columns.roll_call={keys.name}, and otherwise --set votes.columns.voter={keys.name}."
        )
    return keys.name


def _find_person_ids(names: pl.Series, labels: pl.DataFrame) -> pl.Series | None:
    """Return the column of `labels`, other than a row number, that identifies the people in `names`, or None."""
    candidates = (column for column in labels if is_unnamed(column.name) or is_person_id_heading(column.name))
    return select_person_ids(
        names, (ids for ids in candidates if ids.name != names.name and not is_row_number(ids))
    )


def _validate_duplicate_names(
    frame: pl.DataFrame,
    matched: Mapping[str, str],
    vote_columns: Sequence[str],
    settings: VoteReaderSettings,
    table_name: str,
) -> list[str]:
    """Return a notice if rows of `frame` share the name, id, body, session and date in their `matched` columns.

    Such rows are one voter, such as a member who changed party. Raises InputError if they have different labels and
    cast votes in the same one of `vote_columns`.
    """
    names = frame[matched["voter"]]
    columns = (matched[name] for name in ("voter", PERSON_ID, "body", "session", "date") if name in matched)
    keys = list(dict.fromkeys(columns))
    rows = frame.with_columns(unify_spellings(names)).drop_nulls(names.name)
    if (rows := rows.filter(rows.select(keys).is_duplicated())).is_empty():
        return []
    labels = [column for column in frame.drop(*vote_columns, names.name) if not is_row_number(column)]
    codes = merge_codes({}, settings)
    for (name, *_), group in rows.group_by(keys, maintain_order=True):
        if not any(group[column.name].n_unique() > 1 for column in labels):
            continue
        for counts in matrix_columns.count_codes(group.select(vote_columns)).values():
            if sum(count for code, count in counts.items() if codes.get(code) in CAST_VOTES) > 1:
                raise InputError(
                    f"Several voters in {table_name} seem to share the name {format_list([name])}: its rows have "
                    "different labels, and votes on the same roll calls. Rename one, or set votes.columns.voter to "
                    "a column of ids."
                )
    notice = (
        f"{table_name} has several rows for {format_list(rows[names.name].unique().sort())}. The rows of each name "
        "were read as one voter. If they are different people, add a column named person_id."
    )
    return [notice]


def _has_vote_codes(values: pl.Series, votes: pl.DataFrame) -> bool:
    """Return whether `values` are votes and not ids: they have duplicates, and over 50% of them occur in `votes`."""
    codes = normalize_codes(values.drop_nulls())
    if codes.n_unique() == len(codes):
        return False
    vote_codes = {*counts for counts in matrix_columns.count_codes(votes).values()}
    return 2 * sum(code in vote_codes for code in codes) > len(codes)


LAYOUT = VoteLayout("matrix", _is_matrix, _convert_table, find_lookup_tables)
