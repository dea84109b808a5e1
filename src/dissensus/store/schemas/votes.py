"""Schemas of the vote analysis tables."""

from dataclasses import replace

import polars as pl

from dissensus.store.schemas.base import (
    CORRELATION_RANGE,
    NON_NEGATIVE,
    PERIOD,
    PERIOD_METADATA,
    PERIOD_ORDER,
    UNIT_INTERVAL,
    Column,
    TableSchema,
)

_DIMENSION = Column(
    "dimension", pl.Int32, "The dimension number, from 1, by descending salience over all roll calls."
)
_DRAW = Column("draw", pl.Int32, "The posterior draw, from 1.")
_ROLL_CALL = Column("roll_call", pl.String, "The roll call's identifier.")
_VOTER = (
    Column("voter", pl.String, "The voter's identifier. After a split, it ends in `from` and the date."),
    Column("voter_name", pl.String, "The voter's name, or else its identifier."),
    Column("iso3", pl.String, "A state's ISO 3166 alpha-3 code at the time.", nullable=True),
    Column("ccode", pl.Int32, "A state's Correlates of War code at the time.", nullable=True),
)
_VOTER_PERIOD = (PERIOD, PERIOD_ORDER, *_VOTER)
_PERIOD_PARTY = Column(
    "party", pl.String, "The party under which it cast most votes in the period.", nullable=True
)
_OTHER = tuple(
    replace(column, name=name, description=f"As `{column.name}`, for the second voter.")
    for name, column in zip(("other", "other_name", "other_iso3", "other_ccode"), _VOTER, strict=True)
)


def _declare_estimate(
    name: str, description: str, bounds: tuple[float, float] | None = None
) -> tuple[Column, ...]:
    return (
        Column(name, pl.Float64, description, bounds=bounds),
        Column("low", pl.Float64, f"The 5th percentile of `{name}`.", bounds=bounds),
        Column("high", pl.Float64, f"The 95th percentile of `{name}`.", bounds=bounds),
    )


