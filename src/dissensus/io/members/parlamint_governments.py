"""The governing parties of a ParlaMint corpus, from its relations and its ministers' affiliations."""

from datetime import date, timedelta

import polars as pl

from dissensus.io.members.roster import CORPUS_GOVERNMENT_COLUMNS

HEAD_ROLE = "head"

_ONE_DAY = timedelta(1)
_MAX_DATE = date.max - _ONE_DAY


def infer_governments(
    relations: pl.DataFrame, offices: pl.DataFrame, memberships: pl.DataFrame
) -> pl.DataFrame:
    """Return the governing parties as `CORPUS_GOVERNMENT_COLUMNS`.

    The active `coalition` relation lists them. The ministers' parties replace it on days when there is none, as
    under a single-party government, and on days when the head of government is in the `opposition` relation: some
    corpora date relations by legislative term, and omit a change of government within one.

    Args:
        relations: `corpus`, `name`, `party`, `start` and `end`, with one row for each party of a relation.
        offices: Ministers' terms: `corpus`, the person's `key`, `role` (`HEAD_ROLE` or another), `start` and `end`.
        memberships: Party and group affiliations: `corpus`, `key`, `party`, `start` and `end`.
    """
    cabinet = offices.join(memberships, on=["corpus", "key"]).select(
        "corpus",
        "party",
        name=pl.when(role=HEAD_ROLE).then("role").otherwise(pl.lit("minister")),
        start=pl.max_horizontal("start", "start_right"),
        end=pl.min_horizontal("end", "end_right"),
    )
    terms = (
        pl.concat([cabinet, relations.select(cabinet.columns)])
        .with_columns(
            pl.col("start").fill_null(date.min),
            pl.col("end").clip(upper_bound=_MAX_DATE).fill_null(_MAX_DATE),
        )
        .filter(pl.col("start") <= pl.col("end"))
        .unique()
    )
    # No term starts or ends inside an interval.
    starts = pl.concat([terms["corpus", "start"], terms.select("corpus", start=pl.col("end") + _ONE_DAY)])
    intervals = (
        starts.unique().sort(pl.all()).with_columns(end=pl.col("start").shift(-1).over("corpus") - _ONE_DAY)
    )
    active = intervals.join(terms, on="corpus", suffix="_term").filter(
        pl.col("start").is_between("start_term", "end_term")
    )
    name = pl.col("name")
    active = active.with_columns(is_head_party=(name == HEAD_ROLE).any().over("corpus", "start", "party"))
    head_relations = name.filter("is_head_party")
    is_consistent = (head_relations == "coalition").any() | ~(head_relations == "opposition").any()
    use_relation = ((name == "coalition").any() & is_consistent).over("corpus", "start")
    governing = active.filter(
        pl.when(use_relation).then(name == "coalition").otherwise(name.is_in([HEAD_ROLE, "minister"]))
    )
    return governing.select(CORPUS_GOVERNMENT_COLUMNS.names()).unique().sort(pl.all())
