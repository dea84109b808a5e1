"""Figure sizes, palettes and Vega-Lite config. Each colour is paired with a dash or shape for greyscale output."""

from typing import Any

type Spec = dict[str, Any]
"""A Vega-Lite specification, or a part of one."""

WIDTH, HEIGHT, AXIS_WIDTH = 620, 290, 44
TEXT_COLOUR, GREY, GRID_COLOUR = "#1c2127", "#66707a", "#e4e7ea"
BLUE, RED = "#0b4f8a", "#d9532b"
# Based on Okabe and Ito's colour-blind palette. The first two colours differ in lightness.
COLOURS = [BLUE, RED, "#009e73", "#e0a000", "#56b4e9", "#cc79a7", TEXT_COLOUR, "#9aa3ab"]
IS_NARROW = "page_width < 520"
"""A Vega expression that is true on a phone. The parameter `page_width` is the width of the whole figure."""
SHAPES = [
    "circle",
    "triangle-up",
    "square",
    "diamond",
    "triangle-down",
    "cross",
    "triangle-right",
    "triangle-left",
]
DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3], [12, 3], [3, 5], [8, 2, 2, 2, 2, 2], [1, 4]]

CONFIG: Spec = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "background": "white",
    "padding": 6,
    "view": {"stroke": None},
    "aria": False,  # The report announces the selected point and has a table, instead of labelling every mark.
    "axis": {
        "labelFontSize": 11,
        "labelColor": TEXT_COLOUR,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titleColor": TEXT_COLOUR,
        "titlePadding": 8,
        "domainColor": GREY,
        "tickColor": GREY,
        "gridColor": GRID_COLOUR,
        "gridWidth": 0.6,
    },
    "axisX": {"grid": False, "labelOverlap": "parity", "labelSeparation": 8, "labelFlush": False},
    "axisY": {"domain": False, "ticks": False, "labelPadding": 6},
    "axisYQuantitative": {"tickCount": 5},
    "legend": {
        "orient": "bottom",
        "title": None,
        "labelFontSize": 11,
        "labelColor": TEXT_COLOUR,
        "columnPadding": 14,
        "rowPadding": 4,
        "offset": 12,
        "symbolOpacity": 1,
    },
    "header": {
        "title": None,
        "labelAnchor": "start",
        "labelFontSize": 12,
        "labelColor": TEXT_COLOUR,
        "labelPadding": 6,
    },
    "title": {"anchor": "start", "fontSize": 14, "color": TEXT_COLOUR, "subtitleColor": GREY, "offset": 12},
    "text": {"fontSize": 10, "color": TEXT_COLOUR},
    "point": {"opacity": 1},
    "line": {"strokeWidth": 1.8, "strokeJoin": "round"},
    "facet": {"spacing": 20},
}
