"""The roster of members' terms, and the lookup of a speaker's party and role by date."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Self

import polars as pl

from dissensus.io.columns import list_attribute_columns

TERM_COLUMNS = pl.Schema(
    dict.fromkeys(("key", "body", "session"), pl.String)
    | {"start": pl.Date, "end": pl.Date, "party": pl.String, "role": pl.String, "rank": pl.Int8}
)
"""A term in a party or role. `key` is a speaker id or name. A null body, session or date matches every value.

Attribute columns can follow. A term can have these alone, without a party or role.
"""

ALIAS_COLUMNS = pl.Schema(
    {"alias": pl.String, "person": pl.String, "name": pl.String, "start": pl.Date, "end": pl.Date}
)
"""An id, the person that it refers to and, for a membership id, the membership's dates."""

CORPUS_GOVERNMENT_COLUMNS = pl.Schema(
    {"corpus": pl.String, "party": pl.String, "start": pl.Date, "end": pl.Date}
)
"""A party's term in government, in a ParlaMint corpus such as `ParlaMint-ES`."""

NAME_KEY_PREFIX = "named:"
"""The prefix of a key that matches only the name of a speaker without an id."""

GENERIC_ROLES = ("regular", "guest")
"""The roles that sources also give to ministers."""

_MAX_REDIRECT_PASSES = 8
_CHAIR_TITLE = re.compile(
    r"(?:(?:mr|madam|the)\.? ?)?(?:(?:first|second|third|lord) )?(?:deputy|temporary|acting|vice)?[ -]?"
    r"(?:speaker(?:[ -]elect)?|chair(?:man|woman|person)?(?: of (?:ways and means|committees))?|presiding officer)"
    r"\s*(?:\(.*|[.:,]?$)",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def get_chair_role(name: str | None) -> str | None:
    """Return "chair" if `name` is a presiding officer's title, such as "Madam Deputy Speaker", or else None."""
    return "chair" if name and _CHAIR_TITLE.match(name.strip()) else None


def normalize_speaker_key(column: str) -> pl.Expr:
    """Return the ids or names in `column` in NFC and lower case, with single spaces and one form of Turkish i."""
    lowercase = pl.col(column).str.normalize("NFC").str.to_lowercase()
    return lowercase.str.replace_all("i\u0307|ı", "i").str.replace_all(r"\s+", " ")


def cast_to_schema(table: pl.DataFrame | None, schema: pl.Schema) -> pl.DataFrame:
    """Return `table` with the columns and types of `schema`, then its attribute columns.

    Missing columns are null, and None has no rows.
    """
    if table is None:
        return schema.to_frame()
    missing_columns = {name: pl.lit(None) for name in schema if name not in table}
    return (
        table.with_columns(**missing_columns)
        .select(*schema, *list_attribute_columns(table.columns))
        .cast(schema)
    )


@dataclass(frozen=True, eq=False)
class Roster:
    """Speaker id aliases, and dated terms in parties and roles."""

    aliases: pl.DataFrame = field(default_factory=ALIAS_COLUMNS.to_frame)
    published_terms: pl.DataFrame = field(default_factory=TERM_COLUMNS.to_frame)
    """Terms from a publisher's files. They fill a speech's null values, and `minister` replaces a generic role."""
    user_terms: pl.DataFrame = field(default_factory=TERM_COLUMNS.to_frame)
    """Terms from the user's tables. They override a speech's values; those of negative `rank` only fill nulls."""
    governments: pl.DataFrame = field(default_factory=CORPUS_GOVERNMENT_COLUMNS.to_frame)
    """The governing parties that a publisher's files record."""
    fingerprint: str = ""
    """Changes whenever a member file changes."""

    @classmethod
    def from_tables(
        cls,
        aliases: pl.DataFrame | None = None,
        published_terms: pl.DataFrame | None = None,
        user_terms: pl.DataFrame | None = None,
        governments: pl.DataFrame | None = None,
    ) -> Self:
        """Return one file's roster, to pass to `merge_rosters` before use.

        `aliases`, `published_terms`, `user_terms` and `governments` become its fields. Missing columns are null.
        """
        return cls(
            cast_to_schema(aliases, ALIAS_COLUMNS),
            cast_to_schema(published_terms, TERM_COLUMNS),
            cast_to_schema(user_terms, TERM_COLUMNS),
            cast_to_schema(governments, CORPUS_GOVERNMENT_COLUMNS),
        )

    @classmethod
    def merge_rosters(cls, rosters: Sequence[Self]) -> Self:
        """Combine the non-empty sequence `rosters` into one, with every id resolved to a person id."""
        aliases = pl.concat(roster.aliases for roster in rosters).sort(ALIAS_COLUMNS.names(), nulls_last=True)
        aliases = aliases.unique("alias", keep="first", maintain_order=True)
        person = pl.col("person")
        for _ in range(_MAX_REDIRECT_PASSES):
            redirects = aliases.filter(pl.col("alias").is_in(person.implode()), pl.col("alias") != person)
            aliases = aliases.with_columns(person.replace(redirects["alias"], redirects["person"]))
        return cls(
            aliases.select("alias", "person", "name"),
            _resolve_term_keys(
                pl.concat((roster.published_terms for roster in rosters), how="diagonal"), aliases
            ),
            _resolve_term_keys(pl.concat((roster.user_terms for roster in rosters), how="diagonal"), aliases),
            pl.concat(roster.governments for roster in rosters),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the tables as compressed Arrow IPC, because the roster is sent with every task."""
        return _deserialize_roster, (self._serialized_tables, self.fingerprint)

    @cached_property
    def _serialized_tables(self) -> list[bytes]:
        tables = (self.aliases, self.published_terms, self.user_terms, self.governments)
        return [table.write_ipc(None, compression="zstd").getvalue() for table in tables]

    @property
    def is_empty(self) -> bool:
        """Whether the roster has no aliases and no terms."""
        return self.aliases.is_empty() and self.published_terms.is_empty() and self.user_terms.is_empty()

    @property
    def attribute_columns(self) -> list[str]:
        """The attribute columns that `resolve_speakers` fills."""
        return list_attribute_columns({*self.published_terms.columns, *self.user_terms.columns})

    def select_governments(self, bodies: Sequence[str]) -> pl.DataFrame:
        """Return the rows of `governments` for `bodies`, such as `es-lower`. No rows if their corpus is ambiguous."""
        governments = self.governments
        if governments["corpus"].n_unique() > 1:
            corpora = [f"parlamint-{body.rpartition('-')[0]}" for body in bodies]
            governments = governments.filter(pl.col("corpus").str.to_lowercase().is_in(corpora))
        return governments if governments["corpus"].n_unique() == 1 else governments.clear()

    def resolve_speakers(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return `rows` with `speaker_id` resolved to a person, and their party, role and attributes on the date."""
        rows = rows.with_columns(
            pl.lit(None, pl.String).alias(name) for name in self.attribute_columns if name not in rows
        )
        if self.is_empty:
            return rows
        names = ["party", "role", *self.attribute_columns]
        key_columns = ["speaker_id", "speaker", "body", "date", "session"]
        lookups = (
            rows.select(key_columns)
            .unique()
            .join(self.aliases, left_on="speaker_id", right_on="alias", how="left")
            .with_columns(person=pl.coalesce("person", "speaker_id"), name=pl.coalesce("speaker", "name"))
            .with_row_index("index")
        )
        overrides = _match_user_terms(lookups, self.user_terms.filter(pl.col("rank") >= 0), names)
        fallbacks = _match_user_terms(lookups, self.user_terms.filter(pl.col("rank") < 0), names)
        # A body without members of its own, such as Westminster Hall, matches the terms of any body.
        body = pl.when(pl.col("body").is_in(self.published_terms["body"].unique().implode())).then("body")
        published = _match_terms(lookups.with_columns(body), self.published_terms, "person", names)
        lookups = lookups.select(
            *key_columns,
            *(overrides[name].alias(f"_override_{name}") for name in names),
            *(published[name].fill_null(fallbacks[name]).alias(f"_default_{name}") for name in names),
            _person="person",
            _name="name",
        )
        is_minister = (pl.col("_default_role") == "minister") & pl.col("role").is_in(GENERIC_ROLES)
        resolved = rows.join(lookups, on=key_columns, how="left", nulls_equal=True).with_columns(
            *(
                pl.coalesce(f"_override_{name}", name, f"_default_{name}").alias(name)
                for name in ("party", *self.attribute_columns)
            ),
            speaker_id="_person",
            speaker="_name",
            role=pl.coalesce(
                "_override_role", pl.when(is_minister).then("_default_role"), "role", "_default_role"
            ),
        )
        return resolved.select(rows.columns)


def _deserialize_roster(tables: list[bytes], fingerprint: str) -> Roster:
    aliases, published_terms, user_terms, governments = map(pl.read_ipc, tables)
    return Roster(aliases, published_terms, user_terms, governments, fingerprint)


def _resolve_term_keys(terms: pl.DataFrame, aliases: pl.DataFrame) -> pl.DataFrame:
    """Key `terms` by person. A term keyed by a membership id takes its null dates from that membership."""
    terms = terms.join(aliases, left_on="key", right_on="alias", how="left", suffix="_alias").with_columns(
        key=pl.coalesce("person", "key"),
        start=pl.coalesce("start", "start_alias"),
        end=pl.coalesce("end", "end_alias"),
        rank=pl.col("rank").fill_null(0),
    )
    return (
        cast_to_schema(terms.with_columns(normalize_speaker_key("key")), TERM_COLUMNS).unique().sort(pl.all())
    )


def _match_user_terms(lookups: pl.DataFrame, terms: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """Match `terms` by speaker id, and fill the remaining nulls by speaker name."""
    keyed_lookups = lookups.with_columns(key=pl.coalesce("person", NAME_KEY_PREFIX + pl.col("name")))
    by_id = _match_terms(keyed_lookups, terms, "key", columns)
    by_name = _match_terms(lookups, terms, "name", columns)
    return by_id.select(column.fill_null(by_name[column.name]) for column in by_id)


def _match_terms(
    lookups: pl.DataFrame, terms: pl.DataFrame, key_column: str, columns: list[str]
) -> pl.DataFrame:
    """Return the values of `columns` for each row of `lookups`, in order, joining `terms` on `key_column`.

    Among overlapping terms, the highest `rank` and then the latest `start` applies. A tie between values gives null.
    """
    filled_columns = [column for column in columns if column in terms and terms[column].count()]
    result = lookups.select(
        "index",
        *(pl.lit(None, pl.String).alias(column) for column in columns if column not in filled_columns),
    )
    if not filled_columns:
        return result
    date = pl.col("date")
    conditions = [
        pl.col("body") == pl.col("body_term"),
        pl.col("session") == pl.col("session_term"),
        date >= pl.col("start"),
        date <= pl.col("end"),
    ]
    active_terms = (
        lookups.select("index", "body", "date", "session", key=normalize_speaker_key(key_column))
        .join(terms, on="key", suffix="_term")
        .filter(condition.fill_null(True) for condition in conditions)
        # An undated speech can belong to any term, so all its terms tie on `start`.
        .with_columns(start=pl.when(date.is_not_null()).then("start").fill_null(pl.date(1, 1, 1)))
    )
    for column in filled_columns:
        latest = (
            active_terms.drop_nulls(column)
            .filter(pl.col("rank") == pl.col("rank").max().over("index"))
            .filter(pl.col("start") == pl.col("start").max().over("index"))
        )
        unambiguous = latest.select("index", column).unique().unique("index", keep="none")
        result = result.join(unambiguous, on="index", how="left", maintain_order="left")
    return result
