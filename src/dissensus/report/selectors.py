"""The selectors that filter a run's views, and the matching of a user's arguments to their options."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from dissensus.errors import InputError
from dissensus.report.data import RunData
from dissensus.report.formatting import format_enumeration
from dissensus.report.periods import Periods, get_latest_row

type Selection = dict[str, list[str]]
"""Selector name -> the selected values. Only `voter` can have several."""

_MIN_POLE_PERIOD_SHARE = 0.9


@dataclass(frozen=True)
class Selector:
    """The options of one selector."""

    options: dict[str, str]
    """Value -> label, in display order."""
    default: str


@dataclass(frozen=True)
class Selectors:
    """All selectors of a run: `pair`, `period`, `vote_period`, `dimension`, `voter` and `person`."""

    data: RunData
    people: pl.DataFrame
    menus: dict[str, Selector]
    """The selectors with a list of options, for the default pair."""
    periods_by_pair: dict[str, Selector]
    default_voters: list[str]

    @classmethod
    def from_data(cls, data: RunData, people: pl.DataFrame) -> Self:
        """Return the selectors that the tables of `data` and the index `people` support."""
        polarization, menus = data.load_table("polarization"), {}
        periods_by_pair = {
            pair: _build_period_selector(data.periods["speeches"], polarization.filter(pair=pair))
            for pair in data.pairs
        }
        if periods_by_pair:
            default_pair = next(iter(data.pairs))
            menus["pair"] = Selector({pair: pair for pair in sorted(data.pairs)}, default_pair)
            menus["period"] = periods_by_pair[default_pair]
        if (vote_periods := data.load_table("dimensionality")).height:
            menus["vote_period"] = _build_period_selector(data.periods["votes"], vote_periods)
        if names := list(data.dimension_names.values())[1:]:
            menus["dimension"] = Selector({name: name for name in names}, names[0])
        return cls(data, people, menus, periods_by_pair, _find_poles(data))

    def get_defaults(self, pair: str | None = None) -> Selection:
        """Return the defaults for `pair`. `person` is the first default voter, or the most frequent speaker."""
        menus = self.menus | ({"period": self.periods_by_pair[pair]} if pair else {})
        speakers = self.people.drop_nulls("speaker_id").sort(-pl.col("n_speeches"), "person")["person"]
        return {name: [menu.default] for name, menu in menus.items()} | {
            "voter": self.default_voters,
            "person": self.default_voters[:1] or speakers.head(1).to_list(),
        }

    def resolve_selection(
        self,
        pair: Sequence[str] | None = None,
        period: str | int | None = None,
        voters: Sequence[str] | str | None = None,
        dimension: int | None = None,
    ) -> Selection:
        """Return the selection for `pair`, `period`, `voters` and `dimension`. It omits those that are None.

        `period` selects nothing in an analysis that lacks it. Raises InputError if an argument matches no option.
        """
        selection: Selection = {}
        if pair:
            parties = [pair] if isinstance(pair, str) else list(pair)
            label = _match_option(
                "pair", list(self.data.pairs), " and ".join(parties), " and ".join(parties[::-1])
            )
            selection["pair"] = [label]
        if period is not None:
            menus = self.menus | ({"period": self.periods_by_pair[selection["pair"][0]]} if pair else {})
            options = {name: menus[name].options for name in ("period", "vote_period") if name in menus}
            label = _match_option("period", list({**values for values in options.values()}), str(period))
            selection |= {name: [label] * (label in values) for name, values in options.items()}
        if voters:
            labels = [self._find_person(name) for name in ([voters] if isinstance(voters, str) else voters)]
            selection |= {"voter": list(dict.fromkeys(labels)), "person": labels[:1]}
        if dimension is not None:
            names = {str(number): name for number, name in self.data.dimension_names.items() if number > 1}
            number = _match_option("second dimension for the map", list(names), str(dimension))
            selection["dimension"] = [names[number]]
        return selection

    def build_parameters(self, selection: Selection) -> dict[str, Any]:
        """Return the Vega-Lite parameters for `selection`. `buildParameters` in state.js is the same for the page."""
        parties = [*self.data.pairs[pair] for pair in selection.get("pair", ())]
        return {"parties": parties, "voters": selection["voter"], "voter_slots": selection["voter"]}

    def _find_person(self, name: str) -> str:
        """Return the label of the person whose name, identifier or ISO code is `name`. Raises InputError."""
        key = str(name).strip().lower()
        for column in ("person", "voter", "iso3", "speaker_id"):
            if (matches := self.people.filter(pl.col(column).str.to_lowercase() == key)).height == 1:
                return matches["person"][0]
        similar = self.people.filter(pl.col("aliases").str.to_lowercase().str.contains(key, literal=True))
        hint = (
            f"Similar names: {format_enumeration(similar['person'])}."
            if similar.height
            else "The table `blocs` lists the voters, and `speaker_scores` the speakers."
        )
        raise InputError(f"This run has no single voter {name!r}. {hint}")


def _match_option(kind: str, options: list[str], *spellings: str) -> str:
    for option in sorted(options, key=lambda option: option not in spellings):
        if option.casefold() in (spelling.strip().casefold() for spelling in spellings):
            return option
    raise InputError(f"This run has no {kind} {spellings[0]!r}. It has {'; '.join(options[-12:]) or 'none'}.")


def _build_period_selector(periods: Periods, rows: pl.DataFrame) -> Selector:
    rows = rows.unique("period", keep="first").sort("period_order")
    options = {row["period"]: periods.format_label(row["period"], row) for row in rows.iter_rows(named=True)}
    return Selector(options, get_latest_row(rows)["period"])


def _find_poles(data: RunData) -> list[str]:
    """Return the voters with the highest and the lowest median position, among those present in most periods."""
    medians = data.load_voter_table("positions").group_by("label").agg(pl.median("position"), pl.len())
    ranked = medians.filter(pl.col("len") >= _MIN_POLE_PERIOD_SHARE * pl.max("len")).sort("position", "label")
    return list(dict.fromkeys([*ranked["label"].tail(1), *ranked["label"].head(1)]))
