"""The Vega-Lite specifications of the figures: one module per group, with shared marks, axes and style."""
