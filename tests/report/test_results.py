"""Tests of the Results and Figure API."""

import csv
import json

import polars as pl
import pytest

from dissensus import InputError
from dissensus.report.html import get_report_title
from tests.report.runs import HTML_INJECTION, add_tables, modify_run, replace_tables


def test_to_arviz_labels_position_draws(demo_run):
    position = demo_run.to_arviz().posterior["position"]
    assert dict(position.sizes) == {"chain": 1, "draw": 200, "period": 8, "voter": 60}
    row = demo_run.frame("position_draws").row(12_345, named=True)
    assert position.sel({name: row[name] for name in ("draw", "period", "voter")}).item() == row["position"]


def test_figure_rows_equal_stored_values(demo_run):
    columns = ["period", "value", "low", "high", "placebo"]
    stored = demo_run.frame("polarization").filter(measure="new_speaker_accuracy").sort("period_order")
    assert demo_run.figure("polarization").rows.select(columns).equals(stored.select(columns))


def test_figure_filters_by_selection(demo_run, three_party_run):
    terms = three_party_run.figure("terms", parties=["RIGHT", "=third"], period=2002)
    assert terms.rows.select("pair", "period").unique().rows() == [("=third and right", "2002")]
    assert terms.caption.endswith("Shown for =third and right in 2002.")
    voters = demo_run.frame("blocs").head(3)
    positions = demo_run.figure("positions", voters=voters["voter"].to_list())
    assert set(positions.rows["voter"]) == set(voters["voter_name"])


def test_figure_distinguishes_voters_with_same_name(demo_run):
    blocs = demo_run.frame("blocs").with_columns(voter_name=pl.lit("Member A"))
    run, voter = modify_run(demo_run, replace_tables(blocs=blocs), ["votes"]), blocs["voter"][0]
    assert set(run.figure("neighbours", voters=voter).rows["voter"]) == {f"Member A ({voter})"}
    with pytest.raises(InputError, match=r"no single voter 'Member A'. Similar names: Member A \("):
        run.figure("neighbours", voters="Member A")


@pytest.mark.parametrize(
    ("name", "choice", "message"),
    [
        ("pie", {}, "no figure pie. It has polarization"),
        ("terms", {"period": "1066"}, "no period '1066'"),
        ("terms", {"parties": ["left", "up"]}, "no pair 'left and up'. It has left and right"),
        ("positions", {"voters": "Atlantis"}, "no single voter 'Atlantis'"),
        ("ideal_points", {"dimension": 40}, "no second dimension for the map '40'"),
    ],
)
def test_figure_rejects_unknown_selection(demo_run, name, choice, message):
    with pytest.raises(InputError, match=message):
        demo_run.figure(name, **choice)


def test_figure_saves_restyled_copy(demo_run, tmp_path):
    figure = demo_run.figure("entropy")
    styled = figure.restyle(width=300, title="Entropy here", font="Courier", axis={"labelFontSize": 7})
    svg = styled.save(tmp_path / "new" / "entropy.SVG").read_text()
    assert "<title>Entropy of salience</title>" in svg
    assert all(
        part in svg for part in ('width="300"', "Entropy here", 'font-family="Courier"', 'font-size="7px"')
    )
    assert "Courier" not in json.dumps(figure.spec)
    assert json.loads(styled.save(tmp_path / "entropy.json").read_text()) == styled.spec
    with pytest.raises(InputError, match=r"Unsupported figure format \.docx"):
        figure.save(tmp_path / "entropy.docx")
    assert demo_run.report(tmp_path / "page.html").read_text(encoding="utf-8") == demo_run.report()


def test_csv_export_escapes_formulas_but_not_negative_numbers(three_party_run, tmp_path):
    def read_csv_rows(name, **choice):
        with (
            three_party_run.figure(name, **choice).save(tmp_path / "rows.csv").open(encoding="utf-8") as file
        ):
            return list(csv.DictReader(file))

    assert {"'=1+1", HTML_INJECTION} <= {row["member"] for row in read_csv_rows("members")}
    terms = read_csv_rows("terms", parties=["=third", "right"])
    assert {row["party"] for row in terms} == {"'=third", "right"}
    assert all(float(row["score"]) < 0 for row in terms if row["party"] == "right")


def test_repr_html_escapes_user_text(three_party_run):
    html = three_party_run._repr_html_()
    assert "&lt;/script&gt;&lt;b&gt;x and right" in html
    assert HTML_INJECTION not in html
    assert "data:image/svg+xml" in html
    assert all(name in html for name in (*three_party_run.table_names, *three_party_run.figure_names))


def test_figure_period_applies_to_votes(demo_run):
    stored = demo_run.frame("salience").filter(period="2003").sort("mean", descending=True)
    assert demo_run.figure("period_salience", period=2003).rows["value"].to_list() == stored["mean"].to_list()
    with pytest.raises(InputError, match="not measured for this choice"):
        demo_run.figure("period_salience", period=2015)  # Only the speeches have this period.


@pytest.mark.parametrize(
    ("bodies", "paths", "expected"),
    [
        (["es-lower"], [], "the lower house of Spain"),
        (["uk-lords"], ["data/other"], "the House of Lords"),
        ([], ["corpora/bundestag/*.csv"], "“bundestag”"),
        ([], ["s3://bucket/dail/speeches.csv.gz"], "“dail”"),
        ([], [], "speeches by left and right"),
    ],
)
def test_title_names_body_and_years(demo_run, bodies, paths, expected):
    run = modify_run(demo_run, analyses=["speeches"], speeches={"bodies": bodies})
    run.manifests["speeches"]["settings"]["speeches"]["paths"] = paths
    assert get_report_title(run) == f"Polarization in {expected}, 2001–2016"


def test_every_listed_figure_has_rows_by_default(joint_run):
    members = joint_run.frame("members").filter(pl.col("period") < "2004")
    run = add_tables(joint_run, members=members)
    assert all(run.figure(name).rows.height for name in run.figure_names)
    assert run.figure("speech_position").subject == "2003"
