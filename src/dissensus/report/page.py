"""Rendering of a template with its views as one self-contained HTML file."""

import base64
import gzip
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
lazy import vl_convert

from dissensus.atomic import replace_atomically
from dissensus.export import FORMULA_PATTERN, NUMBER_PATTERN
from dissensus.report.charts.style import AXIS_WIDTH, CONFIG
from dissensus.report.figure import LAYOUT_COLUMNS, Figure, View
from dissensus.toolchain import get_cache_directory

_DECIMAL_COUNT = 5


def render_page(
    template: str,
    views: Mapping[str, View],
    script_data: Mapping[str, Any],
    people: pl.DataFrame | None = None,
    **context: Any,
) -> str:
    """Return the HTML of `template` with its data and Vega embedded, so that it needs no network.

    Args:
        template: The name of a file in `templates`.
        views: The figures and listings, by name.
        script_data: Further values for the page's scripts.
        people: The index for the search.
        **context: Template variables, which are escaped.
    """
    frames = {id(frame): frame for view in views.values() for frame in view.data.values()}
    indices = {key: index for index, key in enumerate(frames)}  # A frame that views share is stored once.
    page = {
        "tables": [_encode_columns(frame) for frame in frames.values()],
        "views": {
            name: {
                "title": view.title,
                "layout": view.build_layout() if isinstance(view, Figure) else None,
                "tables": {dataset: indices[id(frame)] for dataset, frame in view.data.items()},
                "columns": view.columns,
                "selectors": view.selectors,
                "decimalCount": view.decimal_count,
            }
            for name, view in views.items()
        },
        "people": _encode_columns(pl.DataFrame() if people is None else people),
        "config": CONFIG,
        "axisWidth": AXIS_WIDTH,
        "layoutColumns": LAYOUT_COLUMNS,
        "formulaPattern": FORMULA_PATTERN,
        "numberPattern": NUMBER_PATTERN,
        **script_data,
    }
    content = json.dumps(page, separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode()
    payload = base64.b64encode(gzip.compress(content, compresslevel=4, mtime=0)).decode()
    figure_names = [name for name, view in views.items() if isinstance(view, Figure)]
    return (
        _create_template_environment()
        .get_template(template)
        .render(views=views, figure_names=figure_names, payload=payload, vega=_load_vega_bundle(), **context)
    )


def _encode_columns(frame: pl.DataFrame) -> dict[str, Any]:
    """Return `frame` as columnar JSON data, with dictionary-encoded strings."""
    columns: dict[str, Any] = {}
    rounded = pl.col(pl.Float64).round(_DECIMAL_COUNT).fill_nan(None)
    for column in frame.with_columns(pl.col(pl.Date).cast(pl.String), rounded):
        if column.dtype == pl.String:
            texts = column.drop_nulls().unique().sort()
            codes = column.cast(pl.Enum(texts)).to_physical()
            columns[column.name] = {"texts": texts.to_list(), "values": codes.to_list()}
        else:
            columns[column.name] = {"isInteger": column.dtype.is_integer(), "values": column.to_list()}
    return {"length": frame.height, "columns": columns}


@cache
def _create_template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("dissensus.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_integer"] = "{:,}".format
    return environment


@cache
def _load_vega_bundle() -> str:
    """Return the Vega JavaScript bundle, cached on disk because bundling takes longer than rendering the page."""
    path = get_cache_directory() / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return path.read_text(encoding="utf-8")
    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with suppress(OSError), replace_atomically(path) as temporary_path:
        temporary_path.write_text(bundle, encoding="utf-8")
    return bundle