VOTE_TABLES: tuple[TableSchema, ...] = (
    TableSchema(
        "salience",
        "The salience of each dimension in each period.",
        (
            PERIOD,
            PERIOD_ORDER,
            _DIMENSION,
            *_declare_estimate(
                "mean", "The posterior mean of salience. A period's values sum to one.", UNIT_INTERVAL
            ),
        ),
        key=("period", "dimension"),
    ),
    TableSchema(
        "dimensionality",
        "Measures of the dimensionality of voting in each period.",
        (
            PERIOD,
            PERIOD_ORDER,
            Column("n_roll_calls", pl.Int32, "The number of roll calls in the period.", bounds=NON_NEGATIVE),
            *_declare_estimate(
                "entropy", "The entropy of salience, in nats. An absent dimension adds nothing.", NON_NEGATIVE
            ),
            Column(
                "active_dimensions",
                pl.Int32,
                "The number of dimensions with a salience above 0.05.",
                bounds=NON_NEGATIVE,
            ),
            Column(
                "effective_dimensions",
                pl.Float64,
                "The exponential of the entropy of the variance shares of the fitted utilities' principal axes.",
                bounds=NON_NEGATIVE,
            ),
            *PERIOD_METADATA,
        ),
        key=("period",),
    ),
    TableSchema(
        "ideal_points",
        "Each voter's ideal point on each dimension: the mean of its path over its votes.",
        (
            *_VOTER,
            _DIMENSION,
            *_declare_estimate("mean", "The posterior mean, in standard deviations from the mean voter."),
        ),
        key=("voter", "dimension"),
    ),
    TableSchema(
        "ideal_point_paths",
        "Each voter's ideal point on each dimension, in each period in which it voted.",
        (
            *_VOTER_PERIOD,
            _DIMENSION,
            *_declare_estimate("mean", "The posterior mean, on the scale of `ideal_points`."),
        ),
        key=("period", "voter", "dimension"),
    ),
    TableSchema(
        "ideal_point_density",
        "The density of voters' first ideal points on each dimension, under the fitted mixture.",
        (
            _DIMENSION,
            Column("ideal_point", pl.Float64, "A point on an even grid, on the scale of `ideal_points`."),
            *_declare_estimate("density", "The density at `ideal_point`.", NON_NEGATIVE),
        ),
        key=("dimension", "ideal_point"),
    ),
    TableSchema(
        "positions",
        "Each voter's position on the principal axis of each period in which it voted.",
        (
            *_VOTER_PERIOD,
            *_declare_estimate(
                "position", "On the linked scale: in standard deviations from the mean of all voter-periods."
            ),
            Column("sd", pl.Float64, "The standard deviation of `position`.", bounds=NON_NEGATIVE),
            Column(
                "n_votes",
                pl.Int32,
                "The number of votes that the voter cast in the period.",
                bounds=NON_NEGATIVE,
            ),
            _PERIOD_PARTY,
            Column(
                "thin",
                pl.Boolean,
                "True under a quarter of the median `n_votes` of the period, or of all periods.",
            ),
            Column(
                "rank_low",
                pl.Int32,
                "The 5th percentile of the voter's rank in the period. 1 is the lowest position.",
            ),
            Column("rank_high", pl.Int32, "The 95th percentile of that rank."),
        ),
        key=("period", "voter"),
    ),
    TableSchema(
        "position_draws",
        "200 joint posterior draws of all positions, to carry their uncertainty into other statistics.",
        (_DRAW, PERIOD, PERIOD_ORDER, _VOTER[0], Column("position", pl.Float64, "On the linked scale.")),
        key=("draw", "period", "voter"),
    ),
    TableSchema(
        "shifts",
        "The changes of position between a voter's consecutive periods that hold at a 5% false discovery rate.",
        (
            *_VOTER_PERIOD,
            Column("previous_period", pl.String, "The last earlier period in which the voter voted."),
            *_declare_estimate("change", "`position` in `period` minus that in `previous_period`."),
        ),
        key=("period", "voter"),
    ),
    TableSchema(
        "party_polarization",
        "How far apart two parties' positions are, for parties with at least two members who are not `thin`.",
        (
            PERIOD,
            PERIOD_ORDER,
            Column("party_a", pl.String, "The first party, in alphabetical order."),
            Column("party_b", pl.String, "The second party."),
            Column(
                "measure",
                pl.String,
                "`gap`: the distance between their mean positions. `standardized_gap`: that over the pooled standard "
                "deviation within them. `overlap`: the share of their members who lie between the lowest member of "
                "the higher party and the highest member of the lower.",
            ),
            *_declare_estimate("value", "The posterior mean."),
            Column(
                "n_members_a", pl.Int32, "The number of members of `party_a` that count.", bounds=NON_NEGATIVE
            ),
            Column("n_members_b", pl.Int32, "The same for `party_b`.", bounds=NON_NEGATIVE),
        ),
        key=("period", "party_a", "party_b", "measure"),
    ),
    TableSchema(
        "party_cohesion",
        "How united each party votes: means over the roll calls on which at least two of its members voted.",
        (
            PERIOD,
            PERIOD_ORDER,
            Column("party", pl.String, "The party under which the votes were cast."),
            Column(
                "rice_index",
                pl.Float64,
                "The difference between yes and no, over their sum, where that sum is at least two.",
                nullable=True,
                bounds=UNIT_INTERVAL,
            ),
            Column(
                "agreement_index",
                pl.Float64,
                "Hix, Noury and Roland's index: 1 if all cast the same vote, 0 if yes, no and abstain are equal.",
                bounds=UNIT_INTERVAL,
            ),
            Column("n_roll_calls", pl.Int32, "The number of roll calls that count.", bounds=NON_NEGATIVE),
        ),
        key=("period", "party"),
    ),
    TableSchema(
        "distances",
        "The distance between two voters in a period, over all dimensions. Every ordered pair in periods of up "
        "to 250 voters; else each voter's nearest 50, and those of `votes.distances_to`.",
        (
            *_VOTER_PERIOD,
            *_OTHER,
            *_declare_estimate(
                "distance", "The root mean square difference in utility, in logits.", NON_NEGATIVE
            ),
        ),
        key=("period", "voter", "other"),
    ),
    TableSchema(
        "period_blocs",
        "Each voter's most probable bloc in each period. A period with no evidence of blocs has no row.",
        (
            *_VOTER_PERIOD,
            _PERIOD_PARTY,
            Column(
                "bloc", pl.Int32, "From 1, by the votes cast in it. A bloc keeps its number while it lasts."
            ),
            Column(
                "probability",
                pl.Float64,
                "The probability that the voter belongs to `bloc`.",
                bounds=UNIT_INTERVAL,
            ),
        ),
        key=("period", "voter"),
    ),
    TableSchema(
        "blocs",
        "The bloc in which each voter cast most votes.",
        (
            *_VOTER,
            Column("party", pl.String, "The party under which it cast most votes.", nullable=True),
            Column(
                "bloc",
                pl.Int32,
                "As in `period_blocs`. Null if none of the voter's periods has blocs.",
                nullable=True,
            ),
            Column(
                "probability",
                pl.Float64,
                "The probability of belonging to `bloc`, averaged over the voter's votes in periods with blocs.",
                nullable=True,
                bounds=UNIT_INTERVAL,
            ),
        ),
        key=("voter",),
    ),
    TableSchema(
        "similarity",
        "Each voter's 50 nearest neighbours, over shared periods. Voters who share almost no vote are left out.",
        (
            *_VOTER,
            *_OTHER,
            Column(
                "similarity",
                pl.Float64,
                "The cosine between their fitted utilities in shared periods, measured from each period's mean voter.",
                bounds=CORRELATION_RANGE,
            ),
            Column(
                "same_bloc_probability",
                pl.Float64,
                "The probability that both belong to one bloc, averaged over shared periods that have blocs.",
                nullable=True,
                bounds=UNIT_INTERVAL,
            ),
            Column(
                "n_shared_votes",
                pl.Int32,
                "The number of roll calls on which both voted.",
                bounds=NON_NEGATIVE,
            ),
        ),
        key=("voter", "other"),
    ),
    TableSchema(
        "roll_calls",
        "The tally and the item parameters of each roll call.",
        (
            _ROLL_CALL,
            PERIOD,
            PERIOD_ORDER,
            Column("date", pl.Date, "The date of the roll call.", nullable=True),
            Column("description", pl.String, "The roll call's description.", nullable=True),
            *(
                Column(f"n_{vote}", pl.Int32, f"The number of {vote} votes.", bounds=NON_NEGATIVE)
                for vote in ("yes", "no", "abstain")
            ),
            Column("lower_cutpoint", pl.Float64, "The utility at which the probability of no is 0.5."),
            Column("upper_cutpoint", pl.Float64, "The same for yes. Without abstentions, the two are equal."),
            _DIMENSION,
            Column(
                "loading",
                pl.Float64,
                "The dimension's loading towards yes, relative to others in the period.",
            ),
            Column("discrimination", pl.Float64, "Logits towards yes per unit of ideal point."),
        ),
        key=("roll_call", "dimension"),
    ),
    TableSchema(
        "vote_fit",
        "How well the posterior means in `ideal_point_paths` and `roll_calls` fit the votes, in sample.",
        (
            Column(
                "level", pl.String, "`period`: all votes of the period. `voter`: one voter's votes in it."
            ),
            PERIOD,
            PERIOD_ORDER,
            *(replace(column, nullable=True) for column in _VOTER),
            _PERIOD_PARTY,
            Column("n_votes", pl.Int32, "The number of votes cast.", bounds=NON_NEGATIVE),
            Column(
                "n_absences",
                pl.Int32,
                "The number of roll calls missed between the voter's first and last vote in a run of consecutive "
                "periods.",
                bounds=NON_NEGATIVE,
            ),
            Column(
                "classification",
                pl.Float64,
                "The share of votes that are the most probable of no, abstain and yes.",
                bounds=UNIT_INTERVAL,
            ),
            Column(
                "apre",
                pl.Float64,
                "The aggregate proportional reduction in error, against predicting each roll call's most frequent "
                "vote. Null if that makes no error.",
                nullable=True,
            ),
            Column("gmp", pl.Float64, "The geometric mean probability of the votes.", bounds=UNIT_INTERVAL),
        ),
        key=("level", "period", "voter"),
    ),
    TableSchema(
        "surprising_votes",
        "Each period's 100 least probable votes among those that the model misclassifies, the least probable first.",
        (
            PERIOD,
            PERIOD_ORDER,
            _ROLL_CALL,
            Column("date", pl.Date, "The date of the roll call.", nullable=True),
            Column("description", pl.String, "The roll call's description.", nullable=True),
            *_VOTER,
            Column("party", pl.String, "The party under which the vote was cast.", nullable=True),
            Column("vote", pl.String, "The vote cast."),
            Column("expected_vote", pl.String, "The most probable vote."),
            Column("probability", pl.Float64, "The probability of `vote`.", bounds=UNIT_INTERVAL),
        ),
        key=("roll_call", "voter"),
    ),
    TableSchema(
        "holdout_predictions",
        "Held-out votes, with their predicted probabilities.",
        (
            _ROLL_CALL,
            *_VOTER,
            Column("vote", pl.String, "The vote cast."),
            Column("p_no", pl.Float64, "The probability of no.", bounds=UNIT_INTERVAL),
            Column("p_abstain", pl.Float64, "The probability of abstaining.", bounds=UNIT_INTERVAL),
            Column("p_yes", pl.Float64, "The probability of yes.", bounds=UNIT_INTERVAL),
        ),
        key=("roll_call", "voter"),
    ),
    TableSchema(
        "holdout_f1",
        "The posterior of F1 on held-out votes, with each prediction sampled from one draw.",
        (
            _DRAW,
            Column("label", pl.String, "`no`, `abstain` or `yes`, where held out, or their mean, `macro`."),
            Column("f1", pl.Float64, "The harmonic mean of precision and recall.", bounds=UNIT_INTERVAL),
        ),
        key=("draw", "label"),
    ),
    TableSchema(
        "dimension_terms",
        "The words of roll-call descriptions that are associated with each dimension.",
        (
            _DIMENSION,
            Column("term", pl.String, "The word."),
            Column(
                "coefficient",
                pl.Float64,
                "The change in its log rate per standard deviation of loading times salience.",
            ),
        ),
        key=("dimension", "term"),
    ),
    TableSchema(
        "dimension_labels",
        "A label for each dimension.",
        (
            _DIMENSION,
            Column("label", pl.String, "The other columns in one phrase."),
            Column(
                "negative_pole", pl.String, "The party, or else up to three voters, lowest in `peak_periods`."
            ),
            Column("positive_pole", pl.String, "The same, highest."),
            Column(
                "peak_periods", pl.String, "The consecutive periods in which the dimension is most salient."
            ),
            Column("words", pl.String, "Up to four words that mark its strongest roll calls.", nullable=True),
        ),
        key=("dimension",),
    ),
)
