"""Test default parties, aliases and government status, on speech groups without speeches."""

from collections import Counter
from datetime import date, timedelta

import polars as pl
import pytest

from dissensus import InputError, SettingsError, TooLittleDataError, measure_speeches
from dissensus.io.calendar import UK_SESSIONS, get_calendar_events
from dissensus.io.governments import load_uk_governments
from dissensus.io.source import Inventory
from dissensus.pipeline.analysis import check_default_parties
from dissensus.pipeline.parties import is_party_label
from dissensus.pipeline.selection import select_speeches
from dissensus.pipeline.speech_groups import GROUP_COLUMNS, GroupCounts
from dissensus.pipeline.speech_input import load_speech_input
from dissensus.settings import load_settings


def select_groups(labels, days=("2001-06-01",), input_body=None, has_westminster_ids=False, **settings):
    """Select from one group per day and label. Earlier `labels` have more speeches."""
    defaults = dict.fromkeys(GROUP_COLUMNS) | {"partition_key": "a", "body": input_body}
    defaults |= dict.fromkeys(["has_speaker", "has_min_length", "has_words"], True)
    rows = [
        defaults | {"date": date.fromisoformat(day), "party": label, "n_speeches": 100 - index}
        for day in days
        for index, label in enumerate(labels)
    ]
    groups = pl.DataFrame(rows).with_columns(pl.col(pl.Null).cast(pl.String))
    inputs = load_speech_input(load_settings(speeches=settings), Inventory(()))
    return select_speeches(inputs, GroupCounts(groups, Counter(), [], has_westminster_ids))


def get_statuses(selection):
    """Return each party's `in_government` values in `selection`, in date order."""
    return dict(selection.groups.sort("date").group_by("party").agg("in_government").rows())


def write_governments(directory, text):
    path = directory / "governments.csv"
    path.write_text(text)
    return str(path)


@pytest.mark.parametrize(
    "label",
    [
        *("Independent", "crossbench", "Cross-bench", "CB", "non-affiliated", "bishop", "NA", "-", "I"),
        *("Non-inscrit", "Indépendant", "Grupo Mixto", "Misto", "fraktionslos", "Uafhængig", "Nezařazení"),
        *("niezrzeszony", "Független", "BAĞIMSIZ", "Bağımsız", "Ανεξάρτητος", "Позафракційні", "無所属"),
    ],
)
def test_non_party_labels_are_recognized(label):
    assert not is_party_label(label)


@pytest.mark.parametrize(
    "label", ["Independence Party", "UKIP", "Independent Greeks", "D", "R", "CiU", "İYİ", "100", "N-VA"]
)
def test_party_labels_are_recognized(label):
    assert is_party_label(label)


def test_default_parties_skip_non_party_labels():
    selection = select_groups(["Red", "Crossbench", "Independent", "Blue"])
    assert selection.parties == ["Blue", "Red"]
    assert "'Crossbench' is never a default party" in selection.notices[0]
    assert select_groups(["Red", "Crossbench"], parties=["red", "crossbench"]).parties == [
        "Crossbench",
        "Red",
    ]
    with pytest.raises(TooLittleDataError, match=r"'Crossbench' is never .* speeches\.parties"):
        select_groups(["Red", "Crossbench"])


def test_store_with_non_party_default_names_the_setting_to_continue():
    previous = {"speeches": {"parties": ["crossbench", "labour"]}}
    with pytest.raises(SettingsError, match=r'speeches\.parties = \["crossbench", "labour"\]'):
        check_default_parties(["conservative", "labour"], previous, load_settings())


def test_unmatched_alias_is_rejected_with_nearest_labels():
    with pytest.raises(SettingsError, match=r"party_aliases: .*'PSCPSOE' \(nearest: 'PSC-PSOE'"):
        select_groups(["PP", "PSOE", "PSC-PSOE"], party_aliases={"PSCPSOE": "PSOE"})


def test_party_names_match_in_turkish_case():
    assert select_groups(["İYİ Parti", "Işık"], parties=["iyi parti", "IŞIK"]).parties == [
        "İYİ Parti",
        "Işık",
    ]


def test_governments_table_matches_through_aliases(tmp_path):
    path = write_governments(
        tmp_path, "Party,From,To\nBLUE,2001,2002-06-30\nRed North,2002-07-01,2003\nGreen,2004,2004\n"
    )
    days = ["2000-12-31", "2002-06-30", "2002-07-01", "2004-01-01"]
    selection = select_groups(
        ["Blue", "Red", "Green", "Red North"], days, governments=path, party_aliases={"red north": "Red"}
    )
    red = [None, False, True, False]
    assert get_statuses(selection) == {"Blue": [None, True, False, False], "Red": red, "Red North": red}
    assert "unknown for 296 speeches between 2000-12-31 and 2000-12-31" in selection.notices[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("party,from,to\nBleu,2001,\n", r"governments: .*'Bleu' \(nearest: 'Blue'\)"),
        ("party,year\nBlue,2001\n", "needs rows of party, from and to"),
        ("party,from,to\n,2001,2002\n", "without a party"),
        ("party,from,to\nBlue,2003,2002\n", "before it starts"),
    ],
)
def test_invalid_governments_table_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        select_groups(["Blue", "Red"], governments=write_governments(tmp_path, text))


@pytest.mark.parametrize(
    "source", [{"input_body": "uk-lords"}, {"body": "uk-commons"}, {"has_westminster_ids": True}]
)
@pytest.mark.parametrize(
    "labels", [["Con", "Lab", "LibDem"], ["conservative", "Labour (Co-op)", "Liberal Democrats"]]
)
def test_uk_governments_apply_by_default(source, labels):
    days = ["1928-01-01", "2010-05-10", "2010-05-11", "2015-05-08", "2024-07-05", "2099-01-01"]
    statuses = get_statuses(select_groups(labels, days, parties=labels, **source))
    assert [statuses[label] for label in labels] == [
        [None, False, True, True, False, None],
        [None, True, False, False, True, None],
        [None, False, True, False, False, None],
    ]


def test_status_is_unknown_outside_uk_and_for_unrecognized_labels():
    assert get_statuses(select_groups(["Labour", "Conservative"])) == {
        "Labour": [None],
        "Conservative": [None],
    }
    assert get_statuses(select_groups(["1", "2"], input_body="uk-lords")) == {"1": [None], "2": [None]}


def test_uk_governments_agree_with_calendar_events():
    terms = load_uk_governments([])
    for day, _, label in get_calendar_events("uk-lords").filter(kind="government").rows():
        before, after = (
            set(terms.filter(pl.lit(value).is_between("start", "end"))["party"])
            for value in (day - timedelta(1), day)
        )
        assert before != after
        assert {name for name in ("labour", "conservative") if name in label.lower()} <= after
    assert terms["end"].max() == UK_SESSIONS.last_date


def test_measure_speeches_records_governments(parliament, tmp_path):
    def get_digest(text):
        frame = parliament.filter(session="2001")
        run = measure_speeches(frame, folds=2, governments=write_governments(tmp_path, text))
        return run.manifest["speeches"]["tables_given"]["governments"]

    assert get_digest("party,from,to\nleft,2001,\n") != get_digest("party,from,to\nright,2001,\n")
