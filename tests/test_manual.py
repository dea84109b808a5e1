"""Test the commands, Python code, settings and links in the documentation."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from dissensus.settings import Settings
from dissensus.simulation.members import SimulatedMembers
from dissensus.simulation.speeches import simulate_speeches
from scripts.write_reference import DOCS, PAGES
from tests.manual import ROOT, read_code_blocks

ALL_PAGES = [path.relative_to(ROOT) for path in (ROOT / "README.md", *sorted(DOCS.glob("*.md")))]


def run_page_examples(page, demo_store, directory):
    """Run the `dissensus` commands and Python blocks of `page` in `directory`, which gets a copy of `demo_store`."""
    shutil.copytree(demo_store, directory / "dissensus-demo")
    lines = "".join(read_code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    commands = [line for line in lines if line.startswith("dissensus ")]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in [
        *(["sh", "-c", line] for line in commands),
        [sys.executable, "-c", "".join(read_code_blocks(page, "python"))],
    ]:
        process = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
        assert process.returncode == 0, (command, process.stderr)
    return commands


def test_tutorial_examples_run(demo_store, tmp_path):
    assert len(run_page_examples("docs/tutorial.md", demo_store, tmp_path)) > 10
    assert "new_speaker_accuracy" in (tmp_path / "polarization.csv").read_text()
    assert "<svg" in (tmp_path / "first-figure.svg").read_text()


def test_readme_examples_run(demo_store, inputs, parliament, tmp_path):
    parliament.write_csv(tmp_path / "speeches.csv")
    shutil.copy(inputs / "votes.csv", tmp_path)
    assert run_page_examples("README.md", demo_store, tmp_path)
    assert (tmp_path / "dissensus-out" / "latest.json").exists()


def test_report_examples_run(demo_store, tmp_path):
    assert run_page_examples("docs/report.md", demo_store, tmp_path)
    assert (tmp_path / "terms.pdf").read_bytes().startswith(b"%PDF")


def test_each_question_recipe_returns_rows():
    rng = np.random.default_rng(0)
    members = pl.DataFrame(
        {
            "speaker": f"{party}-{index}",
            "party": party,
            "sex": "FM"[index % 2],
            "x": x + rng.normal(0, 0.1),
        }
        for party, x in (("left", -0.5), ("centre", 0), ("right", 0.5))
        for index in range(14)
    )
    rows = members.join(pl.DataFrame({"year": [2001, 2002]}), how="cross")
    speeches = simulate_speeches(rows.join(pl.DataFrame({"area": ["health", "tax"]}), how="cross"), seed=0)
    voters = SimulatedMembers(members.select(speaker_id="speaker", position=2 * pl.col("x")), None)
    variables = {
        "speeches": speeches.with_columns(speaker_id="speaker"),
        "votes": pl.concat(voters.sample_vote_table(year, 40, rng) for year in (2001, 2002)),
    }
    (block,) = read_code_blocks("docs/recipes.md", "python")
    for line in block.splitlines():
        if ".frame(" in line:
            assert eval(line, variables).height, line
        else:
            exec(line, variables)


@pytest.mark.parametrize("name", PAGES)
def test_reference_page_matches_generator(name):
    assert (DOCS / name).read_text(encoding="utf-8") == PAGES[name](), "run scripts/write_reference.py"


@pytest.mark.parametrize("page", ALL_PAGES, ids=str)
def test_page_has_valid_settings_and_links(page):
    for block in read_code_blocks(page, "toml"):
        Settings.model_validate(tomllib.loads(block))
    for target, _, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)(#([^)]*))?\)", (ROOT / page).read_text("utf-8")
    ):
        target_path = (ROOT / page).parent / target if target else ROOT / page
        assert target_path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target_path.read_text("utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
