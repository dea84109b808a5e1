"""Tests of the report in an offline Chromium: on a desktop, on a phone with touch, and by keyboard alone."""

import os
import shutil
from pathlib import Path
from urllib.parse import urlencode
from xml.etree import ElementTree

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dissensus
from dissensus.report.comparison import compare_runs
from tests.report.browser import CHROMIUM_ARGUMENTS, DEVICES, ReportPage, install_axe
from tests.report.runs import EVENT, HTML_INJECTION, add_tables, modify_run, replace_strings

PAIR = f"{HTML_INJECTION} and right"
BARONESS = "Baroness O’Neill-Müller of St. Ives"
IVORY_COAST = "Côte d'Ivoire"


def require_program(value, name):
    if not value and not os.environ.get("CI"):
        pytest.skip(f"{name} is not on PATH")
    assert value, f"CI needs {name} on PATH"
    return value


@pytest.fixture(scope="module")
def browser():
    chromium = require_program(shutil.which("chromium"), "chromium")
    from playwright.sync_api import sync_playwright

    # Playwright keeps an event loop running in this thread, so it must not outlive these tests.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGUMENTS)


@pytest.fixture(scope="module")
def shared_pages(browser, joint_run, tmp_path_factory):
    """The report of `joint_run` on each device. Rendering it is slow, so the tests share it."""
    path = joint_run.report(tmp_path_factory.mktemp("report") / "report.html")
    return {device: ReportPage(browser, path, device) for device in DEVICES}


def use_shared_page(report):
    report.go_to_fragment("")
    yield report
    errors, report.errors[:] = list(report.errors), []
    assert errors == []


@pytest.fixture(params=DEVICES)
def report(request, shared_pages):
    yield from use_shared_page(shared_pages[request.param])


@pytest.fixture
def desktop(shared_pages):
    yield from use_shared_page(shared_pages["desktop"])


@pytest.fixture
def open_page(browser, tmp_path):
    reports = []

    def load_html(html, device="desktop"):
        (path := tmp_path / f"{len(reports)}.html").write_text(html, encoding="utf-8")
        reports.append(ReportPage(browser, path, device))
        return reports[-1]

    yield load_html
    for report in reports:
        report.page.context.close()
        assert report.errors == []


def list_terms(run, period, **pair):
    pair = pair or {"party_a": HTML_INJECTION, "party_b": "right"}
    return set(run.frame("terms").filter(pl.col("rank") <= 12, period=period, **pair)["term"])


def list_serious_violations(report):
    report.page.evaluate(require_program(install_axe(), "npm"))
    violations = report.page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    return [
        (violation["id"], [node["target"] for node in violation["nodes"][:3]])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]


def test_page_shows_every_figure_and_finding_without_overflow(report, joint_run):
    page = report.page
    assert set(report.list_rendered_figures()) == set(joint_run.figure_names) - {"speaker_path"} | {
        name for name in ["speaker_path"] if page.is_visible(f"#{name}")
    }
    assert sorted(text.strip() for text in page.locator(".finding").all_text_contents()) == sorted(
        joint_run.summary()
    )
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    assert page.title() == "Polarization in the House of Lords and a simulated legislature, 2001–2005"
    assert {EVENT, "Election"} <= set(report.get_chart_texts("polarization"))
    assert page.locator("b", has_text="x").count() == 0


def test_page_has_no_serious_accessibility_violation(report):
    report.search("member")
    report.activate(report.page.locator("#polarization [data-action=table]"))
    report.activate(report.page.locator("#ideal_points .chart"))
    assert list_serious_violations(report) == []
    report.activate(report.page.locator("#polarization [data-action=table]"))


def test_pointer_selects_nearest_value_from_a_distance(report, joint_run):
    row = joint_run.figure("polarization").rows.row(1, named=True)
    chart = report.page.locator("#polarization .chart")
    frame, mark = chart.bounding_box(), chart.locator(".selectable_marks > path").nth(1).bounding_box()
    position = {"x": mark["x"] - frame["x"] + 16, "y": mark["y"] - frame["y"] + 22}
    (chart.tap if report.has_touch else chart.hover)(position=position)
    assert report.get_readout("polarization").splitlines()[:3] == [
        f"Period: {row['period']}",
        f"New-speaker accuracy: {row['value']:.2f}",
        f"95% interval from {row['low']:.2f} to {row['high']:.2f}",
    ]
    box = report.page.locator("#polarization .readout").bounding_box()
    assert 0 <= box["x"] <= report.page.viewport_size["width"] - box["width"]


