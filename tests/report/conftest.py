from datetime import date

import polars as pl
import pytest

import dissensus
from tests.report.runs import EVENT, HTML_INJECTION, build_run, load_tables, modify_run


@pytest.fixture(scope="session")
def demo_run(demo_store):
    return dissensus.open_run(demo_store)


@pytest.fixture(scope="session")
def three_party_run(parliament, tmp_path_factory):
    """A Lords run with special characters in names, governments, an event, an outside series, and a third party
    that is absent in 2005."""
    directory = tmp_path_factory.mktemp("series")
    outside, governments = directory / "series.csv", directory / "governments.csv"
    governments.write_text(f"party,from,to\nright,2000-01-01,2002-12-31\n{HTML_INJECTION},2003-01-01,\n")
    pl.DataFrame({"date": [date(2001 + n, 6, 1) for n in range(5)], "value": [1, 3, 2, 6, 8]}).write_csv(
        outside
    )
    speaker = pl.col("speaker_id").rank("dense").over("party")
    names = {1: HTML_INJECTION, 2: "Miembro Ñandú", 3: "=1+1", 4: "Member\x0bB", 5: "__proto__"}
    names |= {6: "Baroness O’Neill-Müller of St. Ives"}
    speeches = parliament.with_columns(
        body=pl.lit("uk-lords"),
        party=pl.when(pl.col("party") == "left")
        .then(pl.lit(HTML_INJECTION))
        .when(speaker > 8)
        .then(pl.lit("=third"))
        .otherwise("party"),
        speaker=pl.when(party="left")
        .then(speaker.replace_strict(names, default=pl.col("speaker")))
        .otherwise("speaker"),
    ).filter((pl.col("party") != "=third") | (pl.col("session") != "2005"))
    return dissensus.measure_speeches(
        speeches,
        parties=[HTML_INJECTION, "right", "=third"],
        period="year",
        folds=3,
        outside={"path": str(outside)},
        governments=str(governments),
        events={EVENT: date(2003, 1, 1)},
    )


@pytest.fixture(scope="session")
def joint_run(three_party_run, demo_run):
    """The speeches of `three_party_run` joined to the demo's votes, with a third dimension and awkward labels.

    The first speakers are joined to voters. The last voter is joined to a speaker whose party was not measured.
    """
    votes = modify_run(demo_run, _add_third_dimension, ["votes"])
    names = {"Member 01": "Côte d'Ivoire", "Member 02": f"{HTML_INJECTION}y", "Member 03": "constructor"}
    tables = {
        name: table.with_columns(pl.col("^(voter|other)_name$").replace(names))
        for name, table in load_tables(votes).items()
    }
    tables |= load_tables(three_party_run)
    scores = tables["speaker_scores"].filter(party_b="right", party_a=HTML_INJECTION)
    speaker_ids = [*scores.filter(party="right")["speaker_id"].unique().sort(), "unmeasured"]
    voters = tables["blocs"].sort("voter")["voter"].tail(len(speaker_ids))
    links = pl.DataFrame({"speaker_id": speaker_ids, "voter": voters}).with_row_index()
    periods = scores.select("period", "period_order").unique()
    tables["members"] = links.join(periods, how="cross").with_columns(
        name=pl.format("Joined {}", "index"),
        party=pl.when(speaker_id="unmeasured").then(pl.lit("crossbench")).otherwise(pl.lit("right")),
        position=pl.col("index") / 4,
        speech_position=(pl.col("index") % 3 + pl.col("period_order")) / 4,
        **dict.fromkeys(["n_speeches", "n_tokens", "n_votes"], 300),
        thin=False,
    )
    scopes = pl.DataFrame({"scope": ["chamber", "within parties", "right"], "correlation": [0.7, 0.2, 0.1]})
    correlation = pl.col("correlation")
    tables["speech_vote_agreement"] = scopes.join(periods, how="cross").with_columns(
        low=correlation - 0.25, high=correlation + 0.25, placebo=0.01, n_members=len(speaker_ids)
    )
    return build_run(three_party_run.manifests | votes.manifests, tables)


def _add_third_dimension(name, table):
    if "dimension" not in table.columns:
        return table
    third = table.filter(dimension=2).with_columns(dimension=pl.lit(3, pl.Int32))
    if name == "dimension_labels":
        third = third.with_columns(words=pl.lit(EVENT))
    if name == "ideal_points":
        third = third.with_columns(pl.col("mean").reverse())
    return pl.concat([table.filter(pl.col("dimension") < 3), third])
