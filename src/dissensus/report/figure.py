"""Views of a run's data: listings, and figures that serve the report, notebooks and exported files alike."""

import base64
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path
from typing import Any, Self

import polars as pl
lazy import altair as alt
lazy import vl_convert

from dissensus.errors import InputError
from dissensus.export import format_csv
from dissensus.report.charts.style import AXIS_WIDTH, CONFIG, HEIGHT, WIDTH, Spec

FORMATS = ("svg", "pdf", "png")
LAYOUT_COLUMNS = ("x", "segment_index", "is_isolated", "label_width", "short", "panel", "style", "jitter")
"""The columns of a figure's data that only control its layout."""
_PNG_PPI = 300

# A dataclass evaluates its annotations, which would import Altair. An alias is evaluated lazily.
type Chart = alt.LayerChart | alt.FacetChart


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class View:
    """Rows with a title and a caption. The report shows a view that is not a `Figure` as a table."""

    name: str
    title: str
    caption: str
    data: dict[str, pl.DataFrame]
    """The frames, by name. `rows` is the main frame."""
    columns: dict[str, str]
    """Column of the main frame -> its title in the report. `{party_a}` stands for the first selected party."""
    selectors: dict[str, str] = field(default_factory=dict)
    """Selector name -> the column of `data` that it filters."""
    decimal_count: int = 2

    @property
    def rows(self) -> pl.DataFrame:
        """The main frame of `data`, without the columns that only control layout."""
        return self.data["rows"].drop(LAYOUT_COLUMNS, strict=False)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Figure(View):
    """A chart with its data and caption."""

    chart: Chart
    """Refers to the frames of `data`, and to `parameters`, by name."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """The values of the Vega-Lite parameters that describe the selection."""
    subject: str = ""
    """The selection in words, such as `left and right in 2005`."""
    overrides: Spec = field(default_factory=dict)
    config: Spec = field(default_factory=lambda: CONFIG)

    def build_layout(self) -> Spec:
        """Return the Vega-Lite specification without data, parameters, config and width."""
        # At the top level, Altair would add the user's theme. The tests validate every figure against the schema.
        return self.chart.to_dict(validate=False, context={"top_level": False}) | self.overrides

    @property
    def spec(self) -> Spec:
        """The complete Vega-Lite specification with its data, for a Vega viewer."""
        datasets = {name: json.loads(frame.write_json()) for name, frame in self.data.items()}
        parameters = {"page_width": self.overrides.get("width", WIDTH)} | self.parameters
        spec = {
            "$schema": alt.SCHEMA_URL,
            **_apply_size(self.build_layout()),
            "params": [{"name": name, "value": value} for name, value in parameters.items()],
            "config": self.config,
        }
        first_row: dict[str, Any] = next(iter(datasets["rows"]), {})

        def fill_title(properties: Spec) -> Spec:
            if "titleLimit" in properties and (
                title := properties.get("title")
            ):  # Only axes have this limit.
                properties["title"] = re.sub(
                    r"\{(\w+)\}", lambda match: str(first_row.get(match[1], match[0])), title
                )
            return properties

        return json.loads(json.dumps(spec), object_hook=fill_title) | {"datasets": datasets}

    def to_altair(self) -> alt.TopLevelMixin:
        """Return `spec` as an Altair chart."""
        return alt.Chart.from_dict(self.spec)

    def restyle(
        self, *, width: int | None = None, height: int | None = None, title: str | None = None, **config: Any
    ) -> Self:
        """Return a copy with a new `width`, `height`, `title` or Vega-Lite `config`, such as `font="Courier"`.

        Sizes are in points. In a faceted figure, `height` applies to each panel.
        """
        arguments = {"width": width, "height": height, "title": title}
        overrides = {key: value for key, value in arguments.items() if value is not None}
        merged = {
            key: self.config.get(key, {}) | value if isinstance(value, dict) else value
            for key, value in config.items()
        }
        return replace(self, overrides=self.overrides | overrides, config=self.config | merged)

    def save(self, path: str | Path) -> Path:
        """Write the figure to `path` in the format of its suffix (see `render`), and return `path`.

        Raises InputError if the suffix is unsupported or `path` is not writable.
        """
        path = Path(path)
        write_file(path, self.render(path.suffix.lower().removeprefix(".")))
        return path

    def render(self, format: str) -> bytes:
        """Return the image as `svg`, `pdf` or `png`, `spec` as `json`, or `rows` as `csv`.

        Raises InputError for any other `format`.
        """
        if format == "csv":
            return format_csv(self.rows).encode()
        if format == "json":
            return json.dumps(self.spec).encode()
        if format not in FORMATS:
            raise InputError(
                f"Unsupported figure format .{format}: expected .svg, .pdf, .png, .json or .csv."
            )
        return _convert_svg(self._render_svg(), format)

    def export_files(self, directory: Path) -> None:
        """Write the figure to `directory` as SVG, PDF, PNG and CSV, rendering the SVG once."""
        svg = self._render_svg()
        for format in FORMATS:
            write_file(directory / f"{self.name}.{format}", _convert_svg(svg, format))
        self.save(directory / f"{self.name}.csv")

    def filter_rows(self, values: Mapping[str, Sequence[str]]) -> Self:
        """Return a copy whose frames are filtered to `values`: column -> allowed values."""
        data = {
            name: frame.filter(
                True, *(pl.col(column).is_in(values[column]) for column in values if column in frame)
            )
            for name, frame in self.data.items()
        }
        return replace(self, data=data, selectors={})

    def _render_svg(self) -> str:
        """Return the SVG, with the title and the subject as metadata. A journal sets the visible title itself."""
        svg = vl_convert.vegalite_to_svg(self.spec, allowed_base_urls=[])
        title = escape(": ".join(filter(None, [self.title, self.subject])))
        return re.sub(r"<svg[^>]*>", lambda match: f"{match[0]}<title>{title}</title>", svg, count=1)

    def _repr_html_(self) -> str:
        image = base64.b64encode(self.render("svg")).decode()
        return (
            f'<figure style="margin:1em 0;max-width:46em"><img alt="{escape(self.title)}" style="max-width:100%" '
            f'src="data:image/svg+xml;base64,{image}"><figcaption style="text-align:left"><b>{escape(self.title)}.</b> '
            f"{escape(self.caption)}</figcaption></figure>"
        )

    def __repr__(self) -> str:
        return f"<dissensus figure {self.name}: {self.title}>"


def export_figures(figures: Sequence[Figure], directory: Path) -> None:
    """Write `figures` to `directory` in every format, and their captions to `captions.txt` for typesetting.

    Raises InputError if `directory` is not writable.
    """
    for figure in figures:
        figure.export_files(directory)
    captions = "".join(f"{figure.name}: {figure.title}. {figure.caption}\n\n" for figure in figures)
    write_file(directory / "captions.txt", captions.encode())


def write_file(path: Path, content: bytes) -> None:
    """Write `content` to `path`, creating parent directories. Raises InputError if that fails."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _convert_svg(svg: str, format: str) -> bytes:
    if format == "png":
        return vl_convert.svg_to_png(svg, ppi=_PNG_PPI)
    return vl_convert.svg_to_pdf(svg) if format == "pdf" else svg.encode()


def _apply_size(layout: Spec) -> Spec:
    """Return `layout` with default sizes. Vega-Lite autosizes a single view, but facets need explicit widths."""
    if "facet" not in layout:
        return {
            "width": WIDTH,
            "height": HEIGHT,
            "autosize": {"type": "fit-x", "contains": "padding"},
        } | layout
    outer = dict(layout)
    width = (outer.pop("width", WIDTH) - AXIS_WIDTH) // outer["columns"] - CONFIG["facet"]["spacing"]
    height = outer.pop("height", outer["spec"]["height"])
    return outer | {"spec": outer["spec"] | {"width": width, "height": height}}
