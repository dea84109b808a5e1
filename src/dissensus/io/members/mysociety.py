"""Reader of mySociety's UK member data: `people.json` and the ministers files (Popolo), or the Parquet tables."""

import json
import re

import polars as pl

from dissensus.errors import InputError
from dissensus.io.columns import normalize_name
from dissensus.io.compression import open_input
from dissensus.io.dates import parse_date_ranges
from dissensus.io.limits import MEGABYTE
from dissensus.io.members.roster import Roster, cast_to_schema
from dissensus.io.source import InputFile

MAX_JSON_BYTES = 256 * MEGABYTE

_JSON_SIGNATURE = re.compile(rb'[^!-~]*\{\s*"(?:memberships|organizations|persons|posts)"\s*:\s*\[')
_FIELDS = (
    "id",
    "redirect",
    "person_id",
    "on_behalf_of_id",
    "organization_id",
    "role",
    "start_date",
    "end_date",
)
_SCHEMA = pl.Schema(dict.fromkeys(_FIELDS, pl.String))
_CHAIR_PARTIES = ["speaker", "deputy-speaker", "initial-presiding-officer"]
"""Chair roles, which mySociety records as parties."""
_POST_ID = r"^uk\.(parliament\.data/Member|org\.publicwhip/moffice)/"
"""The ids in the ministers files, which also list committee, party and opposition posts."""
_MINISTERIAL_TITLE = (
    r"(?i)minister|secretary|chancellor|(attorney|solicitor|advocate|paymaster)[ -]general|lord advocate"
    r"|leader of the (house|lords|commons)|lord president|president of the|privy seal"
)
_NON_MINISTERIAL_POST = r"(?i)\bpps\b|private secretary|shadow|spokes|opposition|committee|party|envoy"
_BODY_BY_ID_LIMIT = {
    70_000: "uk-commons",
    80_000: "welsh-parliament",
    90_000: "scottish-parliament",
    100_000: "northern-ireland-assembly",
}


def is_people_json(head: bytes) -> bool:
    """Return whether `head` is the start of a Popolo JSON document."""
    return bool(_JSON_SIGNATURE.match(head))


def is_membership_table(columns: frozenset[str]) -> bool:
    """Return whether `columns` are those of the memberships table or of the person redirects table."""
    return columns >= {"id", "person_id", "on_behalf_of_id"} or columns == {"id", "redirect"}


def is_auxiliary_table(columns: frozenset[str]) -> bool:
    """Return whether `columns` are those of an unused mySociety table: organizations, names, identifiers or posts."""
    return (
        columns == {"id", "name", "classification"}
        or columns >= {"person_id", "lordofname"}
        or columns >= {"person_id", "scheme", "identifier"}
        or (columns >= {"id", "organization_id", "label"} and "person_id" not in columns)
    )


def read_people_json(file: InputFile) -> Roster:
    """Return the roster in `file`. Raises InputError if it is not Popolo JSON or exceeds `MAX_JSON_BYTES`."""
    with open_input(file) as stream:
        content = stream.read(MAX_JSON_BYTES + 1)
    if len(content) > MAX_JSON_BYTES:
        raise InputError(
            f"{file.name} exceeds the limit of {MAX_JSON_BYTES // MEGABYTE} MB for a member file."
        )
    try:
        document = json.loads(content)
        records = [*document["memberships"], *document.get("persons", [])]
        table = pl.DataFrame({name: [record.get(name) for record in records] for name in _FIELDS}, _SCHEMA)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file.name}, line {error.lineno}, is truncated or invalid JSON: {error.msg}."
        ) from None
    except RecursionError, KeyError, TypeError, AttributeError, ValueError:
        raise InputError(f"{file.name} is not a Popolo list of persons and memberships.") from None
    return parse_memberships(table, file)


def parse_memberships(table: pl.DataFrame, file: InputFile) -> Roster:
    """Convert a `table` of memberships and redirects to a roster. Raises InputError, naming `file`, for a bad date."""
    table = cast_to_schema(table.rename(normalize_name), _SCHEMA)
    table = table.hstack(parse_date_ranges(table["start_date"], table["end_date"], file.name))
    is_post = pl.col("id").str.contains(_POST_ID).fill_null(False)
    # The negative rank lets a chair role apply first.
    ministers = table.filter(is_post, _is_ministerial_post()).select(
        "start", "end", key="person_id", role=pl.lit("minister"), rank=-1
    )
    table = table.filter(~is_post)
    aliases = table.select("start", "end", alias="id", person=pl.coalesce("redirect", "person_id"))
    party = pl.col("on_behalf_of_id")
    terms = table.drop_nulls(["person_id", "on_behalf_of_id"]).with_columns(
        key="person_id",
        body=_infer_body(pl.col("id")),
        party=party.replace("labourco-operative", "labour"),
        role=pl.when(party.is_in(_CHAIR_PARTIES)).then(pl.lit("chair")),
    )
    terms = pl.concat([terms, ministers.drop_nulls("key")], how="diagonal")
    return Roster.from_tables(aliases=aliases.drop_nulls(["alias", "person"]), published_terms=terms)


def _is_ministerial_post() -> pl.Expr:
    """Match government posts: by id in `ministers-2010.json`, and by title in `ministers.json`, which has no type."""
    post_id, title, organization = (pl.col(name).fill_null("") for name in ("id", "role", "organization_id"))
    # Government whips hold posts in the Treasury or the Royal Household.
    has_title = title.str.contains(_MINISTERIAL_TITLE) | organization.is_in(["hm-treasury", "hm-household"])
    is_government_post = post_id.str.contains("/GovernmentPost/") | (
        post_id.str.contains("/moffice/") & has_title
    )
    # A minister's portfolio, which follows a comma or a parenthesis, can contain any word.
    post = pl.concat_str(title.str.replace(r"[,(].*", ""), organization, separator=" ")
    return is_government_post & ~post.str.contains(_NON_MINISTERIAL_POST)


def _infer_body(membership_id: pl.Expr) -> pl.Expr:
    """Map `membership_id` to its body by numeric range. A person can be a member of two bodies at once."""
    number = membership_id.str.extract(r"^uk\.org\.publicwhip/member/(\d+)$").cast(pl.Int64, strict=False)
    return pl.coalesce(
        pl.when(membership_id.str.contains("/lord/")).then(pl.lit("uk-lords")),
        *(pl.when(number < limit).then(pl.lit(body)) for limit, body in _BODY_BY_ID_LIMIT.items()),
        pl.when(number >= 200_000).then(pl.lit("london-assembly")),
    )
