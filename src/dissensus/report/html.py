"""The HTML report of a run: the reader's questions, each with its findings and views."""

from collections.abc import Mapping
from typing import Any

from dissensus.report.catalog import FigureCatalog
from dissensus.report.caveats import describe_input, format_diagnostics, list_caveats
from dissensus.report.data import RunData
from dissensus.report.figure import View
from dissensus.report.listings import build_listings
from dissensus.report.methods import build_methods_paragraphs, list_references
from dissensus.report.page import render_page
from dissensus.report.questions import PROFILE_VIEWS, QUESTIONS
from dissensus.report.selectors import Selector
from dissensus.report.summary import build_findings
from dissensus.report.summary.finding import WARNING, Finding
from dissensus.report.titles import describe_scope, format_title
from dissensus.store.runs import Run


def build_report(run: Run) -> str:
    """Return the HTML report of `run`. Its size depends on periods and members: `speech_scores` is not read."""
    return render_report(FigureCatalog.from_run(run))


def get_report_title(run: Run) -> str:
    """Return the title of the report of `run`, which names its body and years."""
    return format_title(RunData(run))


def render_report(catalog: FigureCatalog) -> str:
    """Return the HTML report with the figures and selectors of `catalog`."""
    data, selectors = catalog.data, catalog.selectors
    views = catalog.figures | build_listings(data, selectors.people)
    findings, paragraphs = build_findings(data), build_methods_paragraphs(data)
    script_data = {
        "defaults": selectors.get_defaults(),
        "menus": {name: _encode_selector(menu) for name, menu in selectors.menus.items()},
        "pairs": [
            {"label": pair, "parties": parties, "periods": _encode_selector(selectors.periods_by_pair[pair])}
            for pair, parties in data.pairs.items()
        ],
        "periodLabels": {
            analysis: [[period, periods.format_label(period)] for period in periods.years]
            for analysis, periods in data.periods.items()
        },
        "scopes": {analysis: describe_scope(data, analysis) for analysis in data.run.manifests},
        "measuredParties": data.get_metadata("speeches")["parties"] if data.pairs else [],
        "groups": {"singular": data.grouping.singular, "plural": data.grouping.plural},
    }
    return render_page(
        "report.html",
        views,
        script_data,
        selectors.people,
        title=format_title(data),
        analyses={analysis: _build_analysis_context(data, analysis) for analysis in data.run.manifests},
        warnings=[finding for finding in findings if finding.question == WARNING],
        sections=_build_sections(data, findings, views),
        menus=[name for name, menu in selectors.menus.items() if len(menu.options) > 1],
        leading_pair=next(iter(data.pairs), None),
        groups=data.grouping.plural,
        has_people=selectors.people.height > 0,
        profile_views=[name for name in PROFILE_VIEWS if name in views],
        join_notices=data.run.join_metadata.get("notices", []),
        diagnostics=format_diagnostics(data),
        methods=paragraphs,
        references=list_references(paragraphs),
    )


def _encode_selector(selector: Selector) -> dict[str, Any]:
    # A JavaScript object would reorder numeric keys.
    return {"options": list(selector.options.items()), "default": selector.default}


def _build_sections(
    data: RunData, findings: list[Finding], views: Mapping[str, View]
) -> list[dict[str, Any]]:
    """Return the template context of each question that has one of `findings` or `views`."""
    sections: list[dict[str, Any]] = []
    for question in QUESTIONS:
        if question.name == "office" and not any(finding.question == "office" for finding in findings):
            continue
        shown = {*section["views"] for section in sections}
        names = [name for name in question.views if name in views and name not in shown]
        answers = [finding for finding in findings if finding.question == question.name]
        if names or answers:
            sections.append(
                {
                    "name": question.name,
                    "title": question.title.format(groups=data.grouping.plural),
                    "analysis": question.analysis,
                    "findings": answers,
                    "headline": answers[0] if answers and question.is_headline else None,
                    "views": names,
                    "menus": list(
                        dict.fromkeys(selector for name in names for selector in views[name].selectors)
                    ),
                }
            )
    return sections


def _build_analysis_context(data: RunData, analysis: str) -> dict[str, Any]:
    manifest = data.run.manifests[analysis]
    return manifest[analysis] | {
        "input": describe_input(data, analysis),
        "caveats": list_caveats(data, analysis),
        "exclusions": data.load_table("exclusions").filter(source=analysis).select("reason", "count").rows(),
        "run_id": manifest["run_id"],
        "created": manifest["created"][:10],
    }
