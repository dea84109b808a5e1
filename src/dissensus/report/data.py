"""A run's tables prepared for display, and the queries that findings and figures share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from dissensus.report.formatting import MEASURE_LABELS, format_enumeration, truncate_text
from dissensus.report.periods import Periods
from dissensus.store.runs import Run
from dissensus.store.schemas import ANALYSIS_BY_TABLE, TABLES

PAIR_LABEL = pl.format("{} and {}", "party_a", "party_b")
ACTIVE_SALIENCE = 0.05
"""The salience above which a dimension counts as active."""
_INVALID_XML_CHARACTERS = r"[\p{Cc}\x{FFFE}\x{FFFF}]"


@dataclass(frozen=True)
class Grouping:
    """The wording for `speeches.group` and `speeches.within`."""

    column: str
    within: list[str]

    @property
    def is_party(self) -> bool:
        """Whether the groups are parties."""
        return self.column == "party"

    @property
    def singular(self) -> str:
        """The noun for one group."""
        return "party" if self.is_party else "group"

    @property
    def plural(self) -> str:
        """The noun for several groups."""
        return "parties" if self.is_party else "groups"

    def describe_pair(self, pair: str) -> str:
        """Return the label `pair` with the column and the strata, such as `F and M (sex, within party)`."""
        notes = [] if self.is_party else [self.column]
        notes += [f"within {format_enumeration(self.within)}"] if self.within else []
        return f"{pair} ({', '.join(notes)})" if notes else pair


class RunData:
    """The tables and manifests of `run`. Each table is read once."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._tables: dict[str, pl.DataFrame] = {}

    def load_table(self, name: str) -> pl.DataFrame:
        """Return the table `name`, or an empty frame if the run lacks it.

        Control characters, which are invalid in SVG, become spaces. A voter's numeric party code gets the prefix
        `party`. A table of party pairs gets their label in the column `pair`.
        """
        if name not in self._tables:
            table = (
                self.run.frame(name) if name in self.run.table_names else TABLES[name].create_empty_frame()
            )
            table = table.with_columns(pl.col(pl.String).str.replace_all(_INVALID_XML_CHARACTERS, " "))
            if ANALYSIS_BY_TABLE.get(name) == "votes":
                table = table.with_columns(pl.col("^party(_[ab])?$").str.replace(r"^(\d+)$", "party $1"))
            self._tables[name] = table.with_columns(pair=PAIR_LABEL) if "party_a" in table else table
        return self._tables[name]

    def get_metadata(self, analysis: str) -> dict[str, Any]:
        """Return the manifest's section for `analysis`."""
        return self.run.manifests[analysis][analysis]

    def get_settings(self, analysis: str) -> dict[str, Any]:
        """Return the settings of `analysis`, which are empty if the run lacks it. Older runs lack newer keys."""
        return self.run.manifests[analysis]["settings"][analysis] if analysis in self.run.manifests else {}

    @property
    def vote_diagnostics(self) -> dict[str, Any]:
        """The diagnostics of the vote model. They have `drift` only if positions are on the linked scale."""
        return self.get_metadata("votes")["diagnostics"]

    @cached_property
    def grouping(self) -> Grouping:
        """What the speech measures tell apart."""
        settings = self.get_settings("speeches")
        return Grouping(settings.get("group", "party"), settings.get("within", []))

    @cached_property
    def periods(self) -> dict[str, Periods]:
        """The periods of `speeches` and of `votes`."""
        periods = {}
        for analysis, table in (("speeches", "polarization"), ("votes", "dimensionality")):
            bodies = self.get_metadata(analysis)["bodies"] if analysis in self.run.manifests else []
            noun = "Congress" if bodies and set(bodies) <= {"us-house", "us-senate"} else "period"
            periods[analysis] = Periods.from_rows(self.load_table(table), noun)
        return periods

    @cached_property
    def pairs(self) -> dict[str, list[str]]:
        """The label of each pair of the speech analysis -> its two parties, in the order of `rank_pairs`."""
        return rank_pairs(self.load_table("polarization"))

    @cached_property
    def parties(self) -> list[str]:
        """The parties of the speech analysis, those of the leading pair first."""
        mapped = self.load_table("party_map")["party"].sort()
        return list(dict.fromkeys([*(party for pair in self.pairs.values() for party in pair), *mapped]))

    @cached_property
    def active_dimensions(self) -> list[int]:
        """The dimensions that exceed ACTIVE_SALIENCE, or are among the three most salient, in some period."""
        salience = pl.col("mean")
        is_leading = (salience.rank("ordinal", descending=True).over("period") <= 3) & (salience > 0)
        is_active = (salience > ACTIVE_SALIENCE) | is_leading
        return self.load_table("salience").filter(is_active)["dimension"].unique().sort().to_list()

    @cached_property
    def dimensions(self) -> pl.DataFrame:
        """Each `dimension` with its `words`, `poles` (a party or voter at each end), `peak_periods` and `name`.

        The poles are those of the peak periods. `name` labels all periods, so it has them only if they are parties.
        """
        labels = self.load_table("dimension_labels")
        if "words" not in labels:  # Version 0.1 stored only `label`, which held the words.
            missing = dict.fromkeys(
                ("negative_pole", "positive_pole", "peak_periods"), pl.lit(None, pl.String)
            )
            labels = labels.with_columns(words=pl.col("label").replace("", None), **missing)
        numbers = self.load_table("salience").select(pl.col("dimension").unique().sort())
        ends = [pl.col("negative_pole"), pl.col("positive_pole")]
        parties = self.load_table("party_cohesion")["party"].unique().to_list()
        poles = pl.concat_str((end.str.replace(r"[;,] .*", "") for end in ends), separator=" vs. ")
        party_poles = pl.when(*(end.is_in(parties) for end in ends)).then(poles)
        details = pl.concat_str(party_poles, "words", separator="; ", ignore_nulls=True).replace("", None)
        return numbers.join(labels, on="dimension", how="left", maintain_order="left").select(
            "dimension",
            "words",
            "peak_periods",
            poles=poles,
            name=pl.concat_str(
                pl.format("Dimension {}", "dimension"), details, separator=": ", ignore_nulls=True
            ),
        )

    @cached_property
    def dimension_names(self) -> dict[int, str]:
        """Dimension number -> its `name` in `dimensions`."""
        return {
            number: truncate_text(name, 70) for number, name in self.dimensions["dimension", "name"].rows()
        }

    @cached_property
    def voters(self) -> pl.DataFrame:
        """The table `blocs`, with each voter's `n_votes`, a unique `label`, and a `short` label for maps.

        `joined_party` is the party of the voter's speeches, if it never changes. It fills a null `party`.
        """
        vote_counts = self.load_table("positions").group_by("voter").agg(pl.sum("n_votes").cast(pl.Int64))
        joined_parties = (
            self.load_table("members")
            .drop_nulls("party")
            .filter(pl.col("party").n_unique().over("voter") == 1)
            .unique("voter")
            .select("voter", joined_party="party")
        )
        name = pl.col("voter_name")
        surname = name.str.replace(r", .*", "").str.replace(
            r"^(?:Lord|Baroness|Lady|Viscount) (.+?)(?: of .*)?$", "$1"
        )
        return (
            self.load_table("blocs")
            .join(vote_counts, on="voter", how="left")
            .join(joined_parties, on="voter", how="left")
            .with_columns(
                pl.col("n_votes").fill_null(0),
                pl.coalesce("party", "joined_party"),
                label=pl.when(name.is_duplicated()).then(pl.format("{} ({})", name, "voter")).otherwise(name),
                short=pl.coalesce("iso3", surname.str.head(18)),
            )
            .sort("label")
        )

    def load_voter_table(self, name: str) -> pl.DataFrame:
        """Return the table `name` with the `label` and `short` label of each row's voter."""
        labels = self.voters.select("voter", "label", "short")
        return self.load_table(name).join(labels, on="voter", maintain_order="left")

    def add_speech_period_flags(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return `rows` with their period's `complete` and `thin`. A period is `thin` if it is so for every pair."""
        flags = self.load_table("polarization").group_by("period").agg(pl.col("complete", "thin").all())
        return rows.join(flags, on="period", maintain_order="left")

    def add_vote_period_flags(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return `rows` with their period's `complete` and `thin`. A row that is already `thin` stays so."""
        flags = self.load_table("dimensionality").select("period", "complete", period_thin="thin")
        flagged = rows.join(flags, on="period", maintain_order="left")
        return flagged.with_columns(thin=pl.any_horizontal("^(period_)?thin$")).drop("period_thin")

    def load_party_gaps(self, measure: str) -> pl.DataFrame:
        """Return the `measure` rows of `party_polarization`, with period flags.

        Pairs are sorted by the size of the smaller party summed over periods, largest first.
        """
        gaps = self.add_vote_period_flags(self.load_table("party_polarization").filter(measure=measure))
        size = pl.min_horizontal("n_members_a", "n_members_b").sum().over("pair")
        return gaps.sort(-size, "pair", "period_order")


def rank_pairs(polarization: pl.DataFrame) -> dict[str, list[str]]:
    """Map each `pair` of `polarization` to its parties, by descending speech count.

    Pairs without the primary measure come last.
    """
    has_primary_measure = pl.col("measure").is_in(list_measures(polarization)[:1]).any()
    speech_count = pl.col("n_speeches").filter(pl.col("period").is_first_distinct()).sum()
    sizes = polarization.group_by("pair", "party_a", "party_b").agg(has_primary_measure, speech_count)
    ranked = sizes.sort("measure", "n_speeches", "party_a", "party_b", descending=[True, True, False, False])
    return {pair: parties for pair, *parties in ranked.select("pair", "party_a", "party_b").rows()}


def list_measures(polarization: pl.DataFrame) -> list[str]:
    """Return the measures in `polarization` in display order. The first is the primary measure."""
    present = set(polarization["measure"])
    return [measure for measure in MEASURE_LABELS if measure in present]