def test_every_chart_gives_values_by_tap(shared_pages):
    phone = shared_pages["phone"]
    for name in phone.list_rendered_figures():
        if phone.page.is_visible(f"#{name}"):
            phone.page.tap(f"#{name} .chart")
            assert phone.get_readout(name), name


def test_every_chart_gives_values_by_keyboard_and_has_table(desktop, joint_run):
    keyboard = desktop.page.keyboard
    for name in desktop.list_rendered_figures():
        if not desktop.page.is_visible(f"#{name}"):
            continue
        desktop.page.focus(f"#{name} .chart")
        keyboard.press("ArrowRight")
        first = desktop.get_readout(name)
        keyboard.press("End")
        assert "" != first != desktop.get_readout(name), name
        keyboard.press("Escape")
        keyboard.press("Tab")
        keyboard.press("Enter")
        assert desktop.page.locator(f"#{name} tbody").count() == joint_run.figure(name).rows.height, name
        keyboard.press("Enter")


def test_keyboard_alone_reaches_profile_and_changes_period(desktop, joint_run):
    page, keyboard = desktop.page, desktop.page.keyboard
    page.focus("nav a")
    keyboard.press("Enter")
    keyboard.type("oneill")
    for _ in range(12):
        keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == BARONESS:
            break
    keyboard.press("Enter")
    desktop.wait_until_rendered()
    assert (page.text_content("#profile-name"), page.evaluate("document.activeElement.id")) == (
        BARONESS,
        "profile",
    )
    page.focus("#words select[name=period]")
    keyboard.press("Home")
    desktop.wait_until_rendered()
    assert list_terms(joint_run, "2001") <= set(desktop.get_chart_texts("terms"))
    page.focus("#ideal_points .chart")
    keyboard.press("Home")
    keyboard.press("Enter")
    assert page.text_content("#profile-name") == joint_run.figure("ideal_points").rows["voter"][0]


def test_saved_files_hold_selection(report, joint_run, tmp_path):
    report.select_option("period", "2002")
    texts = set(ElementTree.parse(report.download("terms", "svg")).getroot().itertext())
    assert {"The most distinctive terms", "The House of Lords, 2001–2005", f"{PAIR} · 2002"} <= texts
    assert list_terms(joint_run, "2002") <= texts
    actual = pl.read_csv(report.download("members", "csv"))
    expected = pl.read_csv(joint_run.figure("members", period="2002").save(tmp_path / "expected.csv"))
    assert_frame_equal(actual, expected, abs_tol=1e-5)
    assert "'=1+1" in actual["member"]


def test_back_restores_menus_and_charts(report, joint_run):
    def assert_period_is_shown(period):
        assert report.get_menu_values("period") == {period}
        assert report.get_subject("terms") == f"{PAIR} · {period}"
        assert list_terms(joint_run, period) <= set(report.get_chart_texts("terms"))

    report.select_option("period", "2001")
    report.activate(report.page.locator("nav a", has_text="Methods"))
    report.select_option("period", "2003")
    assert_period_is_shown("2003")
    report.go_back()
    assert_period_is_shown("2001")
    if (
        report.has_touch
    ):  # A return from another site loads the page again, which is slow, so one device does it.
        report.page.goto("about:blank")
        report.go_back()
        assert_period_is_shown("2001")


def test_shared_url_restores_view_and_ignores_invalid_values(desktop, joint_run):
    state = {"pair": "=third and right", "period": "2002", "vote_period": "2003", "person": IVORY_COAST}
    desktop.go_to_fragment(urlencode(state | {"query": "ivoire"}))
    assert list_terms(joint_run, "2002", party_a="=third") <= set(desktop.get_chart_texts("terms"))
    assert "Probability that a speech is by =third" in desktop.get_chart_texts("members")
    assert [desktop.get_subject(name) for name in ("period_map", "neighbours")] == ["2003", IVORY_COAST]
    assert [row[0] for row in desktop.get_table_rows("#matches")] == [IVORY_COAST]
    # The third party is absent in 2005.
    desktop.go_to_fragment(
        urlencode(state | {"period": "2005", "person": "__proto__x", "voter": HTML_INJECTION})
    )
    assert desktop.get_menu_values("period") == {"2004"}
    assert desktop.get_subject("terms") == "=third and right · 2004"


