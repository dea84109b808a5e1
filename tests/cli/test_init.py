import re
import tomllib

import polars as pl

from dissensus.settings import Settings, load_settings


def test_init_derives_settings_from_input(cli, parliament, tmp_path):
    toml_like_party = 'x"\nseed = 9'
    lords = parliament.head(20).with_columns(body=pl.lit("upper"), party=pl.lit(toml_like_party))
    pl.concat([parliament, lords]).write_csv(tmp_path / "débats.csv")
    arguments = [
        "init",
        "--speeches",
        "débats.csv",
        "--to",
        "study/run.toml",
        "--set",
        "speeches.since=2002-01-01",
    ]
    assert cli(*arguments, cwd=tmp_path).returncode == 0
    path = tmp_path / "study" / "run.toml"
    assert tomllib.loads(path.read_text())["speeches"]["paths"] == ["../débats.csv"]
    settings = load_settings(path)
    assert (settings.seed, settings.speeches.body, settings.speeches.since.year) == (1, ["simulated"], 2002)
    assert f"left ({len(parliament.filter(party='left')):,})" in path.read_text()
    assert "[votes]" not in path.read_text()
    second_call = cli(*arguments, cwd=tmp_path)
    assert second_call.returncode == 2 and "already exists" in second_call.stderr


def test_init_comments_match_default_settings(cli, tmp_path):
    assert cli("init", cwd=tmp_path).returncode == 0
    uncommented, count = re.subn(
        r"(?m)^# (\w+ = (?!\.\.\.))", r"\1", (tmp_path / "dissensus.toml").read_text()
    )
    assert count > 30
    assert Settings.model_validate(tomllib.loads(uncommented)) == Settings()


def test_init_sets_period_all_for_undated_votes(cli, tmp_path):
    (tmp_path / "votes.csv").write_text("voter,a,b\nNorth,yes,no\nSouth,no,no\n")
    assert cli("init", "--votes", "votes.csv", cwd=tmp_path).returncode == 0
    assert load_settings(tmp_path / "dissensus.toml").votes.period == "all"
