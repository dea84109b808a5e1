"""Compare the vote model with NOMINATE on six US Senates."""

import polars as pl

from validation.metric import Metric, get_data_path
from validation.votes_recovery import fit_vote_table
from validation.votes_un import read_dataset


def check_nominate():
    """Yield each Senate's correlation with NOMINATE, and the party purity of the blocs."""
    result = fit_vote_table(read_dataset("formats/voteview"), thread_count=2, period="session")
    members = pl.concat(
        pl.read_csv(path, infer_schema=False).select(
            pl.col("congress", "icpsr").cast(float).cast(int).cast(str),
            pl.col("nominate_dim1", "nokken_poole_dim1").cast(float),
        )
        for path in get_data_path("formats/voteview").glob("*_members.csv*")
    )
    joined = result.tables["positions"].join(
        members, left_on=["period", "voter"], right_on=["congress", "icpsr"]
    )
    for senate, r in (
        joined.group_by("period").agg(pl.corr("position", "nominate_dim1")).sort("period").rows()
    ):
        yield Metric(f"Senate {senate}: |r| with NOMINATE's first dimension", abs(r), at_least=0.95)
    correlations = joined.group_by("period").agg(r=pl.corr("position", "nokken_poole_dim1").abs())["r"]
    yield Metric("median |r| with Nokken-Poole scores", correlations.median(), at_least=0.95)
    pairs = result.tables["party_polarization"].filter(measure="gap")
    gaps = pairs.filter(pl.min_horizontal("n_members_a", "n_members_b") > 10)["value"]
    yield Metric(
        "largest gap between the two parties, over the smallest", gaps.max() / gaps.min(), at_most=1.3
    )
    blocs = result.tables["blocs"]
    major_party_members = blocs.filter(
        pl.col("party").is_in(blocs["party"].value_counts(sort=True)["party"][:2].implode())
    )
    majority_count = (
        major_party_members.group_by("bloc", "party").len().group_by("bloc").agg(pl.max("len"))["len"].sum()
    )
    yield Metric(
        "Democrats and Republicans in a bloc that their party leads",
        majority_count / major_party_members.height,
        at_least=0.95,
    )
    yield Metric("blocs", result.diagnostics["n_blocs"])
    yield Metric("dimensions", result.diagnostics["n_dimensions"])