def test_positions_take_several_voters_with_stable_colours(report):
    def get_colours():
        return report.page.evaluate("""() => Object.fromEntries([...document.querySelectorAll(
            "#positions .selectable_marks > path")].map((mark) => [mark.__data__.datum.voter, mark.__data__.fill]))""")

    initial = get_colours()
    report.open_profile("constructor")
    report.page.fill("#add-voter input", "ivoire")
    report.activate(report.page.locator("#add-voter button"))
    colours = get_colours()
    assert len(set(colours.values())) == len(colours) >= 4
    assert initial.items() <= colours.items()
    report.activate(report.page.locator("#selected-voters button").first)
    assert len(get_colours()) == len(colours) - 1
    assert get_colours().items() <= colours.items()
    assert {IVORY_COAST, "constructor"} <= set(report.get_chart_texts("positions"))


def test_party_keeps_colour_in_every_pair(desktop):
    def get_colour(party):
        return desktop.page.evaluate(
            """(party) => [...document.querySelectorAll("#terms .selectable_marks > path")]
                .find((mark) => mark.__data__.datum.party === party).__data__.fill""",
            party,
        )

    colours = [get_colour(HTML_INJECTION), get_colour("right")]
    desktop.select_option("pair", "=third and right")
    assert get_colour("right") == colours[1]
    assert get_colour("=third") not in colours


def test_search_leads_to_profile_and_map(report, joint_run):
    names = set(joint_run.frame("blocs")["voter_name"])
    assert len(names & set(report.get_chart_texts("ideal_points"))) >= 6
    shift = joint_run.frame("shifts").row(0, named=True)
    voter = shift["voter_name"]
    report.open_profile(f"{voter} Bloc")
    assert report.page.text_content("#profile-name") == voter
    facts = report.page.inner_text("#facts")
    assert f"{round(shift['change'], 2):+} in {shift['period']}" in facts
    assert (
        f"Bloc\n{joint_run.frame('period_blocs').filter(voter_name=voter).sort('period')['bloc'][0]} ("
        in facts
    )
    nearest = joint_run.frame("similarity").filter(voter_name=voter).sort("similarity", descending=True)
    assert [text for text in report.get_chart_texts("neighbours") if text in names] == nearest["other_name"][
        :10
    ].to_list()
    for name in ("ideal_points", "period_map"):
        assert voter in report.page.locator(f"#{name} text[font-weight=bold]").all_text_contents()
    report.open_profile("Joined 0")
    assert all(
        report.page.is_visible(f"#{name} svg") for name in ("voter_path", "neighbours", "speaker_path")
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        *(
            (query, BARONESS)
            for query in ("o'neill", "ONeill Muller", "Mueller, O Neill", "Lady O’Neill of St Ives")
        ),
        ("cote d’ivoire", IVORY_COAST),
        ("nandu", "Miembro Ñandú"),
        ("__proto__", "__proto__"),
    ],
)
def test_search_ignores_punctuation_accents_and_titles(desktop, query, expected):
    assert [row[0] for row in desktop.search(query)] == [expected]


def test_search_uses_period_and_explains_absence(report, joint_run):
    scores = joint_run.frame("speaker_scores").filter(speaker=BARONESS, party_b="right")
    for period, n_speeches, probability in (
        scores.select("period", "n_speeches", "probability").head(2).rows()
    ):
        report.select_option("period", period)
        assert report.search("neill") == [[BARONESS, HTML_INJECTION, str(n_speeches), f"{probability:.2f}"]]
    assert "Probability that a speech is by" in report.page.inner_text("#matches thead")
    assert report.search("third")[0][-1].startswith("Outside the selected pair")
    unmeasured = joint_run.frame("members").filter(party="crossbench")["name"][0]
    assert "Outside the parties whose speeches were measured" in report.search(unmeasured)[0][-1]
    assert report.search("no such member") == []
    assert "a speaker of another party is not listed" in report.page.inner_text("#match-count")


