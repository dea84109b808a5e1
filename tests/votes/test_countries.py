import polars as pl
import pytest

from dissensus.io import read_vote_frame
from dissensus.settings.votes import VoteSettings
from dissensus.votes.countries import add_country_codes
from dissensus.votes.data import build_chamber

UN = "un-general-assembly"


def match_countries(voters, body=UN, names=None):
    columns = {"voter": voters, "voter_name": names or [None] * len(voters), "body": [body] * len(voters)}
    return add_country_codes(pl.DataFrame(columns, dict.fromkeys(columns, pl.String)))


@pytest.mark.parametrize(
    ("labels", "iso3", "ccode"),
    [
        (["Czechoslovakia", "CSK", "315", "Czechoslovaki"], "CSK", 315),
        (["Czech Republic", "CZECHIA", "316.0"], "CZE", 316),
        (["Yugoslavia", "Socialist Federal Republic of Yugoslavia", "YUG", "345"], "YUG", 345),
        (["Serbia", "SRB"], "SRB", 345),
        (["Germany", "DEU", "255"], "DEU", 255),
        (["GERMANY, FEDERAL REPUBLIC OF", "West Germany", "260"], "DEU", 260),
        (["German Democratic Republic", "DDR", "265"], "DDR", 265),
        (["Yemen", "YEM", "679"], "YEM", 679),
        (["Yemen Arab Republic", "678"], "YEM", 678),
        (["Yemen People's Republic", "DEMOCRATIC YEMEN", "YMD", "680"], "YMD", 680),
        (["Zanzibar", "511"], None, 511),
        (["Taiwan, Province of China", "Republic of China", "713"], "TWN", 713),
        (["China", "People’s Republic of China"], "CHN", 710),
        (["Congo", "CONGO (BRAZZAVILLE)", "COG"], "COG", 484),
        (["Congo - Kinshasa", "Zaire", "Congo, The Democratic Republic of the"], "COD", 490),
        (["Democratic People's Republic of Korea", "Korea, North"], "PRK", 731),
        (["Republic of Korea", "South Korea"], "KOR", 732),
        (["USSR", "SUN"], "SUN", 365),
        (["Cote D'Ivoire", "Côte d’Ivoire", "Ivory Coast"], "CIV", 437),
        (["St. Kitts & Nevis", "Saint Kitts and Nevis"], "KNA", 60),
        (["Netherlands (Kingdom of the)"], "NLD", 210),
        (["French Republic", "FRANCE"], "FRA", 220),
        (["United Mexican States"], "MEX", 70),
        (["the Swiss Confederation"], "CHE", 225),
        (["Grand Duchy of Luxembourg"], "LUX", 212),
        (["Oriental Republic of Uruguay"], "URY", 165),
        (["Co-operative Republic of Guyana"], "GUY", 110),
        (["Republic of the Union of Myanmar"], "MMR", 775),
        (["United Kingdom of Great Britain and Northern Ireland"], "GBR", 200),
        (["Korea", "Democratic Congo", "Atlantis", "Republic", ""], None, None),
    ],
)
def test_country_codes_distinguish_similar_names(labels, iso3, ccode):
    assert match_countries(labels).select("iso3", "ccode").rows() == [(iso3, ccode)] * len(labels)


def test_country_names_fill_only_missing_names():
    actual = match_countries(
        ["2", "FRA", "Viet Nam", "SUN", "Atlantis"], names=["2", None, None, "USSR", None]
    )
    assert actual["voter_name"].to_list() == ["United States", "France", "Viet Nam", "USSR", None]


@pytest.mark.parametrize(
    ("voters", "body"),
    [
        (["Jordan", "Georgia", "Chad", "Member A", "Member B"], None),
        (["Jordan", "Georgia", "Chad", "Israel"], None),
        (["Jordan", "Spain", "Member A", "Member B"], None),
        (["France", "Holland", "Spain", *(f"Member {index}" for index in range(20))], None),
        (["2", "20", "200", "220"], "us-senate"),
        (
            ["AUS", "UKG", "FRN", "GMY", "CAN"],
            UN,
        ),  # Abbreviations of another scheme, in which AUS is Austria.
        (["4", "8", "12", "20", "24"], UN),  # The UN's own numbers, in which 20 is Andorra.
        ([], None),
    ],
)
def test_country_codes_are_null_for_other_voters(voters, body):
    assert match_countries(voters, body).select("voter_name", "iso3", "ccode").rows() == [(None,) * 3] * len(
        voters
    )


def test_country_codes_apply_outside_un():
    assert match_countries(["a", "b", "c"], "eu-council", ["Malta", "Spain", "Italy"])["ccode"].to_list() == [
        338,
        230,
        325,
    ]


@pytest.mark.parametrize(
    ("voters", "body", "expected_codes", "expected_names"),
    [
        (
            ["Atlantis", "Canada", "Italian Republic", "Jordan", "Mu"],
            None,
            [20, 325, 663],
            "'Atlantis', 'Mu'.",
        ),
        (["Atlantis", "Lemuria", "Mu"], UN, [], "'Atlantis', 'Lemuria', 'Mu'."),
        (["Canada", "Japan", "Jordan"], None, [20, 740, 663], None),
        (["Chad", "Jordan", "Member A"], None, [], None),
    ],
)
def test_chamber_notice_lists_unmatched_countries(voters, body, expected_codes, expected_names):
    rows = [
        (roll_call, voter, "yes" if index == roll_call % 3 else "no", "2020-01-31", body)
        for roll_call in range(9)
        for index, voter in enumerate(voters)
    ]
    frame = pl.DataFrame(rows, ["roll_call", "voter", "vote", "date", "body"], orient="row")
    chamber = build_chamber(read_vote_frame(frame, VoteSettings()).data, VoteSettings(), seed=1)
    assert chamber.voters["ccode"].drop_nulls().to_list() == expected_codes
    assert [expected_names in notice for notice in chamber.notices] == [True] * bool(expected_names)


def test_country_codes_match_published_codes(real_data):
    path = real_data / "reference/bailey-strezhnev-voeten/IdealpointestimatesAll_Apr2020.csv"
    published = pl.read_csv(path, encoding="cp1252", infer_schema=False).unique("Countryname")
    actual = match_countries(published["Countryname"].to_list())
    assert actual["ccode"].to_list() == published["ccode"].cast(int).to_list()
    # That file gives both Yemens the code YAR, which ISO never assigned.
    assert set(actual.filter(actual["iso3"] != published["iso3c"])["ccode"]) == {678, 680}
    for release in ("unga", "unga-2015"):
        countries = pl.read_parquet(real_data / "votes" / release / "un_votes.parquet", columns=["country"])
        codes = match_countries(countries["country"].unique().to_list(), body=None)["ccode"]
        assert sorted(codes) == sorted([*actual["ccode"], 511])
