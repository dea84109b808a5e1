// Rendering of the Vega-Lite charts.
const ERRORS_ONLY = 1; // Vega warns of each layer that has no rows.
const NARROW_WIDTH = 520;
const SAVED_WIDTH = 720;
const EMBED_OPTIONS = { mode: "vega-lite", renderer: "svg", actions: false, defaultStyle: false, tooltip: false, hover: false, logLevel: ERRORS_ONLY };
const embeddedCharts = new Map();

/** Return the complete specification of `view` for `selection`, `width` pixels wide. */
function buildSpec(view, selection, width) {
  const parameters = { page_width: width, ...buildParameters(selection) };
  const datasets = Object.fromEntries(Object.keys(view.tables).map((name) => [name, selectRows(view, selection, name)]));
  const fillTitle = (key, value) =>
    key === "title" && value ? value.replace(/\{(\w+)\}/g, (text, column) => datasets.rows[0][column] ?? text) : value;
  const params = Object.entries(parameters).map(([name, value]) => ({ name, value }));
  const spec = { ...JSON.parse(JSON.stringify(view.layout), fillTitle), config: page.config, params, datasets };
  if (!spec.facet) return { ...spec, width, autosize: { type: "fit-x", contains: "padding" } };
  if (width < NARROW_WIDTH) spec.columns = Math.max(1, spec.columns - 1);
  spec.spec.width = Math.floor((width - page.axisWidth) / spec.columns) - page.config.facet.spacing;
  return spec;
}

/** Draw the chart of `figure` for `selection`. */
async function renderChart(figure, selection) {
  const element = figure.querySelector(".chart");
  const spec = buildSpec(page.views[figure.id], selection, figure.clientWidth);
  element.style.minHeight = `${element.clientHeight}px`; // Prevent a layout shift during rendering.
  clearReadout(figure);
  embeddedCharts.get(figure)?.finalize();
  embeddedCharts.set(figure, await vegaEmbed(element, spec, EMBED_OPTIONS));
  // vega-embed sets a role and a label of its own.
  element.role = "application";
  element.ariaRoleDescription = "chart";
  element.ariaLabel = null;
  element.querySelector("svg").ariaHidden = "true";
  element.style.minHeight = "";
}

/** Save the chart of `figure` as an SVG file with its title, the body, the years and `selection`. */
async function saveSvg(figure, selection) {
  const view = page.views[figure.id];
  const scope = page.scopes[figure.dataset.analysis];
  const subtitle = [scope[0].toUpperCase() + scope.slice(1), describeSubject(view, selection)].filter(Boolean);
  const spec = { ...buildSpec(view, selection, SAVED_WIDTH), title: { text: view.title, subtitle, limit: SAVED_WIDTH - 20 } };
  const chart = await vegaEmbed(createElement("div"), spec, EMBED_OPTIONS);
  saveFile(`${figure.id}.svg`, "image/svg+xml", await chart.view.toSVG());
  chart.finalize();
}