def test_period_shows_its_dimensions_blocs_and_roll_calls(report, joint_run):
    for period in ("2003", "2006"):
        report.select_option("vote_period", period)
        salience = joint_run.frame("salience").filter(period=period).sort(-pl.col("mean"), "dimension")
        leading = salience["dimension"][0]
        assert any(text.startswith(f"Dimension {leading}") for text in report.get_chart_texts("period_map"))
        blocs = joint_run.frame("period_blocs").filter(period=period).sort("bloc").partition_by("bloc")
        rows = report.get_table_rows("#bloc_members")
        assert [set(row[-1].split("; ")) for row in rows] == [set(bloc["voter_name"]) for bloc in blocs]
        entries = [text for text in report.get_chart_texts("period_map") if text.startswith("Bloc ")]
        assert [entry.partition(":")[0] for entry in entries] == [
            f"Bloc {b['bloc'][0]} ({b.height})" for b in blocs
        ]
        example = report.get_table_rows("#example_roll_calls")[0]
        assert example[0] == str(leading)
        assert example[-1] in joint_run.frame("roll_calls").filter(period=period)["description"]


def test_dimension_ends_are_ends_of_map(desktop):
    name = desktop.page.locator("select[name=dimension] option").last.text_content()
    desktop.select_option("dimension", name)
    assert name.startswith("Dimension 3: ") and name.endswith(EVENT)
    assert name in desktop.get_chart_texts("ideal_points")
    marks = desktop.page.evaluate("""() => [...document.querySelectorAll("#ideal_points .selectable_marks > path")]
        .map(({ __data__: { x, y, datum } }) => [x, -y, datum.voter])""")
    rows = desktop.get_table_rows("#dimension_ends")
    for row, axis in ((rows[0], 0), (rows[2], 1)):
        voters = [mark[2] for mark in sorted(marks, key=lambda mark: mark[axis])]
        assert row[-2:] == [f"Lowest: {'; '.join(voters[:3])}", f"Highest: {'; '.join(voters[:-4:-1])}"]


def test_large_run_lists_everyone_with_name_variants_years_and_flags(open_page, demo_run):
    run = modify_run(demo_run, analyses=["speeches"])
    scores = run.frame("speaker_scores")
    copies = scores.filter(period="2015").head(1).join(pl.DataFrame({"copy": range(750)}), how="cross")
    copies = copies.with_columns(
        speaker_id=pl.format("copy {}", "copy"), speaker=pl.format("Peer {}", "copy")
    )
    earlier = copies.head(1).with_columns(period=pl.lit("2001"), period_order=1, speaker=pl.lit("Jane Doe"))
    polarization = run.frame("polarization").with_columns(thin=pl.col("period") == "2002")
    scores = pl.concat([scores, copies, earlier], how="diagonal_relaxed")
    run = add_tables(run, speaker_scores=scores, polarization=polarization)
    report = open_page(replace_strings(run, {"2001": "I", "2002": EVENT, "2015": "XV"}).report())
    options = report.page.locator("select[name=period]").first.locator("option").all_text_contents()
    assert [*options[:2], *options[-2:]] == [
        "I (2001)",
        f"{EVENT} (2002, thin)",
        "XV (2015)",
        "2016 (unfinished)",
    ]
    assert [row[0] for row in report.search("jane doe")] == ["Peer 0"]
    assert report.search("peer 0")[0][0] == "Peer 0"
    report.search("peer")
    report.page.click("#matches .more")
    assert len(report.get_table_rows("#matches")) == 750
    report.select_option("period", "I")
    assert report.search("peer 749")[0][-1] == "No speech in this period (spoke in XV (2015))"


def test_run_of_format_1_renders_every_figure(open_page):
    run = dissensus.open_run(Path(__file__).parents[1] / "store" / "version-1")
    report = open_page(run.report())
    assert set(run.figure_names) - {"speaker_path"} <= set(report.list_rendered_figures())


def test_comparison_page_gives_answer_figures_and_warnings(open_page, demo_run, three_party_run):
    comparison = compare_runs({HTML_INJECTION: demo_run, "b": demo_run, "c": three_party_run})
    report = open_page(comparison.render_html(), "phone")
    assert report.list_rendered_figures() == ["polarization", "effective_dimensions", "entropy"]
    assert "the House of Lords (c)" in report.page.title()
    assert report.page.inner_text("#answer") == comparison.answer
    assert HTML_INJECTION in report.get_chart_texts("entropy")
    assert "The training size differs" in report.page.inner_text("#differences")
    assert list_serious_violations(report) == []
