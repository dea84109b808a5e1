"""The names of legislatures, and the title of a report."""

import re
from pathlib import PurePosixPath

lazy import pycountry

from dissensus.report.data import RunData
from dissensus.report.formatting import format_enumeration

_BODY_LABELS = {
    "uk-commons": "the House of Commons",
    "uk-lords": "the House of Lords",
    "uk-westminster-hall": "Westminster Hall",
    "un-general-assembly": "the UN General Assembly",
    "us-house": "the US House of Representatives",
    "us-senate": "the US Senate",
    "us-supreme-court": "the US Supreme Court",
    "de-bundestag": "the German Bundestag",
    "european-parliament": "the European Parliament",
    "simulated": "a simulated legislature",
}
_GENERIC_NAMES = {"speeches", "votes", "data", "input", "corpus", "..", "/"}


def format_body(body: str) -> str:
    """Return the display name of the legislature id `body`, or `body` itself if it has none."""
    if body in _BODY_LABELS:
        return _BODY_LABELS[body]
    match = re.fullmatch(r"([a-z]{2})-(lower|upper|parliament)", body)
    if match and (country := pycountry.countries.get(alpha_2=match[1])):
        chamber = "parliament" if match[2] == "parliament" else f"{match[2]} house"
        return f"the {chamber} of {getattr(country, 'common_name', country.name)}"
    return body


def describe_body(data: RunData, *analyses: str) -> str:
    """Return the bodies of `analyses` (by default all): as the input or the setting `body` names them.

    Otherwise the result is the quoted name of the input file or directory, and is empty for a data frame.
    """
    analyses = analyses or tuple(data.run.manifests)
    bodies = [
        *(data.get_metadata(name)["bodies"] or data.get_settings(name).get("body", ())) for name in analyses
    ]
    names = [format_body(body) for body in bodies] or [
        *_get_input_names(data.get_settings(name)["paths"]) for name in analyses
    ]
    return format_enumeration(dict.fromkeys(names), 3)


def _get_input_names(paths: list[str]) -> list[str]:
    """Return the last component of each of `paths` that is neither a glob nor a generic name, in quotes."""
    names = []
    for path in paths:
        stems = (part.partition(".")[0] for part in reversed(PurePosixPath(path).parts))
        specific = (stem for stem in stems if stem and stem.lower() not in _GENERIC_NAMES and "*" not in stem)
        names += [f"“{stem}”"] if (stem := next(specific, None)) else []
    return names


def describe_scope(data: RunData, *analyses: str) -> str:
    """Return the body and the years of `analyses` (by default all), such as `the US Senate, 2009`."""
    analyses = analyses or tuple(data.run.manifests)
    body = describe_body(data, *analyses) or " and ".join(
        f"speeches by {format_enumeration(data.get_metadata(name)['parties'], 3)}"
        if name == "speeches"
        else name
        for name in analyses
    )
    return ", ".join(filter(None, [body, data.periods[analyses[0]].format_span()]))


def format_title(data: RunData) -> str:
    """Return the title of the report on `data`."""
    grouping = "" if data.grouping.is_party else f" by {data.grouping.column}"
    return f"Polarization{grouping} in {describe_scope(data)}"
