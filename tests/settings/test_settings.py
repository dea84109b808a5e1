import tomllib
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissensus import SettingsError
from dissensus.credentials import redact_url, restore_url
from dissensus.settings import load_settings
from dissensus.settings.loading import override_locations
from dissensus.settings.template import render_template

FILE = """seed = 7
[speeches]
paths = "débats [old]/*.csv"
parties = ["NA", "007"]
since = 2001-02-03
"""


@pytest.mark.parametrize(
    "content", [FILE.encode(), FILE.encode("utf-8-sig"), FILE.replace("\n", "\r\n").encode()]
)
def test_load_settings_accepts_bom_and_crlf(tmp_path, content):
    (tmp_path / "run.toml").write_bytes(content)
    settings = load_settings(tmp_path / "run.toml")
    assert settings.seed == 7
    assert settings.speeches.paths == [str(tmp_path / "débats [old]/*.csv")]
    assert settings.speeches.parties == ["NA", "007"]
    assert settings.speeches.since == date(2001, 2, 3)


def test_load_settings_normalizes_case_and_whitespace(tmp_path):
    (tmp_path / "run.toml").write_text(
        '[Speeches]\nPeriod = " Year "\nmin-documents = 3\npaths = [" a.csv "]'
    )
    assignments = ["VOTES.Method = NUTS", "speeches.sheet=1.10", "speeches.bigrams=TRUE", "votes.codes.Y=Yes"]
    assert load_settings(tmp_path / "run.toml", assignments) == load_settings(
        speeches={
            "period": "year",
            "min_documents": 3,
            "paths": tmp_path / "a.csv",
            "sheet": "1.10",
            "bigrams": True,
        },
        votes={"method": "nuts", "codes": {"Y": "yes"}},
    )


def test_load_settings_merges_sources_by_precedence(tmp_path):
    (tmp_path / "run.toml").write_text(FILE)
    settings = load_settings(tmp_path / "run.toml", ["seed=2", "speeches.period=year", "votes.codes.1=yes"])
    settings = override_locations(settings, ["other.csv"], None, "s3://bucket/x")
    assert (settings.seed, settings.out, settings.votes.codes) == (2, "s3://bucket/x", {"1": "yes"})
    assert (settings.speeches.period, settings.speeches.paths) == ("year", ["other.csv"])
    assert settings.speeches.parties == ["NA", "007"]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("speeches.partys=x", "Did you mean speeches.parties"),
        ("dimensions=3", "Did you mean votes.dimensions"),
        ("votes.dimensions=0", "votes.dimensions: .* greater than or equal to 1"),
        ("speeches.parties=[labour,tory]", "needs quotes"),
        ("speeches.parties=labour", "two or more"),
        ("speeches.training_size=most", 'at least 10, or "all"'),
        ("seed", "KEY=VALUE"),
        ("seed=true", "seed: .* integer"),
        ("speeches.since=1997", "since requires a date"),
        ("votes.splits.Cuba=[1959]", "requires a date"),
        ("votes.splits.Cuba=1959", "requires a date"),
    ],
)
def test_load_settings_names_invalid_setting(assignment, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(None, [assignment])


@pytest.mark.parametrize(
    ("content", "message"), [(b"seed = = 1", "line 1"), ("# é".encode("cp1252"), "UTF-8")]
)
def test_load_settings_names_invalid_file(tmp_path, content, message):
    (tmp_path / "run.toml").write_bytes(content)
    with pytest.raises(SettingsError, match=rf"run\.toml.*{message}"):
        load_settings(tmp_path / "run.toml")


@given(st.text("abcXYZ019-_.~!$&", min_size=8).map("secret{}".format))
def test_load_settings_redacts_url_secrets(secret):
    for url in (f"https://name:{secret}@127.0.0.1/a.csv", f"https://127.0.0.1/a.csv?token={secret}"):
        settings = load_settings(speeches={"paths": url})
        assert secret not in settings.model_dump_json() + repr(settings)
        assert restore_url(settings.speeches.paths[0]) == url


def test_redact_url_preserves_s3_wildcard():
    assert redact_url("s3://bucket/200?.parquet") == "s3://bucket/200?.parquet"


@given(st.text(min_size=1).map(str.strip).filter(bool))
def test_render_template_round_trips_user_text(text):
    settings = load_settings(
        seed=3,
        speeches={"stop_words": [text], "party_aliases": {text: text}, "outside": {"parties": {text: text}}},
        votes={"splits": {text: [date(1959, 1, 1)]}},
    )
    template = render_template(settings, {"speeches": [text], "speeches.parties": [f"{text}\nseed = 9"]})
    assert load_settings(**tomllib.loads(template)) == settings
