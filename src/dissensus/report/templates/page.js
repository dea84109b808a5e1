// Keeps the menus, figures and search results consistent with the URL.
const figures = [...document.querySelectorAll("figure")];
let isRendering = false;

/** Return the selected options of `view` in words, such as `left and right · 2005`. */
function describeSubject(view, selection) {
  const names = Object.keys(view.selectors).filter((name) => name !== "dimension");
  return names.map((name) => getSelectedLabel(name, selection)).join(" · ");
}

/** Return a string that changes whenever `figure` must be rendered again for `selection`. */
function getRenderKey(figure, selection) {
  const view = page.views[figure.id];
  view.usesVoters ??= JSON.stringify(view.layout).includes("indexof(voters");
  const names = [...Object.keys(view.selectors), ...(view.usesVoters ? ["voter"] : [])];
  return JSON.stringify([view.layout && document.body.clientWidth, ...names.map((name) => selection[name])]);
}

function renderRows(figure, selection) {
  const view = page.views[figure.id];
  const container = figure.querySelector(".rows");
  if (container.hidden) return;
  const columns = describeColumns(view, selection, figure.dataset.analysis);
  renderTable(container, view.title, columns, selectRows(view, selection), view.layout ? Infinity : undefined);
}

/** Render the chart, the table and the subject of `figure` together, so that they always agree. */
async function renderFigure(figure, selection) {
  const view = page.views[figure.id];
  const isEmpty = selectRows(view, selection).length === 0;
  figure.hidden = isEmpty && "person" in view.selectors;
  figure.classList.toggle("is-empty", isEmpty);
  figure.querySelector(".empty").hidden = !isEmpty;
  if (view.layout && !isEmpty) await renderChart(figure, selection);
  figure.querySelector(".subject").textContent = describeSubject(view, selection);
  renderRows(figure, selection);
}

/** Render every outdated figure, those nearest to the window first, and yield to the browser after each. */
async function renderFigures() {
  if (isRendering) return;
  isRendering = true;
  document.body.ariaBusy = "true";
  while (true) {
    const selection = readSelection();
    const outdated = figures.filter((figure) => renderedKeys.get(figure) !== getRenderKey(figure, selection));
    if (!outdated.length) break;
    const getDistance = (figure) => Math.abs((figure.hidden ? figure.parentElement : figure).getBoundingClientRect().top - innerHeight / 3);
    const figure = outdated.reduce((nearest, other) => (getDistance(other) < getDistance(nearest) ? other : nearest));
    renderedKeys.set(figure, getRenderKey(figure, selection));
    await renderFigure(figure, selection).catch(reportError);
    await new Promise((resolve) => setTimeout(resolve));
  }
  isRendering = false;
  document.body.ariaBusy = "false";
}

/** Make the whole page show the selection in the URL. */
function updatePage() {
  const selection = readSelection();
  for (const select of document.querySelectorAll("select")) {
    const { options } = getMenu(select.name, selection);
    if (renderedKeys.get(select) !== options) select.replaceChildren(...options.map(([value, label]) => new Option(label, value)));
    renderedKeys.set(select, options);
    select.value = selection[select.name][0];
  }
  if (queryInput) {
    queryInput.value = readFragment().get("query") ?? "";
    updateMatches(selection);
    renderProfile(selection);
    renderSelectedVoters(selection);
  }
  renderFigures();
}

/** Scroll to the section that the URL names, and move the keyboard focus there. */
function showSection() {
  const section = document.getElementById(readFragment().get("section"));
  const target = section?.id === "search" ? queryInput : section;
  if (!target) return;
  if (target !== queryInput) target.tabIndex = -1;
  section.scrollIntoView();
  target.focus({ preventScroll: true });
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("select")) navigate({ [target.name]: [target.value], section: [target.closest("section").id] });
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault(); // The link's own fragment would replace the selection.
    navigate({ section: [link.hash.slice(1)] });
    showSection();
  }
  const button = event.target.closest("button[data-action]");
  const figure = button?.closest("figure");
  switch (button?.dataset.action) {
    case "table":
      button.ariaExpanded = String(!figure.querySelector(".rows").toggleAttribute("hidden"));
      return renderRows(figure, readSelection());
    case "csv":
      return saveFile(`${figure.id}.csv`, "text/csv", formatCsv(page.views[figure.id], readSelection()));
    case "svg":
      return saveSvg(figure, readSelection());
  }
});

for (const type of ["popstate", "pageshow"]) addEventListener(type, updatePage);
addEventListener("resize", renderFigures);
updatePage();
showSection();
